package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/timer"
)

// run runs an operator until the test ends.
func run(t *testing.T, connection modelserver.Connection, register func(handler.Registry), adjust ...func(*engine.Options)) *modelrun.Process {
	p, err := modelrun.Start(connection, func(op handler.Registry, _ *modelrun.Process) { register(op) }, append(adjust, nil)[0])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.End)
	return p
}

func TestTimersRunThroughAnOutageAndStaySpread(t *testing.T) {
	const objects, period, outage = 100, 10 * time.Second, 2 * time.Minute
	for name, edits := range map[string]bool{"with results": false, "with edits, which must be stored first": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := modelserver.New("Widget")
				var down atomic.Bool
				var mu sync.Mutex
				ticks := map[string][]time.Time{}
				run(t, modelserver.Connection{Server: server, Down: down.Load}, func(op handler.Registry) {
					handler.For[widget](op, modelserver.APIVersion, "Widget").OnTimer("tick", timer.Every(period), func(_ context.Context, r *request) (any, error) {
						if edits {
							r.Edit(func(w *widget) { w.Spec.Size++ })
						}
						mu.Lock()
						defer mu.Unlock()
						ticks[r.Object.Name] = append(ticks[r.Object.Name], time.Now())
						return len(ticks[r.Object.Name]), nil
					})
				})
				for i := range objects {
					server.Create(modelserver.Key{Kind: "Widget", Name: fmt.Sprint(i)}, jsondoc.Doc{})
					time.Sleep(period / objects)
				}
				down.Store(true)
				server.CutWatches()
				time.Sleep(outage)
				down.Store(false)
				time.Sleep(3*period + time.Millisecond)
				synctest.Wait()

				mu.Lock()
				defer mu.Unlock()
				perSecond := make([]int, period/time.Second)
				for name, times := range ticks {
					perSecond[times[len(times)-1].Unix()%int64(len(perSecond))]++
					if want := int((outage + 3*period) / period); !edits && len(times) < want {
						t.Fatalf("%s ran %d times, not %d", name, len(times), want)
					}
					if stored := jsondoc.Child(server.Get(modelserver.Key{Kind: "Widget", Name: name}).Object, "status")["tick"]; stored != int64(len(times)) {
						t.Fatalf("%s has the result %v, not the newest, %d", name, stored, len(times))
					}
				}
				if slices.Max(perSecond) > objects/3 {
					t.Errorf("the runs in each second of the period are %v", perSecond)
				}
			})
		})
	}
}

func TestPromise01AStepThatCannotBeStoredHoldsNoWorkerAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, stuck = 2, 5
		server := modelserver.New("Widget")
		var mended atomic.Bool
		var steps, reports, running, finished atomic.Int32
		judge := func(write modelserver.Write) modelserver.Fault {
			if write.Name == "free" || write.DryRun || mended.Load() {
				return modelserver.NoFault
			}
			return modelserver.Denied
		}
		run(t, modelserver.Connection{Server: server, Judge: judge}, func(op handler.Registry) {
			handler.For[widget](op, modelserver.APIVersion, "Widget").OnCreate("create", func(ctx context.Context, r *request) (any, error) {
				if _, err := handler.Step(ctx, r, "step", func(context.Context) (int32, error) { return steps.Add(1), nil }); err != nil {
					return nil, err
				}
				if running.Add(1) > workers {
					t.Error("more handlers run than there are workers")
				}
				time.Sleep(10 * time.Second)
				running.Add(-1)
				finished.Add(1)
				return nil, nil
			})
		}, func(options *engine.Options) {
			options.Workers = workers
			options.Log = funcr.New(func(_, line string) { reports.Add(int32(strings.Count(line, "WriteFailed"))) }, funcr.Options{})
		})
		for i := range stuck {
			server.Create(modelserver.Key{Kind: "Widget", Name: fmt.Sprint(i)}, jsondoc.Doc{})
		}
		time.Sleep(time.Second)
		server.Create(modelserver.Key{Kind: "Widget", Name: "free"}, jsondoc.Doc{})
		time.Sleep(time.Minute)
		if finished.Load() != 1 || reports.Load() != stuck {
			t.Errorf("%d calls have finished and %d failures are logged, want 1 and %d", finished.Load(), reports.Load(), stuck)
		}
		mended.Store(true)
		time.Sleep(time.Minute)
		if finished.Load() != stuck+1 || steps.Load() != stuck+1 {
			t.Errorf("%d calls have finished after %d steps, want %d of each", finished.Load(), steps.Load(), stuck+1)
		}
	})
}

// In a process that has just thawed, nothing has yet ended the lease's context.
func TestPromise20NoCallStartsOnceTheClockSaysThatTheLeaseIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := modelserver.New("Widget")
		var lost atomic.Bool
		run(t, modelserver.Connection{Server: server}, func(op handler.Registry) {
			widgets := handler.For[widget](op, modelserver.APIVersion, "Widget")
			for _, id := range []string{"first", "second"} {
				widgets.OnCreate(id, func(_ context.Context, r *request) (any, error) {
					if lost.Swap(true) {
						t.Errorf("%s was called for %s", id, r.Object.Name)
					}
					return nil, nil
				})
			}
		}, func(options *engine.Options) { options.Leads = func() bool { return !lost.Load() } })
		for _, name := range []string{"before", "after"} {
			server.Create(modelserver.Key{Kind: "Widget", Name: name}, jsondoc.Doc{})
			time.Sleep(time.Minute)
		}
		if !lost.Load() {
			t.Error("nothing was called while the lease was held")
		}
	})
}
