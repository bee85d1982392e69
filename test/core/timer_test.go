package core

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func advanced(b *bed.Bed, d time.Duration) {
	b.T.Helper()
	b.Advance(d)
	b.Widgets.Settle("w")
}

func TestPromise10TimersStartAtOnceNeverPileUpAndStopAtDeletion(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnTimer("tick", timer.Every(time.Hour), b.Calls.Note("tick"))
	})
	created(b, "{metadata: {finalizers: [example.com/other]}, spec: {}}")
	b.Calls.Are("tick w")
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), `["example.com/other"]`)
	advanced(b, 30*time.Minute)
	b.Calls.Are("tick w")
	advanced(b, 10*time.Hour)
	b.Calls.Are("tick w", "tick w")
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	advanced(b, 10*time.Hour)
	b.Calls.Are("tick w", "tick w")
}

func TestPromise10RestartSpreadsTimersAndNewObjectsGoFirst(t *testing.T) {
	const objects = 1000
	b := bed.New(t)
	var ticks, ticksBeforeNew atomic.Int64
	// ConfigMaps cost the server least.
	register := func(op *runtime.Operator) {
		handler.For[corev1.ConfigMap](op, "v1", "ConfigMap").OnTimer("tick", timer.Every(time.Minute), func(_ context.Context, r *handler.Request[corev1.ConfigMap]) (any, error) {
			if r.Object.Name == "new" {
				ticksBeforeNew.CompareAndSwap(0, ticks.Load())
			} else if once := handler.Memo[atomic.Bool](r); !once.Swap(true) {
				ticks.Add(1)
			}
			return nil, nil
		})
	}
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range objects {
		creating.Go(func() error {
			return b.Client.Create(b.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: fmt.Sprint("old", i)}})
		})
	}
	b.Must(creating.Wait())
	run := b.Start(register)
	b.AwaitCount("first ticks", objects, ticks.Load)
	for i := range objects {
		b.Objects("v1", "ConfigMap").Settle(fmt.Sprint("old", i))
	}
	run.Stop()

	began := b.Now()
	// Each tick has a random place in the minute, so their number follows the clock.
	noMoreThanDue := func(when string, ticked int64) {
		if due := objects * b.Now().Sub(began).Minutes(); float64(ticked-objects) > due+objects/10 {
			t.Errorf("%s, %d objects had ticked, and about %.0f were due", when, ticked-objects, due)
		}
	}
	b.Start(register).AwaitReady()
	b.Objects("v1", "ConfigMap").Create("new", "{}")
	b.Eventually("the new object's tick", func() bool { return ticksBeforeNew.Load() > 0 })
	noMoreThanDue("before the new one", ticksBeforeNew.Load())
	b.Advance(20 * time.Second)
	b.AwaitCount("ticks", objects+objects/4, ticks.Load)
	noMoreThanDue("after 20 s", ticks.Load())
	b.Advance(time.Minute)
	b.AwaitCount("ticks", 2*objects, ticks.Load)
}

func TestTimerWithAConstantResultWritesOnce(t *testing.T) {
	for _, kind := range []string{"Widget", "Gadget"} {
		t.Run(kind, func(t *testing.T) {
			b := bed.New(t)
			objects := b.Objects("example.com/v1", kind)
			var ticks atomic.Int32
			b.Start(func(op *runtime.Operator) {
				handler.For[bed.Widget](op, "example.com/v1", kind).OnTimer("tick", timer.Every(time.Second), func(_ context.Context, r *bed.Request) (any, error) {
					running := handler.Memo[atomic.Int32](r)
					if running.Add(1) > 1 {
						t.Error("runs overlap")
					}
					defer running.Add(-1)
					ticks.Add(1)
					return map[string]any{"ok": true, "ratio": 1.0, "none": nil}, nil
				})
			})
			for i := range 100 {
				objects.Create(fmt.Sprint("w", i), "{spec: {}}")
			}
			for goal := int32(1000); goal <= 5000; goal += 1000 { // 10,000 for the two kinds
				b.Eventually("more ticks", func() bool {
					b.Advance(time.Second)
					return ticks.Load() >= goal
				})
			}
			for _, name := range []string{"w0", "w50", "w99"} {
				objects.Await(name, "status.tick.ok", "true")
				b.Equal("writes", objects.Writes(name), 1)
				b.Equal("Events", b.Events(name), []string{})
			}
		})
	}
}

func TestTimerOptions(t *testing.T) {
	b := bed.New(t)
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	b.Must(err)
	inFiveHours := b.Now().Add(5 * time.Hour).In(tokyo)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnTimer("delayed", timer.Every(1000*time.Hour, timer.InitialDelay(time.Hour)), b.Calls.Note("delayed"))
		widgets.OnTimer("idle", timer.Every(1000*time.Hour, timer.Idle(2*time.Hour)), b.Calls.Note("idle"))
		widgets.OnTimer("cron", timer.Cron(fmt.Sprintf("%d %d * * *", inFiveHours.Minute(), inFiveHours.Hour()), timer.In(tokyo)), b.Calls.Note("cron"))
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	b.Calls.Are()
	advanced(b, 90*time.Minute)
	edited(b, "{spec: {size: 2G}}")
	advanced(b, 90*time.Minute)
	b.Calls.Are("delayed w")
	advanced(b, time.Hour)
	b.Calls.Are("delayed w", "idle w 2G")
	advanced(b, 61*time.Minute)
	b.Calls.Are("delayed w", "idle w 2G", "cron w 2G")

	run.Stop()
	b.Advance(25 * time.Hour)
	b.Start(register)
	b.Widgets.Settle("w")
	b.Equal("cron runs, one of which was missed", len(b.Calls.With("cron")), 1)
}

func TestSharpAndJitteredTimers(t *testing.T) {
	b := bed.New(t)
	slow := func(id string) widgetFunc {
		return func(ctx context.Context, r *bed.Request) (any, error) {
			if len(b.Calls.With(id)) == 0 && id == "plain" {
				b.Advance(30 * time.Minute) // a long first run
			}
			return b.Calls.Note(id)(ctx, r)
		}
	}
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnTimer("plain", timer.Every(time.Hour), slow("plain"))
		widgets.OnTimer("sharp", timer.Every(time.Hour, timer.Sharp()), slow("sharp"))
		widgets.OnTimer("jittered", timer.Every(time.Hour, timer.Jitter(10*time.Minute)), slow("jittered"))
	})
	created(b, "{spec: {}}")
	advanced(b, 31*time.Minute)
	b.Calls.Are("plain w", "sharp w", "jittered w", "sharp w")
	advanced(b, 40*time.Minute)
	b.Equal("plain and jittered runs", []int{len(b.Calls.With("plain")), len(b.Calls.With("jittered"))}, []int{2, 2})
}
