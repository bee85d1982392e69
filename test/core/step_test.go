package core

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// twoSteps returns the size that its first step saw. Its second fails until mended.
func twoSteps(b *bed.Bed, mended *atomic.Bool) widgetFunc {
	return func(ctx context.Context, r *bed.Request) (any, error) {
		size, err := handler.Step(ctx, r, "a", func(context.Context) (string, error) {
			b.Calls.Add("a %s", r.Object.Spec.Size)
			return r.Object.Spec.Size, nil
		})
		if err != nil {
			return nil, err
		}
		return handler.Step(ctx, r, "b", func(ctx context.Context) (any, error) { return unless(mended, returning(size))(ctx, r) })
	}
}

func TestACreatesStepsNeverStartOver(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", twoSteps(b, &mended), hourly)
		bed.Widgets(op).OnUpdate("update", change(b, "update"))
	}
	run := b.Start(register)
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.AwaitReady("w", `False Retrying create: step "b": backend is down`)
	run.Stop()
	mended.Store(true)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("a 1G", "update 1G>2G spec.size")
	b.Equal("result", b.Widgets.Field("w", "status.create"), "1G")
}

func TestAnUpdatesStepsStartOverWhenItsPathsChange(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", twoSteps(b, &mended), handler.Field("spec.size"), hourly)
	}
	run := b.Start(register)
	created(b, "{spec: {size: 0G}}")
	for attempt, patch := range []string{"{size: 1G}", "{color: red}", "{size: 2G}"} {
		run.Stop()
		b.Widgets.Patch("w", "{spec: "+patch+"}")
		run = b.Start(register)
		stored(b, "update", attempt+1)
	}
	mended.Store(true)
	advanced(b, 2*time.Hour)
	edited(b, "{spec: {size: 3G}}")
	b.Calls.Are("a 1G", "a 2G", "a 3G")
}

func TestAStepIsStoredWhileItsHandlerRunsOn(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", gated(gate, func(ctx context.Context, r *bed.Request) (any, error) {
			return handler.Step(ctx, r, "order", func(context.Context) (string, error) {
				b.Calls.Add("order")
				r.Edit(func(w *bed.Widget) { w.Spec.Color = "red" })
				return "receipt", nil
			})
		}))
	}
	run := b.Start(register)
	b.Widgets.Create("w", "{spec: {}}")
	b.Eventually("the step in the ledger", func() bool { return strings.Contains(b.Widgets.Field("w", ledgerInStatus), "receipt") })
	run.Kill()
	gate.Open()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("order")
	b.Equal("result and edit", b.Widgets.Field("w", "status.create")+" "+b.Widgets.Field("w", "spec.color"), "receipt red")
}

func TestStepsThatCannotBeStored(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op, handler.Sensitive("spec.tls")).OnCreate("harmless", func(ctx context.Context, r *bed.Request) (any, error) {
			return handler.Step(ctx, r, "s", func(context.Context) (bool, error) { return true, nil })
		})
		for id, values := range map[string][]any{"large": {strings.Repeat("x", 20<<10)}, "secret": {"the canary"}, "twice": {1, 2}, "func": {t.Name}} {
			bed.Widgets(op, handler.Sensitive("spec.color")).OnCreate(id, func(ctx context.Context, r *bed.Request) (_ any, err error) {
				for _, value := range values {
					_, err = handler.Step(ctx, r, "s", func(context.Context) (any, error) { return value, nil })
				}
				return nil, err
			})
		}
	})
	created(b, "{spec: {color: canary, tls: \"true\"}}")
	b.Equal("a step that only looks like a secret", b.Widgets.Field("w", "status.harmless"), "true")
	for id, cause := range map[string]string{"large": "16384 bytes", "secret": "secret values", "twice": "already used", "func": "as JSON"} {
		b.Contains(b.AwaitEvent("w", "HandlerFailed "+id), cause)
	}
}

func TestResumeRunsOncePerStartForCreatedObjects(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", returning(nil))
		widgets.OnResume("resume", func(_ context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("%s %d", r.Object.Name, r.Attempt); r.Attempt == 1 {
				return nil, handler.RetryAfter(0, errDown)
			}
			return "connected", nil
		})
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	b.Calls.Are()
	for range 2 {
		run.Stop()
		run = b.Start(register)
		edited(b, "{metadata: {annotations: {kopf.zalando.org/x: "+noise(8)+"}}}")
	}
	b.Calls.Are("w 1", "w 2", "w 1", "w 2")
	b.Equal("result", b.Widgets.Field("w", "status.resume"), "connected")
	writes := b.Widgets.Writes("w")
	run.Stop()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Equal("writes after another restart", b.Widgets.Writes("w"), writes)
}

func TestResumeAloneCoversTheFirstListing(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("old", "{spec: {}}")
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnResume("resume", b.Calls.Note("resume")) })
	b.Widgets.Settle("old")
	created(b, "{spec: {}}")
	b.Calls.Are("resume old")
	b.Equal("writes", b.Widgets.Writes("old"), 0)
}

func TestAStepIsNotRepeatedForAFailedWriteOfItsEdit(t *testing.T) {
	b := bed.New(t)
	var writes atomic.Int32
	onWrite(b, "/w", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if writes.Add(1) <= 2 {
			faultproxy.Fail(w, http.StatusInternalServerError)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			_, err := handler.Step(ctx, r, "order", func(context.Context) (bool, error) {
				b.Calls.Add("order")
				r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
				return true, nil
			})
			if err == nil && r.Attempt == 1 {
				err = handler.RetryAfter(0, errDown)
			}
			return nil, err
		})
	})
	created(b, "{spec: {}}")
	b.Calls.Are("order")
	b.Equal("count", b.Widgets.Field("w", "spec.count"), "1")
}
