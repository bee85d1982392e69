package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/cli/preview"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

// planned is the output of plan -o json.
type planned struct {
	Changes  bool
	Findings []struct {
		Topic, Kind, Handler, Detail string
		RestartsPods                 bool
		Objects                      []preview.Entry
	}
}

// plan plans for the test's namespace, and checks the exit code against the output.
func (p program) plan(b *bed.Bed, args ...string) (made planned) {
	b.T.Helper()
	stdout, stderr, code := p(append([]string{"plan", "-o", "json", "-n", b.Namespace}, args...)...)
	err := json.Unmarshal([]byte(stdout), &made)
	if err != nil || stderr != "" || code != map[bool]int{false: 0, true: 3}[made.Changes] {
		b.T.Fatalf("plan exited with %d (%v):\n%s%s", code, err, stdout, stderr)
	}
	return made
}

// lines has "handler name" for each object under a topic whose detail has the text.
func (p planned) lines(topic, text string) (lines []string) {
	for _, f := range p.Findings {
		for _, entry := range f.Objects {
			if f.Topic == topic && strings.Contains(f.Detail, text) {
				lines = append(lines, strings.TrimSpace(f.Handler+" "+filepath.Base(entry.Name)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// noting is a handler that adds "id name" to the bed's calls.
func noting[T any](b *bed.Bed, id string) (string, handler.Func[T]) {
	return id, func(_ context.Context, r *handler.Request[T]) (any, error) {
		b.Calls.Add("%s %s", id, any(r.Object).(interface{ GetName() string }).GetName())
		return nil, nil
	}
}

// deploy runs a build until it has made the calls of its plan, and checks that it makes no other.
func deploy(b *bed.Bed, made planned, objects bed.Objects, names []string, register func(*runtime.Operator)) *bed.Run {
	b.T.Helper()
	before, calls := len(b.Calls.All()), made.lines("call", "")
	run := b.Start(register).AwaitReady()
	b.Calls.Await("", before+len(calls))
	for _, name := range names {
		objects.Settle(name)
	}
	b.Equal("calls", slices.Sorted(slices.Values(b.Calls.All()[before:])), calls)
	return run
}

func TestPlanTellsWhatChangedHandlersDo(t *testing.T) {
	b := bed.New(t)
	type loose struct {
		bed.Widget
		Spec map[string]any `json:"spec"`
	}
	first := func(op *runtime.Operator) {
		widgets := handler.For[loose](op, "example.com/v1", "Widget", handler.Labels("!later"))
		widgets.OnCreate("make", func(_ context.Context, r *handler.Request[loose]) (any, error) {
			if r.Object.Name == "failed" {
				return nil, handler.Permanent(errors.New("no room"))
			}
			return "made", nil
		})
		widgets.OnUpdate(noting[loose](b, "resize"))
		widgets.OnDelete("teardown", nothing)
		widgets.OnDelete("unbill", nothing, handler.Labels("billed"))
	}
	second := func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Labels("!legacy"))
		widgets.OnCreate(noting[bed.Widget](b, "make"))
		widgets.OnCreate(noting[bed.Widget](b, "announce"))
		id, enrol := noting[bed.Widget](b, "enrol")
		widgets.OnCreate(id, enrol, handler.Backfill(), handler.Labels("billed"))
		widgets.OnUpdate(noting[bed.Widget](b, "resize"))
		id, paint := noting[bed.Widget](b, "paint")
		widgets.OnField(id, "spec.color", paint)
		id, drop := noting[bed.Widget](b, "drop")
		widgets.OnDelete(id, drop, handler.Formerly("teardown"))
		widgets.OnTimer("tick", timer.Every(time.Hour), nothing)
	}
	run := b.Start(first)
	bodies := map[string]string{
		"plain": "spec: {color: red}", "billed": "metadata: {labels: {billed: y1}}", "edited": "spec: {size: s}", "deleted": "{}", "failed": "{}",
		"legacy": "metadata: {labels: {legacy: y1}}", "later": "metadata: {labels: {later: y1}}", "odd": "spec: {count: many}", "paused": "{}",
	}
	var names []string
	for name, body := range bodies {
		b.Widgets.Create(name, body)
		b.Widgets.Settle(name)
		names = append(names, name)
	}
	b.Equal("changes of the running build", inProcess(t, bed.Name, first).plan(b).Changes, false)
	run.Stop()
	b.Widgets.Patch("edited", "spec: {size: l}")
	b.Widgets.Patch("paused", fmt.Sprintf("{metadata: {annotations: {%s: 'true'}}, spec: {size: l}}", keys.Paused()))
	b.Widgets.Delete("deleted")

	build := inProcess(t, bed.Name, second)
	made := build.plan(b)
	b.Equal("calls", made.lines("call", ""), []string{"announce failed", "announce later", "drop deleted", "enrol billed", "make later", "resize edited"})
	b.Equal("the update's reason", made.lines("call", "it has changed at spec.size"), []string{"resize edited"})
	b.Equal("skipped", made.lines("skipped", ""), []string{"announce billed", "announce edited", "announce plain", "paint plain"})
	b.Equal("dropped", made.lines("dropped", "STILL OWED"), []string{"unbill billed"})
	b.Equal("start matching", made.lines("matching", "start"), []string{"later"})
	b.Equal("stop matching", made.lines("matching", "stop"), []string{"legacy"})
	b.Equal("not decoding", made.lines("problem", "decode"), []string{"odd"})
	b.Equal("unfinished", made.lines("unfinished", "given up"), []string{"make failed"})
	b.Equal("finalizers", [][]string{made.lines("mark", "get the"), made.lines("mark", "lose the")}, [][]string{{"later"}, {"deleted"}})
	b.Equal("unchecked", made.lines("unchecked", "paused"), []string{"paused"})
	b.Equal("one object", build.plan(b, "widget/edited").lines("call", ""), []string{"resize edited"})
	b.Equal("one object's changes", build.plan(b, "widget", "plain").Changes, false)
	brief := build.fails(t, 3, "plan", "-n", b.Namespace)
	b.Contains(brief, "Widget tick: timer (5 objects)\n", "and 2 more; -v shows them", "field spec.count does not fit", "children and outside resources: add --call")
	lacks(t, build.fails(t, 3, "plan", "-v", "-n", b.Namespace), "-v shows them")
	explain := func(name string) string { return squeezed(build.ok(t, "explain", "widget/"+name, "-n", b.Namespace)) }
	b.Contains(explain("billed"), "make create done", "announce create not due the object is created; the ledger does not say", "enrol create backfill")

	deploy(b, made, b.Widgets, names, second)
	b.Contains(explain("billed"), "enrol create done")
	b.AwaitLog("handler=resize attempt=1 changed=spec.size\n")
	b.Widgets.AwaitReady("odd", "False Failed")
	b.Widgets.AwaitGone("deleted")
	b.Widgets.Patch("odd", "spec: {count: 1}")
	b.Widgets.Delete("billed")
	b.Widgets.AwaitGone("billed")
	b.Widgets.Settle("odd")
	b.Equal("delete calls", b.Calls.With("drop"), []string{"drop deleted", "drop billed"})
	b.Contains(build.ok(t, "plan", "-n", b.Namespace), "would change nothing")
}

func TestPlanTellsOfWatchesRequirementsAndReleases(t *testing.T) {
	b := bed.New(t)
	gadgets := b.Objects("example.com/v1", "Gadget")
	open := func(op *runtime.Operator, opts ...handler.Option) *handler.Kind[bed.Widget] {
		return handler.For[bed.Widget](op, "example.com/v1", "Gadget", opts...)
	}
	run := b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnDelete("drop", nothing)
		open(op).OnDelete("drop", nothing)
	})
	b.Widgets.Create("released", "metadata: {labels: {old: y1}}")
	b.Widgets.Create("needy", "spec: {color: absent}")
	gadgets.Create("unseen", "{}")
	b.Widgets.Settle("released")
	b.Widgets.Settle("needy")
	gadgets.Settle("unseen")
	run.Stop()

	second := func(op *runtime.Operator) {
		needed := open(op, handler.Selector("chosen"))
		needed.OnDelete("drop", nothing)
		widgets := bed.Widgets(op, handler.Labels("!old"), handler.CleanUpUnmatched())
		widgets.OnDelete(noting[bed.Widget](b, "drop"))
		id, link := noting[bed.Widget](b, "link")
		widgets.OnCreate(id, link, handler.Backfill(), handler.Requires(needed, byColor))
		widgets.OnSync("sync", nothing, handler.Requires(needed, byColor))
	}
	made := inProcess(t, bed.Name, second).plan(b)
	b.Equal("calls", made.lines("call", "no longer matches"), []string{"drop released"})
	b.Equal("released", made.lines("matching", "be released"), []string{"released"})
	b.Equal("stranded", made.lines("matching", "nothing would remove its finalizer"), []string{"unseen"})
	b.Equal("waiting", made.lines("outcome", "not be ready"), []string{"needy"})
	deploy(b, made, b.Widgets, []string{"released"}, second)
	b.Widgets.AwaitReady("needy", "False Waiting")
	b.Equal("the released object's finalizers", b.Widgets.Field("released", "metadata.finalizers"), "")
	b.Equal("the stranded object's finalizers", gadgets.Get("unseen").GetFinalizers(), []string{keys.Finalizer()})
}

func TestPlanNeedsOnlyToReadAndNamesWhatTheAccountLacks(t *testing.T) {
	b := bed.New(t)
	const name = "reader.example.com"
	other := b.NewNamespace("other")
	b.Objects("v1", "Namespace").In("").Patch(other, "metadata: {labels: {team: "+other+"}}")
	b.Widgets.Create("here", "{}")
	b.Widgets.In(other).Create("there", "{}")
	second := func(op *runtime.Operator) {
		op.Flags().String("region", "", "")
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			r.Declare(&corev1.ConfigMap{ObjectMeta: named(r.Object.Name)})
			return nil, nil
		}, handler.Owns("v1", "ConfigMap"))
	}
	build := inProcess(t, name, second)
	text := build.fails(t, 3, "plan", "--region", "eu", "--namespace-selector", "team="+other)
	b.Contains(text, other+"/there", "Looked at 1 object.")

	reader, err := bed.Sandbox.AddUser("reader")
	b.Must(err)
	b.Objects("rbac.authorization.k8s.io/v1", "Role").Create("read", "rules: [{apiGroups: [example.com], resources: [widgets], verbs: [list]}]")
	b.Objects("rbac.authorization.k8s.io/v1", "RoleBinding").Create("read", "{roleRef: {kind: Role, name: read}, subjects: [{kind: User, name: reader}]}")
	asReader := inProcess(t, name, second, runtime.WithConfig(reader))
	text, code := asReader.await(b, b.Namespace+"/here", "plan", "-n", b.Namespace)
	b.Equal("exit code", code, 3)
	lacks(t, text, "there")
	b.Contains(asReader.fails(t, 1, "plan", "-n", b.Namespace, "-n", other), b.Namespace+"/here", "no permission to list widgets")
	b.Contains(asReader.fails(t, 1, "plan", "--call", "-n", b.Namespace), "--call needs the operator's permissions")

	home, served := b.NewNamespace("home"), runtime.WithNamespaces(b.Namespace)
	first := inProcess(t, name, makesWidgets, served)
	parse(b, first.ok(t, "manifests", "-n", home)).apply()
	first.await(b, "No problems found", "check", "--deployed-in", home)
	lacks(t, first.fails(t, 3, "plan", "--deployed-in", home), "no permission")
	b.Contains(inProcess(t, name, second, served).fails(t, 3, "plan", "--deployed-in", home), "ServiceAccount lacks", `"resources":["configmaps"]`)

	b.Contains(build.fails(t, 1, "plan", "widget/absent", "-n", b.Namespace), `there is no Widget "absent"`)
	for want, args := range map[string][]string{
		"use text or json": {"plan", "-o", "yaml"}, "its kinds are": {"plan", "pods"}, "KIND/NAME": {"plan", "widget/a/b"}, "not a namespace name": {"plan", "--deployed-in", "A"},
		"without --install-crds": {"run", "--allow-pruning"}, "name one kind": {"migrate", "widget/a"},
	} {
		b.Contains(build.fails(t, 2, args...), want)
	}
}

