package process

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestAFrozenLeaderStartsNothingWhenItThaws(t *testing.T) {
	b := bed.New(t)
	const objects = 20
	for i := range objects {
		b.Widgets.Create(fmt.Sprint("old-", i), "spec: {}")
	}
	first := candidate(b, "ringing", shortLease).awaitLog("Leading")
	b.Eventually("every timer to be set", func() bool { return strings.Count(first.log.String(), "Set to ring") == objects })
	second := candidate(b, "second", longLease).awaitLog("Waiting for the lease")

	b.Widgets.Create("alert", "spec: {}")
	first.awaitLog("Watching the clock")
	b.Must(first.Process.Signal(syscall.SIGSTOP))
	for i := range objects { // their events wait in its socket
		b.Widgets.Create(fmt.Sprint("new-", i), "spec: {}")
	}
	second.awaitLog("Leading")
	b.Must(first.Process.Signal(syscall.SIGCONT))

	b.Contains(fmt.Sprint(first.Wait()), "exit status 1")
	b.Contains(first.log.String(), "lost the lease")
	b.Equal("calls after the thaw", strings.Count(first.log.String(), "Making new-")+strings.Count(first.log.String(), "Ringing"), 0)
	for i := range objects {
		b.Widgets.Await(fmt.Sprint("new-", i), "status.test", "second")
	}
}

func TestALeaderOutlivesAHungLeaseRequest(t *testing.T) {
	b := bed.New(t)
	leader, proxy := elect(b, shortLease, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) })
	b.AwaitLog("Leading")
	var hung atomic.Bool
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.Contains(r.URL.Path, "/leases/") && !hung.Swap(true) {
			<-r.Context().Done()
			b.Calls.Add("given up")
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Calls.Await("given up", 1)
	leases := b.Objects("coordination.k8s.io/v1", "Lease")
	renewed := leases.Field(bed.Name, "spec.renewTime")
	b.Eventually("a renewal", func() bool { return leases.Field(bed.Name, "spec.renewTime") != renewed })
	b.Widgets.Create("w", "spec: {}")
	b.Widgets.AwaitReady("w", "True")
	leader.Stop()
}

// ringOnThaw gives an operator work that falls due while it is frozen: a timer for each
// object, a handler that is next in line, and an OnLead function. Each rings only if the
// process has just been standing still. For the Widget "alert", the last two wait without
// sleeping, or the timer that ends the lease would nearly always be ahead of them.
func ringOnThaw(op *runtime.Operator) {
	const longFreeze = shortLease * 2 / 3
	bed.Widgets(op).OnTimer("ring", timer.Every(time.Second), func(_ context.Context, r *bed.Request) (any, error) {
		last := handler.Memo[time.Time](r)
		if last.IsZero() {
			r.Log.Info("Set to ring")
		} else if time.Since(*last) > longFreeze {
			r.Log.Info("Ringing")
		}
		*last = time.Now()
		return nil, nil
	})
	alerted, watching := bed.NewGate(), bed.NewGate()
	awaitThaw := func(begun func()) {
		last := time.Now()
		begun()
		for now := time.Now(); now.Sub(last) < longFreeze; now = time.Now() {
			last = now
		}
	}
	alert := handler.When(func(w *bed.Widget) bool { return w.Name == "alert" })
	bed.Widgets(op).OnCreate("watch", func(ctx context.Context, r *bed.Request) (any, error) {
		alerted.Open()
		err := watching.Pass(ctx)
		awaitThaw(func() { r.Log.Info("Watching the clock") })
		return nil, err
	}, alert)
	bed.Widgets(op).OnCreate("next", func(_ context.Context, r *bed.Request) (any, error) {
		r.Log.Info("Ringing next")
		return nil, nil
	}, alert)
	op.OnLead("ring", func(ctx context.Context) error {
		if err := alerted.Pass(ctx); err != nil {
			return err
		}
		if awaitThaw(watching.Open); runtime.Graceful(ctx).Err() == nil {
			fmt.Println("Ringing as the leader")
		}
		return nil
	})
}
