package core

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestPromise08AnObjectThatDoesNotDecodeFailsAlone(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "{spec: {count: many}}")
	b.Widgets.Create("good", "{spec: {}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Settle("good")
	b.Widgets.Settle("w")
	b.Calls.Are("create good")
	b.Contains(b.AwaitEvent("w", "BadObject"), "Warning", "spec.count")
	b.Contains(b.Widgets.Ready("w"), "False Failed", "spec.count")
	edited(b, "{spec: {count: 1}}")
	b.Equal("Ready", b.Widgets.Ready("w"), "True Succeeded")

	edited(b, "{spec: {count: many}}")
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), finalizers)
	edited(b, "{spec: {count: 1}}")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("create good", "create w", "delete w")
}

func TestPromise08TheFieldIsNamedWhenATypeDecodesItself(t *testing.T) {
	type volume struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Disk struct {
				Size resource.Quantity `json:"size"`
			} `json:"disk"`
		} `json:"spec"`
	}
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		handler.For[volume](op, "example.com/v1", "Widget").OnCreate("create", func(context.Context, *handler.Request[volume]) (any, error) { return nil, nil })
	})
	created(b, "{spec: {a: 1, disk: {size: huge}}}")
	b.Contains(b.Widgets.Ready("w"), "field spec.disk.size does not fit")
}

func TestPromise08APanickingFilterFailsOneObject(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.When(func(w *bed.Widget) bool { return w.Spec.Size[0] == '1' }))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	})
	created(b, "{spec: {size: 1G}}")
	edited(b, "{spec: {size: null}}")
	b.Widgets.Create("good", "{spec: {size: 1G}}")
	b.Widgets.AwaitReady("good", "True")
	b.Contains(b.Widgets.Ready("w"), "False Failed", "filter of delete", "panicked")
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), finalizers)
}

func TestPromise09FiltersDecideWhenAnObjectIsTaken(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Annotations("managed"))
		widgets.OnCreate("create", returning("done"), handler.Labels("engine in (postgres, mysql)"))
		widgets.OnDelete("postgres", b.Calls.Note("postgres"), handler.Labels("engine=postgres"))
		widgets.OnDelete("mysql", b.Calls.Note("mysql"), handler.Labels("engine=mysql"))
	}
	run := b.Start(register)
	for name, metadata := range map[string]string{"unlabelled": "{annotations: {managed: x}}", "unannotated": "{labels: {engine: mysql}}"} {
		version := b.Widgets.Create(name, "{metadata: "+metadata+", spec: {}}").GetResourceVersion()
		b.Widgets.Settle(name)
		b.Equal("version of "+name, b.Widgets.Get(name).GetResourceVersion(), version)
	}
	created(b, "{metadata: {annotations: {managed: x}, labels: {engine: postgres}}, spec: {}}")
	edited(b, "{metadata: {labels: null}}")
	b.Calls.Are()
	run.Stop()
	b.Widgets.Delete("w")
	b.Start(register)
	b.Widgets.AwaitGone("w")
	b.Calls.Are("postgres w")
}

func TestPromise09AFinalizerWithoutALedgerStillOwesCleanUp(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "{metadata: {finalizers: "+finalizers+"}, spec: {}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"), handler.Labels("tier"))
	})
	b.Widgets.Settle("w")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("delete w")
}

func TestPromise09ReleasingIsOptIn(t *testing.T) {
	for name, c := range map[string]struct {
		option handler.Option
		want   []string
	}{
		"without clean-up": {handler.ReleaseUnmatched(), []string{"create w", "create w"}},
		"with clean-up":    {handler.CleanUpUnmatched(), []string{"create w", "delete w", "create w"}},
	} {
		for _, kind := range []string{"Widget", "Gadget"} {
			t.Run(name+" "+kind, func(t *testing.T) {
				b := bed.New(t)
				b.Widgets = b.Objects("example.com/v1", kind)
				b.Start(func(op *runtime.Operator) {
					widgets := handler.For[bed.Widget](op, "example.com/v1", kind, handler.Labels("tier"), c.option)
					widgets.OnCreate("create", b.Calls.Note("create"))
					widgets.OnDelete("delete", b.Calls.Note("delete"))
				})
				created(b, "{metadata: {labels: {tier: gold}}, spec: {}}")
				edited(b, "{metadata: {labels: null}}")
				left := b.Widgets.Field("w", "metadata.finalizers") + b.Widgets.Field("w", ledgerInStatus) + b.Widgets.Field("w", ledgerInAnnotation) + b.Widgets.Ready("w")
				b.Equal("what is left on the object", left, "")
				edited(b, "{metadata: {labels: {tier: gold}}}")
				b.Calls.Are(c.want...)
			})
		}
	}
}