func backfilling(b *bed.Bed, id string) float64 {
	families, err := ctrlmetrics.Registry.Gather()
	b.Must(err)
	for _, family := range families {
		for _, metric := range family.Metric {
			if family.GetName() == "gopf_objects_backfilling" && strings.Contains(metric.String(), id) {
				return metric.GetGauge().GetValue()
			}
		}
	}
	return 0
}

func TestABackfillKeepsItsRateAndGoesOnAfterARestart(t *testing.T) {
	b := bed.New(t)
	names := []string{"a", "b", "c"}
	run := b.Start(makesWidgets)
	for _, name := range names {
		b.Widgets.Create(name, "{}")
		b.Widgets.AwaitReady(name, "True")
	}
	run.Stop()
	for started := range names {
		run = b.Start(func(op *runtime.Operator) {
			id, fn := noting[bed.Widget](b, "hourly-backfill")
			bed.Widgets(op).OnCreate(id, fn, handler.Backfill(), handler.Rate(1, time.Hour))
		})
		b.Calls.Await("", started+1)
		b.Widgets.Settle(strings.Fields(b.Calls.All()[started])[1])
		b.Eventually("the metric to show what is left", func() bool { return backfilling(b, "hourly-backfill") == float64(len(names)-started-1) })
		run.Stop()
		b.Equal("calls", len(b.Calls.All()), started+1)
	}
	b.Equal("calls", slices.Sorted(slices.Values(b.Calls.All())), []string{"hourly-backfill a", "hourly-backfill b", "hourly-backfill c"})
}

