package children

import (
	"context"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestOptionsThatDoNothingAreWarnedOf(t *testing.T) {
	b := bed.New(t)
	nothing := func(context.Context, *bed.Request) (any, error) { return nil, nil }
	maps := func(opts ...handler.ChildOption) handler.Option { return handler.Owns("v1", "ConfigMap", opts...) }
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("a", nothing, maps(handler.Recreate(), handler.Rolling(), handler.AwaitReady(), handler.ReadyCondition("Ready", "True")))
		widgets.OnUpdate("b", nothing, maps(handler.UpdateOnDelete(), handler.Inherit(func(*bed.Widget) bool { return true })))
		widgets.OnSync("c", nothing, maps(handler.Recreate()), maps(), handler.Watches("v1", "Secret"), handler.Watches("v1", "Secret"))
		bed.Widgets(op, maps(handler.AwaitReady()), handler.WatchStatus()).OnCreate("d", nothing)
		handler.For[bed.Widget](op, "example.com/v1", "Gadget", handler.ReleaseUnmatched())

		// All of these take effect.
		widgets.OnCreate("e", nothing, maps(handler.Adopt(), handler.AnyNamespace(), handler.OnlyAtCreation("data.a")))
		shared := bed.Widgets(op, maps(handler.Recreate()), handler.Watches("v1", "Secret"))
		shared.OnCreate("f", nothing)
		shared.OnSync("g", nothing)
		shared.OnSync("h", nothing, maps(), handler.Watches("v1", "Secret"))
	}).AwaitReady()
	want := []string{
		`"a": Owns ConfigMap with Recreate, Rolling, AwaitReady, ReadyCondition or ReadyWhen, which create handlers ignore`,
		`"b": Owns ConfigMap with UpdateOnDelete, Inherit, which`, `"c": Owns ConfigMap is given twice`, `"c": Watches Secret is given twice`,
		`"d": Owns ConfigMap with AwaitReady`, "Widget: WatchStatus fits none", "Gadget has ReleaseUnmatched",
	}
	log := strings.ReplaceAll(b.Log.String(), `\"`, `"`)
	b.Contains(log, append(want, "warnings_test.go:")...)
	b.Equal("warnings", strings.Count(log, "Warning about a registration"), len(want))
}

func TestApplySaysThatItDoesNotRecreate(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			child := configMap("c", r.Object.Spec.Size)
			child.Immutable = new(true)
			return nil, r.Apply(ctx, child)
		}, handler.Owns("v1", "ConfigMap", handler.Recreate()))
	})
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Patch("w", "spec: {size: b}")
	awaitMessage(b, "w", "Apply only updates in place")
}
