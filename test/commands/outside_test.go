package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func byColor(w *bed.Widget) string { return w.Spec.Color }

func TestRetryAllRevivesFailuresAndMakesNothingAgain(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	outside, other := b.NewOutside(), b.Widgets.In(b.NewNamespace("other"))
	served := runtime.WithNamespaces(b.Namespace, other.Namespace)
	register := func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource(), handler.Labels("thing"))
		bed.Widgets(op).OnCreate("make", func(context.Context, *bed.Request) (any, error) {
			if !mended.Load() {
				return nil, handler.Permanent(errors.New("broken"))
			}
			return nil, nil
		}, handler.Labels("fails"))
	}
	b.Start(register, served)
	b.Widgets.Create("unmatched", "{}")
	b.Widgets.Create("lost", "metadata: {labels: {thing: 'yes'}}")
	b.Widgets.AwaitReady("lost", "True")
	outside.ByHand(func(things map[string]bed.Thing) { clear(things) })
	b.Widgets.Patch("lost", "spec: {size: l}")
	b.Widgets.AwaitReady("lost", "False Missing")
	for _, widgets := range []bed.Objects{b.Widgets, other} {
		widgets.Create("w", "metadata: {labels: {fails: 'yes'}}")
		widgets.AwaitReady("w", "False Failed")
	}
	mended.Store(true)

	program := inProcess(t, bed.Name, register, served)
	b.Contains(program.ok(t, "retry", "widgets", "--all", "-n", other.Namespace), "Widget objects: 1\n")
	other.AwaitReady("w", "True")
	b.Contains(b.Widgets.Ready("w"), "Failed")
	looks := outside.Looks.Load()
	b.Contains(program.ok(t, "retry", "widgets", "--all"), "Widget objects: 3\n", "until each is retried by name: 1\n")
	b.Widgets.AwaitReady("w", "True")
	b.AwaitCount("looks", looks+1, outside.Looks.Load)
	b.Widgets.Patch("lost", "spec: {size: xl}")
	b.Widgets.Await("lost", "status.observedGeneration", "3")
	b.Calls.Are("create lost")
	b.Equal("annotations of an object that never matched", b.Widgets.Field("unmatched", "metadata.annotations"), "")

	program.ok(t, "retry", "widget/lost", "-n", b.Namespace)
	b.Widgets.AwaitReady("lost", "True")
	b.Contains(program.fails(t, 2, "retry", "widget"), "add --all")
	b.Contains(program.fails(t, 2, "retry", "widget/w", "--all"), "a kind and no name")
	b.Contains(program.fails(t, 2, "retry", "--all"), "a kind and no name")
}

func TestExplainShowsThingsAndReleaseKeepsTheirIDs(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	outside.ByHand(func(things map[string]bed.Thing) { things["taken"] = bed.Thing{} })
	register := func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource(),
			handler.Requires(bed.Widgets(op), byColor), handler.DependsOn(handler.NewDependency(op, "postgres", outside.Check)))
	}
	run, program := b.Start(register), inProcess(t, bed.Name, register)
	explain := func(name string) string { return squeezed(program.ok(t, "explain", "widget/"+name, "-n", b.Namespace)) }
	for name, needs := range map[string]string{"db": "", "role": "db", "orphan": "no/such", "taken": "", "yin": "yang", "yang": "yin"} {
		b.Widgets.Create(name, "spec: {color: '"+needs+"'}")
	}
	b.Widgets.AwaitReady("role", "True")
	b.Widgets.AwaitReady("taken", "False AlreadyExists")
	b.Widgets.AwaitReady("orphan", "False Waiting")
	id := b.Widgets.Get("role").GetAnnotations()[keys.ResourceID("thing")]
	b.Contains(explain("role"), `its thing: owned, id "role"`, "owner tag: "+strings.TrimSuffix(id, ":role"), "not called while postgres is down")
	b.Contains(explain("taken"), "thing sync waiting AlreadyExists", "none has been made or adopted", "this object did not make it")
	b.Contains(explain("orphan"), "thing sync waiting waits for Widget "+b.Namespace+"/no/such, which does not exist")
	b.Contains(explain("yin"), "thing sync waiting waits for Widget "+b.Namespace+"/yang, which is in a cycle")
	b.Widgets.Delete("db")
	b.Contains(explain("db"), "thing sync waiting waits for the deletion of Widget "+b.Namespace+"/role")

	run.Stop()
	b.Widgets.Patch("role", fmt.Sprintf("{metadata: {annotations: {%s: x}}, spec: {color: null}}", keys.Trigger()))
	b.Contains(program.ok(t, "release", "widget/role", "-n", b.Namespace, "--yes"), "trigger annotation")
	b.Equal("annotations", b.Widgets.Get("role").GetAnnotations(), map[string]string{keys.ResourceID("thing"): id})
	b.Start(register)
	b.Widgets.AwaitReady("role", "True")
	b.Equal("creations", b.Calls.With("create role"), []string{"create role"})
}

