package core

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestPromise01HandlersTakeTurnsInOrder(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Labels("slow"))
		widgets.OnCreate("z", untilSize(gated(gate, b.Calls.Note("z")), "2G"))
		widgets.OnCreate("a", b.Calls.Note("a"))
		widgets.OnUpdate("m", b.Calls.Note("m"))
		bed.Widgets(op, handler.Labels("!slow")).OnCreate("quick", returning("done"))
	})
	b.Widgets.Create("w", "{metadata: {labels: {slow: x}}, spec: {size: 1G}}")
	b.Calls.Await("z", 1)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Create("other", "{spec: {}}")
	b.Widgets.Await("other", "status.quick", "done")
	b.Calls.Are("z w 1G")
	gate.Open()
	b.Widgets.Settle("w")
	b.Calls.Are("z w 1G", "a w 2G", "m w 2G")
}

func TestPromise01PoolIsBoundedAndWaitingHoldsNoWorker(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	var running atomic.Int32
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("work", func(ctx context.Context, r *bed.Request) (any, error) {
			if strings.HasPrefix(r.Object.Name, "failing") {
				return nil, errDown
			}
			if running.Add(1) > 2 {
				t.Error("more calls at once than workers")
			}
			defer running.Add(-1)
			b.Calls.Add("work")
			return "done", gate.Pass(ctx)
		}, hourly)
	}, runtime.WithWorkers(2))
	for i := range 4 {
		b.Widgets.Create(fmt.Sprint("failing", i), "{spec: {}}")
		b.Widgets.AwaitReady(fmt.Sprint("failing", i), "False Retrying")
	}
	for i := range 5 {
		b.Widgets.Create(fmt.Sprint("w", i), "{spec: {}}")
	}
	b.Calls.Await("work", 2)
	b.Eventually("a slow call's mark", func() bool { // a second, in which a third call could start
		return strings.Contains(b.Widgets.Ready("w0")+b.Widgets.Ready("w1")+b.Widgets.Ready("w2")+b.Widgets.Ready("w3"), "Progressing")
	})
	gate.Open()
	for i := range 5 {
		b.Widgets.Await(fmt.Sprint("w", i), "status.work", "done")
	}
}

func TestPromise02StaleCacheRepeatsNothing(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", gated(gate, b.Calls.Note("create")))
		widgets.OnUpdate("update", change(b, "update"))
	})
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Calls.Await("create", 1)
	release := b.Proxy.HoldWatches()
	b.Widgets.Patch("w", "{metadata: {labels: {tier: gold}}}")
	gate.Open()
	b.Calls.Await("update", 1)
	b.Widgets.AwaitReady("w", "True")
	release() // versions without the ledger arrive only now
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Settle("w")
	b.Calls.Are("create w 1G", "update 1G>1G metadata.labels.tier", "update 1G>2G spec.size")
}

func TestPromise02NoCallSeesAStateBeforeOurLastWrite(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	setPhase := func(r *bed.Request, phase string) {
		r.Edit(func(w *bed.Widget) { w.Status = map[string]any{"phase": phase} })
	}
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("create")
			if err := gate.Pass(ctx); err != nil {
				return nil, err
			}
			setPhase(r, "Busy")
			err := r.Save(ctx)
			setPhase(r, "Ready")
			return nil, err
		})
		widgets.OnTimer("tick", timer.Every(time.Millisecond), func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("tick %v", r.Object.Status["phase"])
			return nil, nil
		})
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Calls.Await("create", 1)
	release := b.Proxy.HoldWatches()
	gate.Open()
	b.Calls.Await("tick", 5)
	b.Widgets.Await("w", "status.phase", "Ready")
	release()
	b.Calls.Await("tick", len(b.Calls.With("tick"))+20)
	b.Equal("ticks that saw an old state", len(b.Calls.With("tick Busy"))+len(b.Calls.With("tick <nil>")), 0)
}

