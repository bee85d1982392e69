package bed

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/operator/logging"
	"github.com/gopf-dev/gopf/runtime"
)

// Run is an operator that runs in the test's process.
type Run struct {
	bed    *Bed
	engine atomic.Pointer[engine.Engine]
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
	dead   atomic.Bool
	once   sync.Once
}

// Start runs an operator called Name until the test ends.
func (b *Bed) Start(register func(*runtime.Operator), opts ...runtime.Option) *Run {
	b.T.Helper()
	op := runtime.New(Name, opts...)
	register(op)
	return b.Launch(op)
}

// Launch runs any operator until the test ends, through the proxy and on the bed's
// clock, and in the test's namespace unless it names others. The grace period is
// 0 unless it sets one below 20 seconds.
func (b *Bed) Launch(op *runtime.Operator) *Run {
	b.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	run, inner := &Run{bed: b, cancel: cancel, ended: make(chan struct{})}, operator.Of(op)
	if inner.Config == nil {
		inner.Config = b.Proxy.Config()
	}
	inner.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &mortal{next, run} })
	if len(inner.Namespaces) == 0 {
		inner.Namespaces = []string{b.Namespace}
	}
	if inner.Grace == 20*time.Second {
		inner.Grace = 0
	}
	inner.Log, _ = logging.New(b.Log, "text", 1)
	inner.Now, inner.Started = b.Now, run.engine.Store
	b.Must(inner.Validate())
	b.runs.Store(run)
	go func() {
		defer close(run.ended)
		run.err = op.Run(ctx)
	}()
	b.T.Cleanup(run.Stop)
	return run
}

// mortal is a transport that a killed operator can no longer use.
type mortal struct {
	next http.RoundTripper
	run  *Run
}

func (m *mortal) RoundTrip(request *http.Request) (*http.Response, error) {
	if m.run.dead.Load() {
		return nil, context.Canceled
	}
	return m.next.RoundTrip(request)
}

func (m *mortal) WrappedRoundTripper() http.RoundTripper { return m.next }

// Interrupt tells the operator to stop, and does not wait.
func (r *Run) Interrupt() { r.cancel() }

// Stop stops the operator cleanly, and fails the test if Run returns an error.
func (r *Run) Stop() {
	r.bed.T.Helper()
	r.cancel()
	r.once.Do(func() {
		if <-r.ended; r.err != nil && !r.dead.Load() {
			r.bed.T.Errorf("Run: %v", r.err)
		}
	})
}

// Kill stops the operator as a crash would: it stores nothing more.
func (r *Run) Kill() {
	r.dead.Store(true)
	r.Stop()
}

// Wait returns the error of an operator that is expected to end by itself.
func (r *Run) Wait() error {
	r.once.Do(func() {})
	<-r.ended
	return r.err
}

// Problem is why the operator is not ready, or "".
func (r *Run) Problem() string {
	running := r.engine.Load()
	if running == nil {
		return "not started"
	}
	if err := running.Problem(); err != nil {
		return err.Error()
	}
	return ""
}

// AwaitReady waits until every watch is working.
func (r *Run) AwaitReady() *Run {
	r.bed.T.Helper()
	r.bed.Eventually("the operator to be ready", func() bool { return r.Problem() == "" })
	return r
}

// Now is the operators' clock: the real time plus whatever Advance has added.
func (b *Bed) Now() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }

// Advance moves the operators' clock forward.
func (b *Bed) Advance(d time.Duration) {
	b.skew.Add(int64(d))
	if run := b.runs.Load(); run != nil && run.engine.Load() != nil {
		run.engine.Load().WakeAll()
	}
}
