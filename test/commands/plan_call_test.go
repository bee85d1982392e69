package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// audited is an administrator. dryRuns fails the test if the API server's audit has any other write of theirs.
func audited(b *bed.Bed) (config *rest.Config, dryRuns func() int) {
	config, err := bed.Sandbox.AddUser(b.Namespace, "system:masters", sandbox.AuditedGroup)
	b.Must(err)
	return config, func() (count int) {
		log, err := os.ReadFile(sandbox.AuditLog(bed.Sandbox.Kubeconfig))
		b.Must(err)
		reads := 0
		for line := range strings.Lines(string(log[:strings.LastIndexByte(string(log), '\n')+1])) {
			var event struct {
				Verb, RequestURI string
				User             struct{ Username string }
			}
			b.Must(json.Unmarshal([]byte(line), &event))
			uri, err := url.Parse(event.RequestURI)
			b.Must(err)
			switch {
			case event.User.Username != b.Namespace:
			case slices.Contains([]string{"get", "list", "watch"}, event.Verb):
				reads++
			case uri.Query().Get("dryRun") == "All":
				count++
			default:
				b.T.Errorf("the audit has %s %s", event.Verb, event.RequestURI)
			}
		}
		b.Equal("whether the audit has reads", reads > 0, true)
		return count
	}
}

// versionsOf has the UID and resource version under "Kind name" for the objects of some kinds in the bed's namespace.
func versionsOf(b *bed.Bed) map[string][2]string {
	versions := map[string][2]string{}
	for kind, apiVersion := range map[string]string{
		"ConfigMap": "v1", "Secret": "v1", "Pod": "v1", "Event": "v1", "Deployment": "apps/v1", "Lease": "coordination.k8s.io/v1", "Widget": "example.com/v1", "Gadget": "example.com/v1",
	} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}}
		b.Must(b.Client.List(b.Ctx, list, client.InNamespace(b.Namespace)))
		for _, o := range list.Items {
			versions[kind+" "+o.Name] = [2]string{string(o.UID), o.ResourceVersion}
		}
	}
	return versions
}

// writes has "Kind name verb" for each write in a plan.
func (p planned) writes() (lines []string) {
	for _, f := range p.Findings {
		for _, entry := range f.Objects {
			if words := strings.Fields(f.Detail); f.Topic == "write" {
				lines = append(lines, words[0]+" "+entry.Name[strings.IndexByte(entry.Name, '/')+1:]+" "+words[3]+map[bool]string{true: " restarts"}[f.RestartsPods])
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func family(build int) func(*runtime.Operator) {
	version := fmt.Sprint("v", build)
	pod := func(image, argument string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: image, Args: []string{argument}}}}
	}
	deployment := func(name, image string, replicas int) client.Object {
		labels := map[string]string{"app": name}
		return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod(image, "run")},
		}}
	}
	return func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			password := "password-" + version
			r.Declare(
				deployment("rolled-0", "db:"+version, 1), deployment("rolled-1", "db:"+version, 1), deployment("scaled", "db:v1", build),
				&corev1.Pod{ObjectMeta: named("pod"), Spec: pod("db:v1", version)},
				&corev1.Secret{ObjectMeta: named("login"), StringData: map[string]string{"password": password, "pin": version}},
				&corev1.ConfigMap{ObjectMeta: named("settings"), Data: map[string]string{"url": "db://" + password, "file": "a=1\nb=" + version + "\nc=3\n"}},
				&corev1.ConfigMap{ObjectMeta: named("same")}, &corev1.ConfigMap{ObjectMeta: named("only-" + version)},
			)
			return version, nil
		}, handler.Owns("apps/v1", "Deployment", handler.Rolling(), handler.ReadyWhen(func(*appsv1.Deployment) bool { return true })),
			handler.Owns("v1", "Pod", handler.Recreate()), handler.Owns("v1", "Secret"), handler.Owns("v1", "ConfigMap"))
	}
}

