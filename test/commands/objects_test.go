package commands

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

const keys = names.Operator(bed.Name)

func failing(err error) handler.Func[bed.Widget] {
	return func(context.Context, *bed.Request) (any, error) { return nil, err }
}

func TestExplainFollowsAnObjectsLife(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("make", nothing)
		widgets.OnSync("sync", nothing)
		widgets.OnUpdate("resize", failing(handler.RetryAfter(time.Hour, errors.New("disk\x1b[2J\nfull"))), handler.Field("spec.size"), handler.After("sync"))
		widgets.OnUpdate("bill", nothing, handler.After("resize"))
		widgets.OnUpdate("paint", failing(handler.Wait(time.Hour, "the paint to dry")), handler.Field("spec.color"))
		widgets.OnUpdate("gold", nothing, handler.Labels("tier=gold"))
		widgets.OnTimer("tick", timer.Every(time.Hour), nothing)
		widgets.OnResume("resume", nothing)
		widgets.OnDelete("drop", failing(handler.Permanent(errors.New("still in use"))))
	}
	program := inProcess(t, bed.Name, register)
	explain := func() string { return squeezed(program.ok(t, "explain", "widget/w", "-n", b.Namespace)) }

	b.Widgets.Create("w", `{metadata: {finalizers: [example.com/backup]}, spec: {size: s}}`)
	b.Contains(explain(), "Ledger: none", "make create due it has not completed yet")
	run := b.Start(register)
	b.Widgets.AwaitReady("w", "True")
	run.Stop()
	b.Contains(explain(), "Ledger: in status.gopf", "make create not due the object is created; the ledger does not say", "gold update not matching", "drop delete not due owed when",
		"sync sync unknown", "tick timer unknown", "resume resume unknown")

	b.Widgets.Patch("w", `{spec: {size: l, color: red}}`)
	b.Contains(explain(), "resize update due the object changed (spec.size)", "bill update blocked until resize succeeds")
	b.Start(register)
	program.await(b, "waiting for: the paint to dry", "explain", "Widget", "w", "-n", b.Namespace)
	b.Contains(explain(), "resize update retrying next try at", "failed attempts: 1", `last error: "disk\x1b[2J\nfull"`)
	lacks(t, explain(), "\x1b")

	b.Widgets.Delete("w")
	b.Widgets.AwaitReady("w", "False Failed")
	b.Contains(explain(), "until these succeed: drop", "example.com/backup, which is not this operator's", "drop delete failed", "last error: still in use")
}

func TestExplainNamesWhatStopsHandlers(t *testing.T) {
	b := bed.New(t)
	program := inProcess(t, bed.Name, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) })
	for name, test := range map[string]struct{ body, want string }{
		"bad":     {`{spec: {count: many}}`, "field spec.count does not fit"},
		"damaged": {fmt.Sprintf(`{metadata: {annotations: {%s: junk}}}`, keys.Ledger()), "the ledger is damaged"},
		"paused":  {fmt.Sprintf(`{metadata: {annotations: {%s: "true"}}}`, keys.Paused()), "Paused:"},
	} {
		b.Widgets.Create(name, test.body)
		b.Contains(program.ok(t, "explain", "widgets.example.com/"+name, "-n", b.Namespace), test.want)
	}
	b.Contains(program.ok(t, "retry", "widget/paused", "-n", b.Namespace), "is paused")
	for _, command := range []string{"explain", "retry", "release"} {
		b.Contains(program.fails(t, 1, command, "widget/absent", "-n", b.Namespace), "there is no Widget "+b.Namespace+"/absent")
		b.Contains(program.fails(t, 2, command, "pod/a"), "its kinds are Widget.example.com")
		for _, arg := range []string{"widget/", "widget/a/b", "widget/.."} {
			b.Contains(program.fails(t, 2, command, arg), "KIND/NAME")
		}
		b.Contains(program.fails(t, 2, command, "widget/a", "-n", ""), "is not a namespace name")
	}
}

