package core

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestPromise12FinalizerIsStoredBeforeCreation(t *testing.T) {
	b := bed.New(t)
	beforeFirstWrite(b, "/w", func() { b.Widgets.Patch("w", "{metadata: {finalizers: [example.com/other]}}") })
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("%s", b.Widgets.Field("w", "metadata.finalizers"))
			return nil, nil
		})
		bed.Widgets(op).OnDelete("delete", returning(nil))
	})
	created(b, "{spec: {}}")
	b.Calls.Are(`["example.com/other","` + bed.Name + `/finalizer"]`)
}

func TestPromise12FinalizerWaitsForEveryDeleteHandler(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op, hourly)
		widgets.OnDelete("backup", b.Calls.Note("backup"))
		widgets.OnDelete("teardown", unless(&mended, b.Calls.Note("teardown")))
		widgets.OnDelete("notify", unless(new(atomic.Bool), b.Calls.Note("notify")), handler.BestEffort(), handler.MaxAttempts(1))
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	b.Widgets.Delete("w")
	stored(b, "notify", 1)
	for attempt := 1; attempt <= 2; attempt++ {
		stored(b, "teardown", attempt)
		run.Stop()
		b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), finalizers)
		mended.Store(attempt == 2)
		b.Advance(2 * time.Hour)
		run = b.Start(register)
	}
	b.Widgets.AwaitGone("w")
	b.Calls.Are("backup w", "teardown w", "notify w", "teardown w", "teardown w")
}

func TestPromise12OtherFinalizersSurviveARace(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete")) })
	created(b, "{metadata: {finalizers: [example.com/leaves, example.com/stays]}, spec: {}}")
	beforeFirstWrite(b, "/w", func() {
		b.Widgets.Patch("w", "{metadata: {finalizers: [example.com/stays, "+bed.Name+"/finalizer]}}")
	})
	b.Widgets.Delete("w")
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/stays"]`)
	b.Widgets.Settle("w")
	b.Calls.Are("delete w")
	for _, request := range b.Proxy.Requests() {
		b.Equal("a rejected "+request.String(), request.IsWrite() && request.Status == http.StatusUnprocessableEntity, false)
	}
}

func TestPromise13DeletionCancelsAndDropsRetries(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("failing", unless(new(atomic.Bool), b.Calls.Note("failing")), hourly)
		widgets.OnCreate("endless", gated(bed.NewGate(), b.Calls.Note("endless")))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Create("w", "{metadata: {finalizers: [example.com/other]}, spec: {}}")
	b.Calls.Await("endless", 1)
	b.Widgets.Delete("w")
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/other"]`)
	advanced(b, 2*time.Hour)
	b.Calls.Are("failing w", "endless w", "delete w")
}

func TestPromise13AFailedDeletionSaysSoAndAnEditRetriesIt(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnDelete("teardown", func(_ context.Context, r *bed.Request) (any, error) {
			if r.Object.Annotations["force"] == "" {
				return nil, handler.Permanent(errDown)
			}
			return nil, nil
		})
	})
	created(b, "{spec: {}}")
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	b.Equal("Ready", b.Widgets.Ready("w"), "False Failed teardown: backend is down")
	b.Widgets.Patch("w", "{metadata: {annotations: {force: x}}}")
	b.Widgets.AwaitGone("w")
}

func TestPromise13ABuildWithoutDeleteHandlersRemovesItsFinalizer(t *testing.T) {
	b := bed.New(t)
	run := b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete")) })
	created(b, "{spec: {}}")
	b.Widgets.Create("dying", "{spec: {}}")
	b.Widgets.Settle("dying")
	run.Stop()
	b.Widgets.Delete("dying")
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnEvent("audit", returning(nil)) })
	b.Widgets.Await("w", "metadata.finalizers", "")
	b.Widgets.AwaitGone("dying")
	b.Calls.Are()
}

func TestDeletionGoesOnWhileStatusWritesFail(t *testing.T) {
	b := bed.New(t)
	onWrite(b, "/status", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { faultproxy.Fail(w, 500) })
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.AwaitEvent("w", "WriteFailed")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("create w", "delete w")
}

func TestNoFinalizerHandlerGetsTheLastKnownState(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnDelete("forget", b.Calls.Note("forget"), handler.NoFinalizer())
		bed.Widgets(op).OnDelete("held", returning(nil), handler.Labels("held"))
	})
	for name, labels := range map[string]string{"w": "{}", "held": "{held: x}"} {
		b.Widgets.Create(name, "{metadata: {labels: "+labels+"}, spec: {size: 1G}}")
		b.Widgets.Settle(name)
		b.Widgets.Delete(name)
		b.Widgets.AwaitGone(name)
		b.Widgets.Settle(name)
		b.Equal("calls", b.Calls.With("forget "+name), []string{"forget " + name + " 1G"})
	}
	b.Equal("writes", b.Widgets.Writes("w"), 0)
}

func TestWorkDoesNotOutliveItsObject(t *testing.T) {
	for name, remove := range map[string]func(*bed.Bed){
		"deleted": func(b *bed.Bed) { b.Widgets.Delete("w") },
		"finalizers forced off": func(b *bed.Bed) {
			b.Widgets.Delete("w")
			b.Calls.Await("delete", 1)
			b.Widgets.Patch("w", "{metadata: {finalizers: null}}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			b.Start(func(op *runtime.Operator) {
				widgets := bed.Widgets(op, handler.FieldIs("spec.size", "old"))
				widgets.OnTimer("tick", timer.Every(time.Millisecond), gated(bed.NewGate(), b.Calls.Note("tick")))
				if name != "deleted" {
					widgets.OnDelete("delete", gated(bed.NewGate(), b.Calls.Note("delete")))
				}
				bed.Widgets(op).OnCreate("create", returning("done"))
			})
			b.Widgets.Create("w", "{spec: {size: old}}")
			b.Calls.Await("tick", 1)
			remove(b)
			created(b, "{spec: {size: new}}")
			b.Equal("result", b.Widgets.Field("w", "status.create"), "done")
			b.Equal("ticks", b.Calls.With("tick"), []string{"tick w old"})
		})
	}
}

func TestAReleasedObjectIsNotWrittenToAgain(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
		bed.Widgets(op).OnEvent("audit", returning(nil))
	}
	run := b.Start(register)
	created(b, "{metadata: {finalizers: [example.com/other]}, spec: {}}")
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	run.Stop()
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("delete w")
	b.Equal("writes", b.Widgets.Writes("w"), 3)
}