func TestPlanShowsWhatBecomesOfChildren(t *testing.T) {
	b := bed.New(t)
	run := b.Start(family(1))
	b.Widgets.Create("w", "{}")
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Settle("w")
	config, dryRuns := audited(b)
	before, build := versionsOf(b), inProcess(t, bed.Name, family(2), runtime.WithConfig(config))
	b.Equal("changes without --call", build.plan(b).Changes, false)
	b.Equal("changes of the running build", inProcess(t, bed.Name, family(1), runtime.WithConfig(config)).plan(b, "--call").Changes, false)
	b.Equal("dry runs so far", dryRuns(), 0)

	made := build.plan(b, "--call")
	b.Equal("writes", made.writes(), []string{
		"ConfigMap only-v1 deleted", "ConfigMap only-v2 made", "ConfigMap settings changed", "Deployment rolled-0 changed restarts",
		"Deployment rolled-1 changed restarts", "Deployment scaled changed", "Pod pod recreated restarts", "Secret login changed",
	})
	text := build.fails(t, 3, "plan", "--call", "-v", "-n", b.Namespace)
	b.Contains(text, "at spec.template.spec.containers[].image, which RESTARTS PODS (2 objects)", `~ spec.template.spec.containers[db].image: "db:v1" -> "db:v2"`,
		`~ spec.containers[db].args[0]: "v1" -> "v2"`, "~ data.pin: [redacted] -> [redacted]", `~ data.file: "...b=v1\n..." -> "...b=v2\n..."`, `"db://[redacted]"`)
	lacks(t, text+build.fails(t, 3, "plan", "--call", "-o", "json", "-n", b.Namespace), "password-v", b.Objects("v1", "Secret").Field("login", "data.password"), "would fail", "would wait")
	b.Equal("whether there were dry runs", dryRuns() > 0, true)
	b.Equal("objects after the plan", versionsOf(b), before)

	run.Stop()
	b.Start(family(2))
	b.Widgets.Await("w", "status.sync", "v2")
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Settle("w")
	var happened []string
	after := versionsOf(b)
	for name, was := range before {
		switch is, exists := after[name]; {
		case !exists:
			happened = append(happened, name+" deleted")
		case is[0] != was[0]:
			happened = append(happened, name+" recreated")
		case is != was && name != "Widget w":
			happened = append(happened, name+" changed")
		}
		delete(after, name)
	}
	for name := range after {
		happened = append(happened, name+" made")
	}
	slices.Sort(happened)
	b.Equal("what happened", strings.Join(happened, "\n"), strings.ReplaceAll(strings.Join(made.writes(), "\n"), " restarts", ""))
	b.Equal("changes once deployed", build.plan(b, "--call").Changes, false)
}

func TestPlanShowsWhatBecomesOfOutsideResources(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	run := b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("make", nothing)
		external.Manage(widgets, "thing", outside.Resource(), handler.Labels("!later"))
	})
	names := []string{"same", "drifted", "vanished", "deleted", "later"}
	for _, name := range names {
		b.Widgets.Create(name, "metadata: {labels: {"+name+": y1}}")
		b.Widgets.AwaitReady(name, "True")
	}
	run.Stop()
	b.Widgets.Delete("deleted")
	outside.ByHand(func(things map[string]bed.Thing) {
		things["drifted"] = bed.Thing{Size: "xl", Owner: things["drifted"].Owner}
		delete(things, "vanished")
	})
	second := func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource())
		bed.Widgets(op).OnSync("use", nothing, handler.After("thing"))
	}
	config, dryRuns := audited(b)
	before, calls, build := versionsOf(b), b.Calls.All(), inProcess(t, bed.Name, second, runtime.WithConfig(config))
	looks := outside.Looks.Load()
	build.plan(b)
	b.Equal("looks without --call", outside.Looks.Load(), looks)
	made := build.plan(b, "--call")
	for verb, name := range map[string]string{"created": "later", "updated": "drifted", "deleted": "deleted"} {
		b.Equal(verb, made.lines("resource", verb), []string{"thing " + name})
	}
	b.Equal("missing", made.lines("outcome", "Missing"), []string{"thing vanished"})
	b.Equal("unchecked", made.lines("unchecked", "outcome is not known"), []string{"use later"})
	b.Contains(build.fails(t, 3, "plan", "widget/drifted", "--call", "-n", b.Namespace), "drifted, at size")
	b.Calls.Are(calls...)
	b.Equal("dry runs", dryRuns(), 0)
	b.Equal("objects after the plan", versionsOf(b), before)

	b.Start(second)
	b.Widgets.AwaitGone("deleted")
	b.Widgets.AwaitReady("vanished", "False Missing")
	b.Calls.Await("", len(calls)+3)
	b.Widgets.Settle("later")
	b.Widgets.Settle("drifted")
	b.Equal("what happened", slices.Sorted(slices.Values(b.Calls.All()[len(calls):])), []string{"create later", "delete deleted", "update drifted"})
	b.Equal("changes once deployed", build.plan(b, "--call").Changes, false)
}

