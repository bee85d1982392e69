package engine_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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
