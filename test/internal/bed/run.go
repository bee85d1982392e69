package bed

import (
	"net/http"
	"sync"
	"time"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/operator/logging"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/runtime"
)

// Run is an operator that runs in the test's process.
type Run struct {
	bed     *Bed
	process *kit.Process
	// judged is done once the outcome of Run has been reported, or left to the test.
	judged sync.Once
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
	process, inner := kit.NewProcess(), operator.Of(op)
	if inner.Config == nil {
		inner.Config = b.Proxy.Config()
	}
	kit.SendThrough(inner.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !process.Enter() {
			return nil, kit.ErrKilled
		}
		defer process.Leave()
		return next.RoundTrip(request)
	})
	if len(inner.Namespaces) == 0 {
		inner.Namespaces = []string{b.Namespace}
	}
	if inner.Grace == 20*time.Second {
		inner.Grace = 0
	}
	inner.Log, _ = logging.New(b.Log, "text", 1)
	inner.Now, inner.Started = b.Now, process.Started
	b.Must(inner.Validate())
	b.newest.Store(process)
	process.Start(op.Run)
	run := &Run{bed: b, process: process}
	b.T.Cleanup(run.Stop)
	return run
}

// Interrupt tells the operator to stop, and does not wait.
func (r *Run) Interrupt() { r.process.Interrupt() }

// Stop stops the operator cleanly, and fails the test if Run returns an error.
func (r *Run) Stop() {
	r.bed.T.Helper()
	r.Interrupt()
	r.judged.Do(func() {
		if err := r.process.Stop(); err != nil {
			r.bed.T.Error(err)
		}
	})
}

// Kill stops the operator as a crash would: it stores nothing more.
func (r *Run) Kill() {
	r.process.Kill()
	r.Stop()
}

// Wait returns the error of an operator that is expected to end by itself.
func (r *Run) Wait() error {
	r.judged.Do(func() {})
	return r.process.Wait()
}

// Problem is why the operator is not ready, or "".
func (r *Run) Problem() string {
	if err := r.process.Problem(); err != nil {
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
func (b *Bed) Now() time.Time { return b.clock.Now() }

// Advance moves the operators' clock forward.
func (b *Bed) Advance(d time.Duration) { b.clock.Advance(d, b.newest.Load()) }
