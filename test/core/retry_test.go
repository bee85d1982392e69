package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// stored waits until the ledger has counted n attempts at a handler.
func stored(b *bed.Bed, id string, n int) (record ledger.Record) {
	b.T.Helper()
	b.Eventually(fmt.Sprintf("attempt %d of %s in the ledger", n, id), func() bool {
		l, _ := ledger.Decode(b.Widgets.Field("w", ledgerInStatus))
		record = l.Record(id)
		return record.Attempts >= n
	})
	return record
}

// quiet returns once the operator has had a look at w and has gone on to others.
func quiet(b *bed.Bed) {
	b.T.Helper()
	name := fmt.Sprint("marker", time.Now().UnixNano())
	b.Widgets.Create(name, "{metadata: {labels: {skip: x}}, spec: {}}")
	b.Widgets.Settle(name)
}

func TestPromise07BackoffDoublesToFiveMinutes(t *testing.T) {
	b := bed.New(t)
	var failedAt [16]atomic.Int64
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			failedAt[r.Attempt].Store(b.Now().UnixMilli())
			if r.Attempt%2 == 0 {
				panic("out of range")
			}
			return nil, errDown
		})
	})
	b.Widgets.Create("w", "{spec: {}}")
	for attempt := 1; attempt <= 11; {
		record := stored(b, "create", attempt)
		delay := time.Duration(int64(record.Next)-failedAt[record.Attempts].Load()) * time.Millisecond
		want := min(time.Second<<(record.Attempts-1), 5*time.Minute)
		// The upper bound allows for the time between the handler's end and its record.
		if delay < want*9/10 || delay > want*11/10+20*time.Second {
			t.Fatalf("delay after attempt %d is %v, want about %v", record.Attempts, delay, want)
		}
		if attempt = record.Attempts + 1; record.Attempts >= 4 { // until then, real time does it
			b.Advance(delay)
		}
	}
}

func TestPromise07RetriesSurviveARestartAndAnEditEndsThem(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		bed.Widgets(op, handler.Labels("!skip")).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%d %d", r.Attempt, ledger.At(r.Started))
			r.Edit(func(w *bed.Widget) { w.Spec.Count++ }) // its own edit must not end the backoff
			return nil, errDown
		}, hourly)
	}
	run := b.Start(register, runtime.WithWorkers(1))
	b.Widgets.Create("w", "{spec: {}}")
	started := stored(b, "create", 1).Started
	run.Stop()
	b.Start(register, runtime.WithWorkers(1)).AwaitReady()
	quiet(b)
	quiet(b)
	b.Calls.Are(fmt.Sprint("1 ", started))
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	stored(b, "create", 2)
	b.Advance(2 * time.Hour)
	stored(b, "create", 3)
	b.Calls.Are(fmt.Sprint("1 ", started), fmt.Sprint("2 ", started), fmt.Sprint("3 ", started))
}

func TestPromise07GivingUpRestsUntilAnEdit(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		opts []handler.Option
		want []string
	}{
		"Permanent":   {handler.Permanent(errDown), nil, []string{"typo 1"}},
		"MaxAttempts": {handler.RetryAfter(0, errDown), []handler.Option{handler.MaxAttempts(3)}, []string{"typo 1", "typo 2", "typo 3"}},
		"RetryFor":    {errDown, []handler.Option{handler.RetryFor(time.Hour), handler.Backoff(5*time.Hour, 5*time.Hour)}, []string{"typo 1", "typo 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			register := func(op *runtime.Operator) {
				widgets := bed.Widgets(op, c.opts...)
				widgets.OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
					if b.Calls.Add("%s %d", r.Object.Spec.Size, r.Attempt); r.Object.Spec.Size == "typo" {
						return nil, c.err
					}
					return nil, nil
				}, handler.OnGiveUp(func(_ context.Context, r *bed.Request, err error) {
					r.Edit(func(w *bed.Widget) { w.Spec.Color = err.Error() })
				}))
				widgets.OnUpdate("update", change(b, "update"))
			}
			run := b.Start(register)
			b.Widgets.Create("w", "{spec: {size: typo}}")
			stored(b, "create", 1)
			if name == "RetryFor" {
				b.Advance(61 * time.Minute)
			}
			b.Widgets.Settle("w")
			b.Equal("Ready", b.Widgets.Ready("w"), "False Failed create: backend is down")
			b.Equal("what OnGiveUp wrote", b.Widgets.Field("w", "spec.color"), "backend is down")
			run.Stop()
			b.Advance(100 * time.Hour)
			b.Start(register)
			b.Widgets.Settle("w")
			b.Calls.Are(c.want...)
			edited(b, "{spec: {size: 1G}}")
			b.Calls.Are(append(c.want, "1G 1")...)
			b.Equal("Ready", b.Widgets.Ready("w"), "True Succeeded")
		})
	}
}

