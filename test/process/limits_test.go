package process

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// limited is a handler that waits at a gate, and fails the test if more than limit
// of its calls overlap.
func limited(b *bed.Bed, limit int32, gate bed.Gate) handler.Func[bed.Widget] {
	var running atomic.Int32
	return func(ctx context.Context, r *bed.Request) (any, error) {
		defer running.Add(-1)
		if now := running.Add(1); now > limit {
			b.T.Errorf("%d calls at once", now)
		}
		b.Calls.Add("slow %s", r.Object.Name)
		return nil, gate.Pass(ctx)
	}
}

// queueUp creates a Widget and waits for the handler "first", after whose stored
// result the Widget is in line for the next one.
func queueUp(b *bed.Bed, name, spec string) {
	b.Widgets.Create(name, "spec: "+spec)
	b.Widgets.Await(name, "status.first", "done")
}

func first(context.Context, *bed.Request) (any, error) { return "done", nil }

func TestConcurrencyHoldsNoWorkerForWaiters(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("first", first)
		widgets.OnCreate("slow", limited(b, 2, gate), handler.Concurrency(2))
	}, runtime.WithWorkers(3))
	for i := range 8 { // all but two get through the one free worker
		queueUp(b, fmt.Sprint("w", i), "{}")
	}
	b.Calls.Are("slow w0", "slow w1")
	gate.Open()
	for i := range 8 {
		b.Widgets.AwaitReady(fmt.Sprint("w", i), "True")
	}
	b.Equal("calls", len(b.Calls.All()), 8)
}

func TestWaitersThatLeaveLoseNoOnesTurn(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("first", first)
		widgets.OnCreate("slow", limited(b, 1, gate), handler.Concurrency(1), handler.Labels("!excused"))
	})
	for _, name := range []string{"running", "deleted", "excused", "next", "last"} {
		queueUp(b, name, "{}")
	}
	b.Widgets.Delete("deleted")
	b.Widgets.Settle("deleted")
	b.Widgets.Patch("excused", `metadata: {labels: {excused: "yes"}}`)
	b.Widgets.Settle("excused")
	gate.Open()
	b.Widgets.AwaitReady("last", "True")
	b.Calls.Are("slow running", "slow next", "slow last")
}

func TestTakeTurnsAcrossKinds(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	red, byColor := limited(b, 1, gate), handler.TakeTurns(func(w *bed.Widget) string { return w.Spec.Color })
	paint := func(ctx context.Context, r *bed.Request) (any, error) {
		if r.Object.Spec.Color == "red" {
			return red(ctx, r)
		}
		return nil, nil
	}
	b.Start(func(op *runtime.Operator) {
		for _, kind := range []string{"Widget", "Gadget"} {
			k := handler.For[bed.Widget](op, "example.com/v1", kind)
			k.OnCreate("first", first)
			k.OnCreate("paint", paint, byColor)
		}
	}, runtime.WithWorkers(2))
	queueUp(b, "widget", "{color: red}")
	gadgets := b.Objects("example.com/v1", "Gadget")
	gadgets.Create("gadget", "spec: {color: red}")
	gadgets.Await("gadget", "status.first", "done")
	for name, spec := range map[string]string{"blue": "{color: blue}", "plain": "{}"} {
		queueUp(b, name, spec)
		b.Widgets.AwaitReady(name, "True")
	}
	b.Calls.Are("slow widget")
	gate.Open()
	b.Calls.Await("slow gadget", 1)
}

func TestRateSpacesCalls(t *testing.T) {
	b := bed.New(t)
	const count, gap = 5, 400 * time.Millisecond
	var mu sync.Mutex
	var starts []time.Time
	for i := range count {
		b.Widgets.Create(fmt.Sprint("w", i), "spec: {}")
	}
	began := time.Now()
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("call", func(context.Context, *bed.Request) (any, error) {
			mu.Lock()
			defer mu.Unlock()
			starts = append(starts, time.Now())
			return nil, nil
		}, handler.Rate(2, 2*gap))
	})
	for i := range count {
		b.Widgets.AwaitReady(fmt.Sprint("w", i), "True")
	}
	mu.Lock()
	defer mu.Unlock()
	b.Equal("calls", len(starts), count)
	for i, start := range starts { // a lower bound, which load cannot break
		if earliest := time.Duration(i) * gap; start.Sub(began) < earliest {
			t.Errorf("call %d started after %v, before %v", i, start.Sub(began), earliest)
		}
	}
}

func TestRateHoldsNoWorkerForWaiters(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("first", first)
		widgets.OnCreate("call", b.Calls.Note("call"), handler.Rate(1, time.Hour))
	}, runtime.WithWorkers(1))
	for _, name := range []string{"a", "b", "c"} {
		queueUp(b, name, "{}")
	}
	b.Calls.Are("call a")
}

func TestLimitsHoldForObjectsThatAreGone(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]handler.Option{
		"Concurrency": handler.Concurrency(1),
		"TakeTurns":   handler.TakeTurns(func(*bed.Widget) string { return "all" }),
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			gate := bed.NewGate()
			b.Start(func(op *runtime.Operator) {
				widgets := bed.Widgets(op)
				widgets.OnCreate("first", first)
				widgets.OnDelete("failing", func(_ context.Context, r *bed.Request) (any, error) {
					b.Calls.Add("failing %s", r.Object.Name)
					return nil, errors.New("down")
				}, handler.NoFinalizer())
				widgets.OnDelete("slow", limited(b, 1, gate), handler.NoFinalizer(), limit)
			}, runtime.WithWorkers(2))
			for i, name := range []string{"a", "b", "c"} {
				queueUp(b, name, "{}")
				b.Widgets.Delete(name)
				b.Calls.Await("failing", i+1)
				b.Calls.Await("slow", 1)
			}
			queueUp(b, "free", "{}") // needs the worker that c had
			b.Calls.Are("failing a", "slow a", "failing b", "failing c")
			gate.Open()
			b.Calls.Await("slow", 3)
			b.Calls.Are("failing a", "slow a", "failing b", "failing c", "slow b", "slow c")
		})
	}
}
