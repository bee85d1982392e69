package operatortest

import (
	"context"
	"errors"
	"net/http"

	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/operator/logging"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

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
	if err := p.Stop(); err != nil {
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
func (e *Env) replace(killed *kit.Process) {
	killed.Drain()
	e.launching.Lock()
	defer e.launching.Unlock()
	if e.process.Load() == killed {
		e.launch()
	}
}

func (e *Env) launch() {
	p := kit.NewProcess()
	op := operator.Of(e.newOperator())
	op.Config = configWith(configWith(e.route, e.sendAsAccount), func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		return e.carry(p, request, next)
	})
	op.Namespaces = []string{e.Namespace, e.Namespace + "-*"}
	op.Log, _ = logging.New(&e.log, "text", 0) // the format is valid
	op.Now, op.Grace, op.Serving, op.Webhooks = e.Now, 0, operator.Serving{}, operator.Webhooks{}
	op.Started = func(running *engine.Engine) {
		e.journal.stir()
		p.Started(running)
	}
	op.Around = append([]engine.Middleware{func(ctx context.Context, info engine.CallInfo, next func(context.Context) error) error {
		if !p.Enter() {
			return kit.ErrKilled
		}
		defer p.Leave()
		return e.call(ctx, info, next)
	}}, op.Around...)
	op.Actor = func(ctx context.Context, info engine.CallInfo, action string, change func() (string, error)) (string, error) {
		return e.trial.act(ctx, p, info, action, change)
	}
	e.process.Store(p)
	p.Start(op.Run)
}

// unready says why the operator is not at work, or is nil.
func (e *Env) unready() error {
	if running := e.process.Load().Engine(); running != nil {
		return running.Hindrance()
	}
	return errors.New("the operator is not running")
}

// carry sends one of the operator's requests.
func (e *Env) carry(p *kit.Process, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	if !p.Enter() {
		return nil, kit.ErrKilled
	}
	defer p.Leave()
	target, isWrite := writeTarget(request)
	if !isWrite || isRegistration(request, target) {
		return next.RoundTrip(request)
	}
	return e.trial.disturb(p, request, target, func() (*http.Response, error) {
		return e.journal.write(request, target, next)
	})
}

func configWith(base *rest.Config, send kit.Sender) *rest.Config {
	config := rest.CopyConfig(base)
	config.ContentType = k8sruntime.ContentTypeJSON // the journal reads replies
	kit.SendThrough(config, send)
	return config
}