func TestNoWayOfWritingEscapesAPlan(t *testing.T) {
	b := bed.New(t)
	configMaps := b.Objects("v1", "ConfigMap")
	for _, name := range []string{"by-client", "by-clientset", "patched"} {
		configMaps.Create(name, "{}")
	}
	configMaps.Create("in-bulk", "metadata: {labels: {bulk: y1}}")
	b.Objects("v1", "Pod").Create("pod", "spec: {containers: [{name: db, image: db}]}")
	b.Objects("v1", "Secret").Create("token", "stringData: {token: read-by-client}")
	b.Widgets.Create("w", "{}")
	b.Widgets.Create("going", "metadata: {finalizers: ["+keys.Finalizer()+"]}")
	b.Widgets.Delete("going")
	at := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: b.Namespace, Name: name} }
	write := func(ctx context.Context, r *bed.Request) (any, error) {
		clientset, secret := kubernetes.NewForConfigOrDie(r.Config()), &corev1.Secret{ObjectMeta: at("token")}
		r.Eventf(corev1.EventTypeWarning, "Seen", "it is seen")
		r.Edit(func(w *bed.Widget) { w.Spec.Color = "red" })
		_, stepErr := handler.Step(ctx, r, "step", func(context.Context) (int, error) { return 1, nil })
		gadget := b.Widgets.Get("w")
		gadget.Object = map[string]any{"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": map[string]any{"namespace": b.Namespace, "name": "custom"}}
		if err := errors.Join(stepErr, r.Save(ctx), r.Client.Create(ctx, gadget), r.Client.Get(ctx, client.ObjectKeyFromObject(gadget), gadget),
			r.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret),
			r.Client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: at("by-client")}),
			r.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(b.Namespace), client.HasLabels{"bulk"}),
			r.Client.Update(ctx, &corev1.ConfigMap{ObjectMeta: at("patched"), Data: map[string]string{"copy": string(secret.Data["token"])}}),
			clientset.CoreV1().ConfigMaps(b.Namespace).Delete(context.Background(), "by-clientset", metav1.DeleteOptions{}),
			clientset.CoreV1().Pods(b.Namespace).EvictV1(ctx, &policyv1.Eviction{ObjectMeta: at("pod"), DeleteOptions: &metav1.DeleteOptions{}}),
		); err != nil {
			return nil, err
		}
		return nil, clientset.CoreV1().RESTClient().Post().Namespace(b.Namespace).Resource("pods").Name("pod").SubResource("exec").Do(ctx).Error()
	}
	config, dryRuns := audited(b)
	before, build := versionsOf(b), inProcess(t, bed.Name, func(op *runtime.Operator) {
		op.OnStartup("prepare", func(ctx context.Context) error {
			return runtime.ClientFrom(ctx).Create(ctx, &corev1.ConfigMap{ObjectMeta: at("at-start")})
		})
		op.OnLead("lead", func(context.Context) error { b.Calls.Add("lead"); return nil })
		widgets := bed.Widgets(op)
		widgets.OnCreate(noting[bed.Widget](b, "make"))
		widgets.OnSync("write", write)
		id, fn := noting[bed.Widget](b, "finalize")
		widgets.OnSync(id, fn, handler.Finalizes(), handler.When(func(w *bed.Widget) bool { return w.Name == "going" }))
		widgets.OnSync(noting[bed.Widget](b, "program"))
		adapt.Give(op, b.Widgets.Kind, "program", adapt.RunsProgram)
	}, runtime.WithConfig(config), runtime.WithLeaderElection(b.Namespace))

	// Until the kind's schema is published, it cannot be told from an extension API server's.
	text, _ := build.await(b, "Gadget would be made", "plan", "--call", "-v", "-n", b.Namespace)
	made := build.plan(b, "--call")
	b.Equal("writes", made.writes(), []string{
		"ConfigMap at-start made", "ConfigMap by-client deleted", "ConfigMap by-clientset deleted", "ConfigMap in-bulk deleted", "ConfigMap patched changed",
		"Gadget custom made", "Widget w changed", "pods/eviction pod written restarts",
	})
	b.Equal("not called", made.lines("unchecked", "not called"), []string{"finalize going", "program w"})
	b.Contains(text, "/pods/pod/exec: it connects to a running program", "write: the rest of the call, which failed after a request was refused", `+ data.copy: "[redacted]"`, `+ spec.color: "red"`)
	lacks(t, text, "read-by-client", "would fail")
	b.Calls.Are()
	b.Equal("whether there were dry runs", dryRuns() > 0, true)
	b.Equal("objects after the plan", versionsOf(b), before)
}