func TestExplainShowsNoSecretValue(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		handler.For[corev1.Secret](op, "v1", "Secret").OnUpdate("rotate", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
			return nil, handler.Permanent(fmt.Errorf("refused %s", r.Object.Data["password"]))
		})
	}
	b.Start(register)
	secrets := b.Objects("v1", "Secret")
	secrets.Create("s", `{stringData: {password: first-password}}`)
	secrets.Settle("s")
	secrets.Patch("s", `{stringData: {password: second-password}}`)
	text, _ := inProcess(t, bed.Name, register).await(b, "last error: refused", "explain", "secret/s", "-n", b.Namespace)
	lacks(t, text, "first-password", "second-password", secrets.Field("s", "data.password"))
}

func TestRetryRevivesFailedHandlersOnly(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		planets := handler.For[bed.Widget](op, "example.com/v1", "Planet", handler.Labels("test="+b.Namespace))
		planets.OnCreate("first", b.Calls.Note("first"))
		planets.OnCreate("second", func(context.Context, *bed.Request) (any, error) {
			if b.Calls.Add("second"); !mended.Load() {
				return nil, handler.Permanent(errors.New("broken"))
			}
			return nil, nil
		})
		planets.OnUpdate("update", b.Calls.Note("update"))
	}
	b.Start(register)
	planets, name := b.Objects("example.com/v1", "Planet").In(""), b.Namespace
	planets.Create(name, `{metadata: {labels: {test: `+name+`}}}`)
	planets.AwaitReady(name, "False Failed")
	program := inProcess(t, bed.Name, register)
	program.ok(t, "retry", "planet/"+name)
	b.Calls.Await("second", 2)
	mended.Store(true)
	program.ok(t, "retry", "planet/"+name)
	planets.AwaitReady(name, "True")
	b.Equal("calls of other handlers", len(b.Calls.With("first"))+len(b.Calls.With("update")), 1)
}

func holding(op *runtime.Operator) {
	bed.Widgets(op).OnDelete("drop", nothing)
	handler.For[corev1.ConfigMap](op, "v1", "ConfigMap", handler.Selector("watched")).OnDelete("drop", nothing)
}

func TestReleaseRemovesOnlyWhatIsOurs(t *testing.T) {
	b := bed.New(t)
	run, maps, elsewhere := b.Start(holding), b.Objects("v1", "ConfigMap"), b.Widgets.In(b.NewNamespace("elsewhere"))
	elsewhere.Create("w", fmt.Sprintf(`{metadata: {finalizers: [%s]}}`, keys.Finalizer()))
	maps.Create("m", `{metadata: {labels: {watched: "1"}, annotations: {note: mine}}}`)
	for _, name := range []string{"plain", "shared", "damaged", "deleted"} {
		b.Widgets.Create(name, `{}`)
		b.Widgets.AwaitReady(name, "True")
	}
	maps.Settle("m")
	run.Stop()
	b.Widgets.Patch("shared", fmt.Sprintf(`{metadata: {finalizers: [example.com/other, %s]}}`, keys.Finalizer()))
	b.Widgets.PatchStatus("shared", `{result: 1, gopf: {other: theirs}, conditions: [{type: Ready, status: "False", reason: Theirs}]}`)
	b.Widgets.PatchStatus("damaged", `{gopf: {`+bed.Name+`: junk}}`)
	b.Widgets.Patch("damaged", fmt.Sprintf(`{metadata: {annotations: {%s: junk}}, spec: {count: many}}`, keys.Ledger()))
	b.Widgets.Delete("deleted")
	b.Widgets.Create("untouched", `{}`)

	program := inProcess(t, bed.Name, holding, runtime.WithNamespaces(b.Namespace))
	before := b.Widgets.Field("plain", "metadata.resourceVersion")
	listed := program.fails(t, 1, "release")
	b.Contains(listed, "/plain: finalizer, ledger in status, Ready condition\n", "/shared: finalizer, ledger in status\n",
		"/m: finalizer, held label, ledger annotation\n", "a running one puts", "add --yes")
	lacks(t, listed, "untouched", "elsewhere")
	b.Equal("version after listing", b.Widgets.Field("plain", "metadata.resourceVersion"), before)

	lacks(t, program.ok(t, "release", "widget/plain", "-n", b.Namespace, "--yes"), "shared")
	lacks(t, program.ok(t, "release", "configmaps", "--yes"), "Widget")
	program.ok(t, "release", "--yes")
	state := func(name string) string {
		return b.Widgets.Field(name, "metadata.finalizers") + b.Widgets.Field(name, "metadata.annotations") + b.Widgets.Field(name, "status")
	}
	b.Equal("plain", state("plain"), `{"observedGeneration":1}`)
	b.Equal("damaged", state("damaged"), `{"observedGeneration":1}`)
	b.Equal("shared", state("shared"),
		`["example.com/other"]{"conditions":[{"reason":"Theirs","status":"False","type":"Ready"}],"gopf":{"other":"theirs"},"observedGeneration":1,"result":1}`)
	b.Equal("deleted", b.Widgets.Get("deleted") == nil, true)
	b.Equal("ConfigMap", maps.Field("m", "metadata.finalizers")+maps.Field("m", "metadata.labels")+maps.Field("m", "metadata.annotations"), `{"watched":"1"}{"note":"mine"}`)
	b.Contains(elsewhere.Field("w", "metadata.finalizers"), keys.Finalizer())
	b.Contains(program.ok(t, "release"), "nothing to release")
}