type tank struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Read struct {
			Size string `json:"size" description:"Read by the operator."`
		} `json:"read"`
	} `json:"status"`
}

func observing[T any](kind *handler.Kind[T], id string, opts ...handler.Option) {
	external.Manage(kind, id, external.Resource[T, bed.ThingState]{
		Observe: func(context.Context, *handler.Request[T], string) (*external.Found[bed.ThingState], error) {
			return nil, nil
		},
	}, opts...)
}

func TestADefinedCRDHasTheSchemaOfEachState(t *testing.T) {
	b := bed.New(t)
	text := inProcess(t, bed.Name, func(op *runtime.Operator) {
		tanks := handler.For[tank](op, "states.example.com/v1", "Tank", handler.DefineCRD())
		observing(tanks, "plain")
		observing(tanks, "read")
		observing(tanks, "placed", handler.ResultAt("status.deep.down"))
		observing(tanks, "shared")
		tanks.OnCreate("sharing", nothing, handler.ResultAt("status.shared.note"))
	}).ok(t, "manifests")
	crd := all[apiextensionsv1.CustomResourceDefinition](parse(b, text), "CustomResourceDefinition")[0]
	b.Install(crd)
	const state = `{"description":"ThingState is what is recorded of a Thing.","type":"object","properties":{` +
		`"notes":{"description":"Notes is always nil, which a server may not store as it is sent.","type":"array","items":{"type":"string"}},"size":{"type":"string"}}}`
	fields := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties
	b.Equal("at its id", jsondoc.Text(fields["plain"]), state)
	b.Equal("at a path", jsondoc.Text(fields["deep"].Properties["down"]), state)
	b.Equal("in a field of the type", jsondoc.Text(fields["read"]), strings.Replace(state, `"size":{`, `"size":{"description":"Read by the operator.",`, 1))
	b.Equal("beside another result", fields["shared"].Type, "")
}

func TestCheckNamesAPrunedState(t *testing.T) {
	b := bed.New(t)
	b.Install(bed.CRD("Jar", `{type: object, properties: {thing: {type: object, properties: {size: {type: string}}}}}`))
	text, code := inProcess(t, bed.Name, func(op *runtime.Operator) {
		jars := handler.For[bed.Widget](op, "example.com/v1", "Jar")
		observing(jars, "thing")
		observing(jars, "lost")
	}).await(b, "would prune the state of thing at status.thing.notes\n", "check")
	b.Contains(text, "would prune the state of lost at status.lost\n")
	b.Equal("exit code", code, 1)
}

func TestManifestsGrantWhatRequiresNeeds(t *testing.T) {
	b := bed.New(t)
	const name = "requires.example.com"
	outside := b.NewOutside()
	register := func(op *runtime.Operator) {
		widgets, gadgets := bed.Widgets(op), handler.For[bed.Widget](op, "example.com/v1", "Gadget")
		external.Manage(widgets, "thing", outside.Resource(),
			handler.Requires(handler.For[corev1.Namespace](op, "v1", "Namespace"), func(w *bed.Widget) string { return w.Namespace }),
			handler.Requires(handler.For[bed.Widget](op, "example.com/v1", "Planet"), byColor))
		external.Manage(gadgets, "thing", outside.Resource(), handler.Requires(widgets, byColor))
	}
	planets, home := runtime.WithClusterResource("example.com/v1", "Planet", "planets"), b.NewNamespace("home")
	program := inProcess(t, name, register, planets, runtime.WithNamespaces(b.Namespace))
	deployed := parse(b, program.ok(t, "manifests", "-n", home))
	granted := slices.DeleteFunc(grants(deployed), func(line string) bool { return strings.Contains(line, "lease") || strings.Contains(line, "events") })
	b.Equal("grants", granted, []string{
		": namespaces get,list,watch", ": planets get,list,watch",
		b.Namespace + ": gadgets delete,get,list,patch,update,watch", b.Namespace + ": gadgets/status patch,update",
		b.Namespace + ": widgets get,list,patch,update,watch", b.Namespace + ": widgets/status patch,update",
	})
	deployed.apply()
	b.UseIdentity(deployed.account())
	program.await(b, "No problems found", "check", "--deployed-in", home)

	op := runtime.New(name, planets)
	register(op)
	b.Launch(op)
	gadgets, owner := b.Objects("example.com/v1", "Gadget"), b.Widgets.Create("w", "{}")
	gadgets.Create("g", fmt.Sprintf("{metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: w, uid: %s}]}, spec: {color: w}}", owner.GetUID()))
	b.Calls.Await("create g", 1)
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("create w", "create g", "delete g", "delete w")
}