func TestPromise02FailedWriteIsRetriedWithoutTheHandler(t *testing.T) {
	for name, fault := range map[string]faultproxy.Interceptor{
		"server error": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { faultproxy.Fail(w, 500) },
		"conflict":     func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { faultproxy.Fail(w, 409) },
		"lost reply":   func(_ http.ResponseWriter, r *http.Request, forward http.Handler) { faultproxy.LoseReply(r, forward) },
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			for _, suffix := range []string{"/w", "/w/status"} {
				var faults atomic.Int32
				onWrite(b, suffix, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
					if faults.Add(1) <= 3 {
						fault(w, r, forward)
					} else {
						forward.ServeHTTP(w, r)
					}
				})
			}
			b.Start(func(op *runtime.Operator) {
				bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
					b.Calls.Add("create")
					r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
					r.Edit(func(w *bed.Widget) {
						runs, _ := w.Status["runs"].(float64)
						w.Status = map[string]any{"runs": runs + 1}
					})
					return "done", nil
				})
			})
			b.Widgets.Create("w", "{spec: {}}")
			b.Widgets.Settle("w")
			b.Calls.Are("create")
			b.Equal("result and edits", []string{b.Widgets.Field("w", "status.create"), b.Widgets.Field("w", "spec.count"), b.Widgets.Field("w", "status.runs")}, []string{"done", "1", "1"})
		})
	}
}

func TestPromise02SuccessIsStoredWhileALaterHandlerIsSlow(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("quick", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("quick")
			return "done", nil
		})
		widgets.OnCreate("slow", gated(gate, b.Calls.Note("slow")))
	}
	run := b.Start(register)
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Await("w", "status.quick", "done")
	b.Equal("Ready", b.Widgets.Ready("w"), "False Progressing slow: in progress")
	b.Calls.Await("slow", 1)
	run.Kill()
	gate.Open()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("quick", "slow w", "slow w")
}

func TestPromise02IdempotencyKeys(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	key := func(id string) widgetFunc {
		return func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s %s", id, r.IdempotencyKey())
			return nil, nil
		}
	}
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op, hourly)
		widgets.OnCreate("create", unless(&mended, key("create")))
		widgets.OnUpdate("update", unless(&mended, key("update")))
	}
	run := b.Start(register)
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	run.Stop()
	mended.Store(true)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Start(register)
	b.Widgets.Settle("w")
	creates := b.Calls.With("create")
	b.Equal("a create's key after a restart and an edit", creates[1], creates[0])

	mended.Store(false)
	b.Widgets.Patch("w", "{spec: {size: 3G}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	b.Advance(2 * time.Hour)
	b.Calls.Await("update", 2)
	mended.Store(true)
	for _, size := range []string{"4G", "3G", "4G"} {
		b.Widgets.Patch("w", "{spec: {size: "+size+"}}")
		b.Widgets.Settle("w")
	}
	updates, distinct := b.Calls.With("update"), map[string]bool{}
	for _, update := range updates {
		distinct[update] = true
	}
	b.Equal("an update's key on a retry", updates[1], updates[0])
	b.Equal("calls, and keys among them", []int{len(updates), len(distinct)}, []int{5, 4})

	b.Widgets.Delete("w")
	b.Widgets.Create("w", "{spec: {size: 2G}}")
	b.Widgets.Settle("w")
	b.Equal("a new object has the old one's key", b.Calls.With("create")[2] == creates[0], false)
}

func TestPromise02AnotherProcessesProgressIsNotOverwritten(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
		bed.Widgets(op).OnDelete("delete", returning(nil))
	}
	planned, overtaken := bed.NewGate(), bed.NewGate()
	beforeFirstWrite(b, "/w", func() {
		planned.Open()
		<-overtaken
	})
	b.Start(register)
	b.Widgets.Create("w", "{spec: {}}")
	<-planned
	other := b.Start(register)
	b.Widgets.Settle("w")
	other.Stop()
	overtaken.Open()
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Await("w", "status.observedGeneration", "2")
	b.Widgets.AwaitReady("w", "True")
	b.Calls.Are("create w")
}

func TestPromise02A404ForTheKindIsNoDeletion(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnUpdate("update", b.Calls.Note("update")) })
	created(b, "{spec: {}}")
	mend := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.Contains(r.URL.Path, "/widgets/") {
			http.NotFound(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.AwaitEvent("w", "does not serve Widget")
	mend()
	b.Widgets.Await("w", "status.observedGeneration", "2")
	b.Calls.Are("update w 2G")
}