func installing(register func(*runtime.Operator), allowPruning bool) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		register(op)
		operator.Of(op).Deployment.InstallCRDs, operator.Of(op).Deployment.AllowPruning = true, allowPruning
	}
}

// It is serial, since it changes PATH.
func TestPlanSaysWhatItCannotCheckWithoutTheTool(t *testing.T) {
	b := bed.Serial(t)
	const apiVersion = "toolless.example.com/v1"
	b.Start(installing(pools[pool](b, apiVersion), false)).AwaitReady().Stop()
	b.Objects(apiVersion, "Pool").Create("p", "spec: {connLimit: 5}")
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	build := inProcess(t, bed.Name, pools[renamedPool](b, apiVersion))
	const unchecked = "the CRD's defaults, the calls that they would cause, and whether objects stay valid, since the gopf tool "
	b.Contains(build.fails(t, 3, "plan"), unchecked+"is not in PATH", "spec.connLimit in v1 (1 object)")
	lacks(t, inProcess(t, bed.Name, pools[pool](b, apiVersion)).fails(t, 3, "plan"), "gopf tool")

	b.Must(os.WriteFile(filepath.Join(dir, "gopf"), []byte("#!/bin/sh\nexit 2\n"), 0o700))
	b.Contains(build.fails(t, 3, "plan"), unchecked+"at "+dir+"/gopf does not answer")
}

