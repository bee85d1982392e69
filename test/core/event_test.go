package core

import (
	"context"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func audit(b *bed.Bed) widgetFunc {
	return func(_ context.Context, r *bed.Request) (any, error) {
		b.Calls.Add("%s %s", r.Event, r.Object.Spec.Size)
		return nil, nil
	}
}

func TestPromise11EventsComeInOrderAndAreNotRetried(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnEvent("audit", func(ctx context.Context, r *bed.Request) (any, error) {
			_, _ = gated(gate, audit(b))(ctx, r)
			return nil, errDown
		})
	})
	b.Calls.Await("ADDED", 1)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Patch("w", "{spec: {size: 3G}}")
	b.Widgets.Delete("w")
	b.Widgets.Create("w", "{spec: {size: 4G}}")
	gate.Open()
	b.Widgets.Settle("w")
	advanced(b, time.Hour)
	b.Calls.Are("ADDED 1G", "MODIFIED 2G", "MODIFIED 3G", "DELETED 3G", "ADDED 4G")
	b.Equal("writes", b.Widgets.Writes("w"), 0)
}

func TestPromise11ALongBacklogIsMerged(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnEvent("audit", untilSize(gated(gate, audit(b)), "s120")) })
	b.Widgets.Create("w", "{spec: {size: s0}}")
	b.Calls.Await("ADDED", 1)
	for i := 1; i <= 120; i++ {
		b.Widgets.Patch("w", fmt.Sprintf("{spec: {size: s%d}}", i))
	}
	gate.Open()
	b.Widgets.Settle("w")
	modified := b.Calls.With("MODIFIED")
	b.Equal("events", len(modified), 100)
	b.Equal("the last two", modified[98:], []string{"MODIFIED s99", "MODIFIED s120"})
}

func TestPromise11ResultsAndEditsCannotLoop(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnEvent("count", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("event")
			return len(b.Calls.All()), nil
		}, handler.Labels("!edits"))
		bed.Widgets(op).OnEvent("edit", func(_ context.Context, r *bed.Request) (any, error) {
			r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
			return nil, nil
		}, handler.Labels("edits=spec"))
		bed.Widgets(op).OnEvent("stamp", func(_ context.Context, r *bed.Request) (any, error) {
			r.Edit(func(w *bed.Widget) { w.Status = map[string]any{"seen": r.Object.ResourceVersion} })
			r.SetCondition(metav1.Condition{Type: "Seen", Status: metav1.ConditionTrue, Message: r.Object.ResourceVersion})
			return nil, nil
		}, handler.Labels("edits=status"))
	})
	created(b, "{spec: {}}")
	b.Calls.Are("event", "event")
	b.Equal("status", b.Widgets.Field("w", "status"), `{"count":1}`)
	for _, part := range []string{"spec", "status"} {
		b.Widgets.Create(part, "{metadata: {labels: {edits: "+part+"}}, spec: {}}")
		b.Widgets.Settle(part)
		b.Equal("writes for an edit of the "+part, b.Widgets.Writes(part), 1)
	}
}

func TestAnEventOnlyOperatorLeavesAnothersFinalizerAlone(t *testing.T) {
	b := bed.New(t)
	other := runtime.New("other.example.com")
	bed.Widgets(other).OnDelete("delete", returning(nil))
	otherRun := b.Launch(other)
	created(b, "{spec: {}}")
	otherRun.Stop()
	version := b.Widgets.Get("w").GetResourceVersion()
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnEvent("audit", audit(b)) })
	b.Widgets.Settle("w")
	b.Equal("version", b.Widgets.Get("w").GetResourceVersion(), version)
}
