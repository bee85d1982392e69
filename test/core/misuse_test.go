package core

import (
	"context"
	"fmt"
	goruntime "runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestAMisuseFailsTheHandlerByName(t *testing.T) {
	b := bed.New(t)
	misuses := map[string]struct {
		do   func(context.Context, *bed.Request)
		want string
	}{
		"resync": {func(_ context.Context, r *bed.Request) { r.ResyncAfter(time.Minute) }, "ResyncAfter is for sync handlers"},
		"nested": {func(_ context.Context, r *bed.Request) { r.Edit(func(*bed.Widget) { r.Edit(func(*bed.Widget) {}) }) }, "calls Edit"},
		"goexit": {func(context.Context, *bed.Request) { goruntime.Goexit() }, "ended its goroutine"},
	}
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			misuses[r.Object.Name].do(ctx, r)
			return nil, nil
		}, hourly)
	})
	for name, misuse := range misuses {
		b.Widgets.Create(name, "spec: {}")
		b.AwaitEvent(name, misuse.want)
	}
}

func TestARefusedSecondRunDisturbsNothing(t *testing.T) {
	b, op := bed.New(t), runtime.New(bed.Name)
	colors := handler.NewIndex(bed.Widgets(op), func(w *bed.Widget) map[string]string { return map[string]string{w.Spec.Color: w.Name} })
	b.Launch(op)
	b.Widgets.Create("w", "spec: {color: red}")
	b.Eventually("the index to have it", func() bool { return len(colors.Get("red")) == 1 })
	b.Contains(fmt.Sprint(op.Run(b.Ctx)), "running already")
	b.Equal("the index", colors.Get("red"), []string{"w"})
}

// The API server indents its replies for a user agent that starts with "curl".
func TestPromise17AnOperatorNamedLikeCurlKeepsItsLedger(t *testing.T) {
	b, op := bed.New(t), runtime.New("curling.example.com")
	bed.Widgets(op).OnCreate("create", returning("done"))
	bed.Widgets(op).OnUpdate("update", change(b, "update"))
	b.Launch(op)
	created(b, "spec: {size: 1G}")
	edited(b, "spec: {size: 2G}")
	b.Calls.Are("update 1G>2G spec.size")
}

func TestInvokeGivesAHandlerWhatAnOperatorDoes(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", func(_ context.Context, r *bed.Request) (any, error) {
			return fmt.Sprint(r.Diff, r.Old.Spec, r.Old.Status, r.Old.ResourceVersion, r.IdempotencyKey()), nil
		}, handler.Field("spec.size"))
	}
	stored := func() *bed.Widget {
		w := &bed.Widget{}
		b.Must(k8sruntime.DefaultUnstructuredConverter.FromUnstructured(b.Widgets.Get("w").Object, w))
		return w
	}
	b.Start(register)
	created(b, "spec: {size: 1G}")
	before := stored()
	edited(b, "spec: {size: 2G, color: red}")
	out, err := operatortest.Invoke(b.Ctx, func() *runtime.Operator {
		op := runtime.New(bed.Name)
		register(op)
		return op
	}, "update", operatortest.Input[bed.Widget]{Old: before, Object: stored()})
	b.Must(err)
	b.Equal("the result", fmt.Sprint(out.Result), b.Widgets.Field("w", "status.update"))
}

func TestPromise14AnEditFunctionRunsOnceIfNobodyElseWrites(t *testing.T) {
	for _, kind := range []string{"Widget", "Gadget"} {
		t.Run(kind, func(t *testing.T) {
			b, gate := bed.New(t), bed.NewGate()
			b.Widgets = b.Objects("example.com/v1", kind)
			var runs atomic.Int64
			b.Start(func(op *runtime.Operator) {
				widgets := handler.For[bed.Widget](op, "example.com/v1", kind)
				widgets.OnCreate("first", returning("done"))
				widgets.OnCreate("second", gated(gate, func(_ context.Context, r *bed.Request) (any, error) {
					r.Edit(func(w *bed.Widget) {
						w.Spec.Count, w.Annotations = int(runs.Add(1)), map[string]string{"edited": "yes"}
						w.Status["conditions"] = []metav1.Condition{{Type: "Edited", Status: "True"}}
					})
					return nil, nil
				}))
			})
			b.Widgets.Create("w", "spec: {}")
			b.Widgets.Await("w", "status.first", "done") // the operator's own write, during a slow call
			gate.Open()
			b.Widgets.Settle("w")
			b.Equal("runs", runs.Load(), int64(1))
			b.Equal("the count", b.Widgets.Field("w", "spec.count"), "1")
			b.Contains(b.Widgets.Field("w", "status.conditions"), "Edited")
			b.Equal("Ready", b.Widgets.Ready("w"), map[string]string{"Widget": "True Succeeded"}[kind])
		})
	}
}

func TestEditsFromSeveralGoroutinesAllCount(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			var editing sync.WaitGroup
			for range 20 {
				editing.Go(func() { r.Edit(func(w *bed.Widget) { w.Spec.Count++ }) })
			}
			editing.Wait()
			return r.Object.Spec.Count, nil
		})
	})
	created(b, "spec: {}")
	b.Equal("the counts", b.Widgets.Field("w", "spec.count")+" "+b.Widgets.Field("w", "status.create"), "20 20")
}

func TestPromise15AStepIsStoredWhenItReturns(t *testing.T) {
	b, gate := bed.New(t), bed.NewGate()
	failures, mend := failWritesOf(b, "steps")
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			for _, id := range []string{"one", "two"} {
				if _, err := handler.Step(ctx, r, id, func(context.Context) (int, error) { b.Calls.Add("%s", id); return 1, nil }); err != nil {
					return nil, err
				}
			}
			b.Calls.Add("after")
			return nil, gate.Pass(ctx)
		})
	}
	run := b.Start(register)
	b.Widgets.Create("w", "spec: {}")
	b.AwaitCount("failed writes", 2, failures.Load)
	b.Calls.Are("one")
	mend()
	b.Calls.Await("after", 1)
	run.Kill()
	gate.Open()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("one", "two", "after", "after")

	b.Widgets.Create("counted", "spec: {}")
	b.Widgets.Settle("counted")
	b.Equal("writes for two steps and the success", b.Widgets.Writes("counted"), 3)
}