func TestPlanFollowsRequirementsToTheirEnd(t *testing.T) {
	b := bed.New(t)
	build := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		id, create := noting[bed.Widget](b, "make")
		widgets.OnCreate(id, create, handler.Requires(widgets, byColor))
		widgets.OnDelete(noting[bed.Widget](b, "drop"))
		widgets.OnSync("sync", nothing, handler.Requires(widgets, byColor))
	}
	names := []string{"a", "b", "c", "needy"}
	for name, target := range map[string]string{"a": "b", "b": "c", "c": "''", "needy": "absent"} {
		b.Widgets.Create(name, "spec: {color: "+target+"}")
	}
	command := inProcess(t, bed.Name, build)
	made := command.plan(b)
	b.Equal("calls", made.lines("call", "create"), []string{"make a", "make b", "make c"})
	b.Equal("waiting", made.lines("outcome", "not be ready"), []string{"needy"})
	b.Equal("one object", command.plan(b, "widget/a").lines("call", "create"), []string{"make a"})
	b.Equal("not called", command.plan(b, "--call").lines("unchecked", "become ready"), []string{"sync a", "sync b"})
	run := b.Start(build)
	b.Widgets.AwaitReady("a", "True")
	b.Widgets.AwaitReady("needy", "False Waiting")
	b.Calls.Are("make c", "make b", "make a")
	run.Stop()

	for _, name := range names {
		b.Widgets.Delete(name)
	}
	made = command.plan(b)
	b.Equal("calls", made.lines("call", ""), []string{"drop a", "drop b", "drop c"})
	deploy(b, made, b.Widgets, nil, build)
}

func TestPlanTellsOfNamespacesThatTheSelectorLeavesOut(t *testing.T) {
	b := bed.New(t)
	const apiVersion = "unselected.example.com/v1"
	run := b.Start(installing(pools[pool](b, apiVersion), false)).AwaitReady()
	b.Objects(apiVersion, "Pool").Create("p", "spec: {connLimit: 5}")
	b.Objects(apiVersion, "Pool").AwaitReady("p", "True")
	run.Stop()
	made := inProcess(t, bed.Name, pools[renamedPool](b, apiVersion)).plan(b, "--namespace-selector", "team=none")
	b.Equal("pruned", made.lines("pruned", "spec.connLimit"), []string{"p"})
	b.Equal("left out", made.lines("unchecked", "does not match the selector"), []string{"p"})
	b.Equal("calls", made.lines("call", ""), []string(nil))
}