func TestPlanMasksASecretHoweverAHandlerCameByIt(t *testing.T) {
	b := bed.New(t)
	for _, name := range []string{"indexed", "contextless", "cached", "at-start"} {
		b.Objects("v1", "Secret").Create(name, "{metadata: {labels: {"+name+": y1}}, stringData: {token: 'canary\""+name+"'}}")
	}
	b.Widgets.Create("w", "{}")
	text := inProcess(t, bed.Name, func(op *runtime.Operator) {
		tokens := map[string]string{}
		read := func(ctx context.Context, reader client.Reader, name string) error {
			var secret corev1.Secret
			err := reader.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, &secret)
			tokens[name] = string(secret.Data["token"])
			return err
		}
		op.OnStartup("read", func(ctx context.Context) error { return read(ctx, runtime.ClientFrom(ctx), "at-start") })
		widgets := bed.Widgets(op)
		widgets.OnSync("read", func(ctx context.Context, r *bed.Request) (any, error) { return nil, read(ctx, r.Client, "cached") })
		widgets.OnSync("use", func(_ context.Context, r *bed.Request) (any, error) {
			err := read(context.Background(), r.Client, "contextless")
			r.Declare(&corev1.ConfigMap{ObjectMeta: named("copy"), Data: map[string]string{"json": jsondoc.Text(tokens)}})
			return nil, err
		}, handler.Owns("v1", "ConfigMap"))
	}).fails(t, 3, "plan", "--call", "-n", b.Namespace)
	b.Equal("masks in "+text, strings.Count(text, "[redacted]"), 3)

	text += inProcess(t, bed.Name, func(op *runtime.Operator) {
		tokens := handler.NewIndex(handler.For[corev1.Secret](op, "v1", "Secret"), func(s *corev1.Secret) map[string]string {
			return map[string]string{s.Name: string(s.Data["token"])}
		})
		bed.Widgets(op).OnSync("use", func(context.Context, *bed.Request) (any, error) {
			return nil, fmt.Errorf("%s is refused", tokens.Get("indexed"))
		})
	}).fails(t, 3, "plan", "widgets", "--call", "-n", b.Namespace)
	b.Contains(text, "[[redacted]] is refused")
	lacks(t, text, "canary")
}

func TestPlanShowsWritesThatFollowOthers(t *testing.T) {
	b := bed.New(t)
	build := func(strategy appsv1.DeploymentStrategyType) func(*runtime.Operator) {
		return func(op *runtime.Operator) {
			bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
				labels := map[string]string{"app": "db"}
				r.Declare(&appsv1.Deployment{ObjectMeta: named("db"), Spec: appsv1.DeploymentSpec{
					Strategy: appsv1.DeploymentStrategy{Type: strategy}, Selector: &metav1.LabelSelector{MatchLabels: labels},
					Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:" + string(strategy)}}}},
				}})
				return strategy, nil
			}, handler.Owns("apps/v1", "Deployment"))
		}
	}
	run := b.Start(build("RollingUpdate"))
	b.Widgets.Create("w", "{}")
	b.Widgets.AwaitReady("w", "True")
	run.Stop()

	patching := inProcess(t, bed.Name, func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			patch := func(text string) error {
				return r.Client.Patch(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: "db"}}, client.RawPatch(types.MergePatchType, []byte(text)))
			}
			return nil, errors.Join(patch(`{"spec":{"template":{"spec":{"hostname":"db"}}}}`), patch(`{"spec":{"replicas":2}}`))
		})
	})
	b.Contains(patching.fails(t, 3, "plan", "--call", "-n", b.Namespace), "at spec.replicas, spec.template.spec.hostname, which RESTARTS PODS")

	// The apply is valid only once the defaults of the old strategy have been handed to the operator.
	made := inProcess(t, bed.Name, build("Recreate")).plan(b, "--call")
	b.Equal("writes", made.writes(), []string{"Deployment db changed restarts"})
	b.Equal("failures", [][]string{made.lines("outcome", "would fail"), made.lines("outcome", "only in a plan")}, [][]string{nil, {"sync w"}})
	b.Start(build("Recreate"))
	b.Objects("apps/v1", "Deployment").Await("db", "spec.strategy", `{"type":"Recreate"}`)
}