func TestReleasingAFailingOperatorLetsAnotherBeReady(t *testing.T) {
	b := bed.New(t)
	const gone = "gone.example.com"
	failing := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("backup", func(context.Context, *bed.Request) (any, error) {
			return nil, handler.Permanent(errors.New("no bucket"))
		})
	}
	failOn := func(name string) {
		op := runtime.New(gone)
		failing(op)
		run := b.Launch(op)
		b.Widgets.AwaitReady(name, "False Failed")
		run.Stop()
	}
	// Each operator comes first on one object, and writes its Ready.
	b.Widgets.Create("theirs", `{}`)
	failOn("theirs")
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) })
	b.Widgets.Create("ours", `{}`)
	b.Widgets.AwaitReady("ours", "True")
	failOn("ours")
	names := []string{"theirs", "ours"}
	for _, name := range names {
		b.Widgets.AwaitReady(name, "False Failed backup: no bucket (operator "+gone+"; if it is gone, run its release command)")
	}
	inProcess(t, gone, failing, runtime.WithNamespaces(b.Namespace)).ok(t, "release", "--yes")
	for _, name := range names {
		b.Widgets.AwaitReady(name, "True Succeeded")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestReleaseLosesNoRace(t *testing.T) {
	b := bed.New(t)
	held := fmt.Sprintf(`{metadata: {finalizers: [%s]}}`, keys.Finalizer())
	releaseAgainst := func(name string, race func()) {
		b.Widgets.Create(name, held)
		config, once := b.Proxy.Config(), sync.OnceFunc(race)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Method == http.MethodPatch {
					once()
				}
				return next.RoundTrip(r)
			})
		})
		inProcess(t, bed.Name, holding, runtime.WithConfig(config)).ok(t, "release", "widget/"+name, "-n", b.Namespace, "--yes")
	}
	releaseAgainst("edited", func() {
		b.Widgets.Patch("edited", fmt.Sprintf(`{metadata: {finalizers: [%s, example.com/late]}}`, keys.Finalizer()))
	})
	b.Equal("after an edit", b.Widgets.Field("edited", "metadata.finalizers"), `["example.com/late"]`)
	releaseAgainst("replaced", func() {
		b.Widgets.Patch("replaced", `{metadata: {finalizers: null}}`)
		b.Widgets.Delete("replaced")
		b.Widgets.Create("replaced", held)
	})
	b.Contains(b.Widgets.Field("replaced", "metadata.finalizers"), keys.Finalizer())
}
