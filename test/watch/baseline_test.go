package watch

import (
	"context"
	"fmt"
	goruntime "runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func liveHeap() int64 {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.GC() // pools empty on the second
	goruntime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It measures the whole process, so it runs alone, and without the proxy and the
// log, which both remember everything. ConfigMaps cost the server least.
func TestMemoryReturnsToItsBaselineAfter10000Objects(t *testing.T) {
	const rounds, perRound = 10, 1000
	type request = handler.Request[corev1.ConfigMap]
	b := bed.Serial(t)
	var started, deleted atomic.Int64
	op := runtime.New(bed.Name, runtime.WithConfig(b.Sandbox.Config), runtime.WithNamespaces(b.Namespace), runtime.WithLogger(logr.Discard()))
	maps := handler.For[corev1.ConfigMap](op, "v1", "ConfigMap")
	index := handler.NewIndex(maps, func(c *corev1.ConfigMap) map[string]*corev1.ConfigMap { return map[string]*corev1.ConfigMap{c.Name: c} })
	maps.OnTimer("tick", timer.Every(time.Hour), func(_ context.Context, r *request) (any, error) {
		handler.Memo[[4096]byte](r)[0]++
		return nil, nil
	})
	maps.Daemon("daemon", func(ctx context.Context, _ *request) (any, error) {
		started.Add(1)
		<-ctx.Done()
		return nil, nil
	})
	maps.OnEvent("audit", func(_ context.Context, r *request) (any, error) {
		if r.Event == "DELETED" {
			deleted.Add(1)
		}
		return nil, nil
	})
	ctx, stop := context.WithCancel(b.Ctx)
	var running errgroup.Group
	running.Go(func() error { return op.Run(ctx) })
	defer func() {
		stop()
		b.Must(running.Wait())
	}()

	comeAndGo := func(round int) {
		var creating errgroup.Group
		creating.SetLimit(16)
		for i := range perRound {
			creating.Go(func() error {
				return b.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: fmt.Sprint("m", round, "-", i)}})
			})
		}
		b.Must(creating.Wait())
		b.AwaitCount("daemons", int64((round+1)*perRound), started.Load)
		b.Must(b.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(b.Namespace)))
		b.AwaitCount("deletions", started.Load(), deleted.Load)
		b.Eventually("an empty index", func() bool { return len(index.Keys()) == 0 })
		b.Equal("daemons", int(started.Load()), (round+1)*perRound)
		b.Equal("deletions", deleted.Load(), started.Load())
	}
	comeAndGo(0) // so that maps, pools and connections have reached their size
	goroutines, heap := goruntime.NumGoroutine(), liveHeap()
	for round := range rounds {
		comeAndGo(round + 1)
	}
	// A leak of 50 bytes an object would show.
	b.Eventually("the baseline", func() bool {
		now := liveHeap()
		t.Logf("goroutines %d -> %d, heap %d -> %d KiB", goroutines, goruntime.NumGoroutine(), heap>>10, now>>10)
		return goruntime.NumGoroutine() <= goroutines+5 && now <= heap+50*rounds*perRound
	})
}
