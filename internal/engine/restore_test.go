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
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

// restored is an operator, and one object of size 1 that is in a backup.
type restored struct {
	*modelserver.Server
	t       *testing.T
	restore func()
	down    atomic.Bool

	mu    sync.Mutex
	calls []string
}

var kept = modelserver.Key{Kind: "Widget", Name: "kept"}

func ofSize(size int64) jsondoc.Doc { return jsondoc.Doc{"spec": jsondoc.Doc{"size": size}} }

// The create handler takes a minute for each unit of size above 100, whatever its context says.
func newRestored(t *testing.T) *restored {
	r := &restored{Server: modelserver.New("Widget"), t: t}
	note := func(format string, args ...any) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, fmt.Sprintf(format, args...))
	}
	run(t, modelserver.Connection{Server: r.Server, Down: r.down.Load}, func(op handler.Registry) {
		widgets := handler.For[widget](op, modelserver.APIVersion, "Widget")
		widgets.OnCreate("create", func(_ context.Context, req *request) (any, error) {
			note("create %s %d", req.Object.Name, req.Object.Spec.Size)
			time.Sleep(time.Duration(req.Object.Spec.Size-100) * time.Minute)
			return nil, nil
		})
		widgets.OnResume("resume", func(context.Context, *request) (any, error) {
			note("resume")
			return nil, nil
		})
		widgets.OnUpdate("update", func(_ context.Context, req *request) (any, error) {
			note("update %d>%d", req.Old.Spec.Size, req.Object.Spec.Size)
			return nil, nil
		})
	})
	r.Create(kept, ofSize(1))
	r.called("create kept 1")
	r.restore = r.Backup()
	return r
}

// called lets some time pass, and checks the calls since it was last used.
func (r *restored) called(want ...string) {
	r.t.Helper()
	time.Sleep(20 * time.Second)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.calls, want) {
		r.t.Fatalf("the calls are %q, want %q", r.calls, want)
	}
	r.calls = nil
}

func (r *restored) write(times int64) {
	for i := range times {
		r.Patch(kept, jsondoc.Doc{"status": jsondoc.Doc{"filler": i}})
	}
}

func TestARestoreShowsInAGenerationWhenEveryVersionIsNewer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRestored(t)
		r.Patch(kept, ofSize(2))
		r.called("update 1>2")
		r.down.Store(true)
		r.restore()
		r.write(50)
		r.down.Store(false)
		r.called("resume")
		r.Patch(kept, ofSize(3))
		r.called("update 1>3")
	})
}

func TestANameIsReusedAfterARestoreWhileItsLostObjectsCallRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lost := newRestored(t), modelserver.Key{Kind: "Widget", Name: "lost"}
		r.write(50)
		r.Create(lost, ofSize(101))
		r.called("create lost 101")
		r.restore()
		r.called("resume")
		r.Create(lost, ofSize(2))
		time.Sleep(time.Minute)
		r.called("create lost 2")
	})
}

func TestALedgerErasedInAnOutageIsNoSignOfARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRestored(t)
		r.down.Store(true)
		r.CutWatches()
		r.Patch(kept, jsondoc.Doc{"status": nil})
		r.called()
		r.down.Store(false)
		r.called()
		if jsondoc.Child(r.Get(kept).Object, "status")["gopf"] == nil {
			t.Error("the ledger was not put back")
		}
	})
}
