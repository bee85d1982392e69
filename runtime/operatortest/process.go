package operatortest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/operator/logging"
)

var errKilled = errors.New("the test has killed this operator")

// process is one run of the operator, which stands for one process.
type process struct {
	engine atomic.Pointer[engine.Engine]
	cancel context.CancelFunc
	// ended is closed once err is set.
	ended chan struct{}
	err   error

	mu   sync.Mutex
	dead bool
	// busy counts the calls and writes under way.
	busy sync.WaitGroup
}

// enter reports whether the process is alive, and if so adds to busy.
func (p *process) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dead {
		p.busy.Add(1)
	}
	return !p.dead
}

// kill lets no further request or call start.
func (p *process) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	p.cancel()
}

// failure is why the process ended by itself, if it has.
func (p *process) failure() error {
	select {
	case <-p.ended:
	default:
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead {
		return nil
	}
	return fmt.Errorf("the operator has stopped: %w", p.err)
}

// Stop stops the operator as SIGTERM would, with no grace period. Until
// [Env.Restart], the test can change things behind its back.
func (e *Env) Stop() {
	e.T.Helper()
	e.launching.Lock()
	defer e.launching.Unlock()
	p := e.process.Swap(nil)
	if p == nil {
		return
	}
	p.cancel()
	<-p.ended
	if err := p.failure(); err != nil && p.err != nil {
		e.T.Error(err)
	}
}

// Restart stops the operator if it is running, starts a new one, and returns once
// that is watching.
func (e *Env) Restart() {
	e.T.Helper()
	e.Stop()
	e.trial.beforeWait() // a hold on events would keep the first listing back too
	e.launching.Lock()
	e.launch()
	e.launching.Unlock()
	e.poll("the operator to start", skipNone, e.unready)
	e.must(e.awaitWebhooks())
}

// replace starts a new process once a killed one can do no more.
func (e *Env) replace(killed *process) {
	killed.busy.Wait()
	e.launching.Lock()
	defer e.launching.Unlock()
	if e.process.Load() == killed {
		e.launch()
	}
}

func (e *Env) launch() {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{cancel: cancel, ended: make(chan struct{})}
	op := operator.Of(e.newOperator())
	op.Config = configWith(e.route, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		return e.carry(p, request, next)
	})
	op.Namespaces = []string{e.Namespace, e.Namespace + "-*"}
	op.Log, _ = logging.New(e.journal, "text", 0) // the format is valid
	op.Now, op.Grace, op.Serving, op.Webhooks = e.Now, 0, operator.Serving{}, operator.Webhooks{}
	op.Started = func(running *engine.Engine) {
		e.journal.stir()
		p.engine.Store(running)
	}
	op.Around = append([]engine.Middleware{func(ctx context.Context, info engine.CallInfo, next func(context.Context) error) error {
		if !p.enter() {
			return errKilled
		}
		defer p.busy.Done()
		return e.journal.call(ctx, info, next, e.Now)
	}}, op.Around...)
	e.process.Store(p)
	go func() {
		defer close(p.ended)
		p.err = op.Run(ctx)
	}()
}

// engine is nil unless an operator is running.
func (e *Env) engine() *engine.Engine {
	p := e.process.Load()
	if p == nil || !p.enter() {
		return nil
	}
	p.busy.Done()
	return p.engine.Load()
}

// unready says why the operator is not at work, or is nil.
func (e *Env) unready() error {
	running := e.engine()
	if running == nil {
		return errors.New("the operator is not running")
	}
	return running.Problem()
}

// carry sends one of the operator's requests.
func (e *Env) carry(p *process, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if !p.enter() {
		return nil, errKilled
	}
	defer p.busy.Done()
	target, isWrite := writeTarget(request)
	if !isWrite || isRegistration(request, target) {
		return next.RoundTrip(request)
	}
	return e.trial.disturb(p, request, target, func() (*http.Response, error) {
		return e.journal.write(request, target, next)
	})
}

type sender func(request *http.Request, next http.RoundTripper) (*http.Response, error)

func configWith(base *rest.Config, send sender) *rest.Config {
	config := rest.CopyConfig(base)
	config.ContentType = k8sruntime.ContentTypeJSON // the journal reads replies
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, send} })
	return config
}

type transport struct {
	next http.RoundTripper
	send sender
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.send(request, t.next)
}

func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