func TestPromise07Wait(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("attempt %d", r.Attempt)
			switch polls := len(b.Calls.All()); {
			case r.Object.Status["up"] == true:
				return nil, nil
			case polls < 10:
				return nil, handler.Wait(time.Millisecond, "for the %s", "disk")
			}
			return nil, handler.Wait(time.Hour, "for the server")
		}, handler.MaxAttempts(1))
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.AwaitReady("w", "False Waiting create: for the server")
	b.Equal("writes", b.Widgets.Writes("w"), 2)
	b.Widgets.PatchStatus("w", "{up: true}")
	b.Widgets.Settle("w")
	b.Equal("calls, all of them first attempts", []int{len(b.Calls.All()), len(b.Calls.With("attempt 1"))}, []int{11, 11})
	b.Equal("Events", b.Events("w"), []string{})
}

func TestTwoFailingHandlersThatEditDoNotWakeEachOther(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		for _, id := range []string{"a", "b"} {
			bed.Widgets(op).OnCreate(id, func(_ context.Context, r *bed.Request) (any, error) {
				b.Calls.Add("%s", id)
				r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
				return nil, handler.Permanent(errDown)
			})
		}
	})
	created(b, "{spec: {}}")
	b.Calls.Are("a", "b")
}

func TestTimeoutEndsAnAttempt(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", gated(bed.NewGate(), returning(nil)), handler.Timeout(10*time.Millisecond), hourly)
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.AwaitReady("w", "False Retrying create: timed out after 10ms")
}

func TestPromise18FailuresShowEverywhereAndSuccessNowhere(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			if r.Object.Name == "good" {
				return "done", nil
			}
			return nil, handler.RetryAfter(0, errors.New("100%d full\nforged=line "+strings.Repeat("é", 5000)))
		}, handler.MaxAttempts(6))
	})
	b.Widgets.Create("good", "{spec: {}}")
	b.Widgets.Settle("good")
	created(b, "{spec: {}}")
	event := b.AwaitEvent("w", "HandlerFailed")
	b.Contains(event, "Warning", "create: 100%d full")
	b.Contains(b.Widgets.Ready("w"), "False Failed create: 100%d full")
	b.Contains(b.Log.String(), "Handler failed", "name=w handler=create attempt=6", `100%d full\nforged=line`)
	b.Equal("a message is too long", len(event) > 1100 || len(b.Widgets.Ready("w")) > 1100, false)
	b.Equal("Events on success", b.Events("good"), []string{})

	var events corev1.EventList
	b.Must(b.Client.List(b.Ctx, &events, client.InNamespace(b.Namespace), client.MatchingFields{"reason": "HandlerRetrying"}))
	b.Equal("Events for the retries, and their count", []int{len(events.Items), int(events.Items[0].Count)}, []int{1, 5})
}

func TestPauseAndRetryAnnotations(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", unless(&mended, b.Calls.Note("create")), handler.MaxAttempts(1))
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
	})
	pause := func(value string) { edited(b, "{metadata: {annotations: {"+bed.Name+"/gopf-paused: "+value+"}}}") }
	created(b, `{metadata: {annotations: {`+bed.Name+`/gopf-paused: "true"}}, spec: {}}`)
	b.Equal("writes while paused", b.Widgets.Writes("w"), 0)
	pause("null")
	b.Calls.Are("create w")
	mended.Store(true)
	edited(b, "{metadata: {annotations: {"+bed.Name+"/gopf-retry: now}}}")
	pause(`"true"`)
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	b.Calls.Are("create w", "create w")
	pause("null")
	b.Calls.Are("create w", "create w", "delete w")
}
