package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-logr/logr"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/connect"
	"github.com/gopf-dev/gopf/internal/edit"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/logging"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/watcher"
)

// Run runs the operator in a manager of its own until ctx ends.
func (o *Operator) Run(ctx context.Context) error {
	if err := o.Validate(); err != nil {
		return err
	}
	log := o.Log
	if log.GetSink() == nil {
		log = logging.Default()
	}
	config, err := o.Connect(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer httpClient.CloseIdleConnections()
	r := o.newRunner(log)
	defer r.loseLease(nil)
	options, err := o.managerOptions(config, httpClient, r)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	r.standby = options.LeaderElection
	if err := r.addTo(mgr); err != nil {
		return err
	}
	return r.await(mgr.Start(ctx))
}

// Connect returns the config of a cluster that is known to answer.
func (o *Operator) Connect(ctx context.Context) (*rest.Config, error) {
	config := o.Config
	if config == nil {
		found, err := connect.Find("", "")
		if err != nil {
			return nil, err
		}
		config = found.Config
	}
	config = rest.CopyConfig(config)
	if config.QPS == 0 && config.RateLimiter == nil {
		config.QPS = -1 // the server's own fairness does better than 5 a second
	}
	if config.UserAgent == "" {
		config.UserAgent = string(o.Name) + " gopf"
	}
	return config, connect.Check(ctx, config)
}

// AddTo runs the operator in someone else's manager.
func (o *Operator) AddTo(mgr manager.Manager) error {
	if err := o.Validate(); err != nil {
		return err
	}
	log := o.Log
	if log.GetSink() == nil {
		log = mgr.GetLogger().WithName(string(o.Name))
	}
	r := o.newRunner(log)
	r.standby = true // there is no telling whether the manager elects a leader
	return r.addTo(mgr)
}

// runner is one run of the operator, as a manager's runnable.
type runner struct {
	*Operator
	log     logr.Logger
	engine  *engine.Engine
	elected <-chan struct{}
	standby bool
	// lease ends when this process may no longer act.
	lease     context.Context
	loseLease context.CancelCauseFunc

	// running is held while Start runs, and err is what it returned.
	running sync.Mutex
	err     error
}

func (o *Operator) newRunner(log logr.Logger) *runner {
	r := &runner{Operator: o, log: log}
	r.lease, r.loseLease = context.WithCancelCause(context.Background())
	return r
}

// NewScheme returns the built-in types and the program's own.
func (o *Operator) NewScheme() (*k8sruntime.Scheme, error) {
	if len(o.Schemes) == 0 {
		return scheme.Scheme, nil
	}
	types := k8sruntime.NewScheme()
	return types, errors.Join(scheme.AddToScheme(types), o.addSchemes(types))
}

func (o *Operator) addSchemes(types *k8sruntime.Scheme) error {
	for _, add := range o.Schemes {
		if err := add(types); err != nil {
			return fmt.Errorf("WithScheme: %w", err)
		}
	}
	return nil
}

func (r *runner) addTo(mgr manager.Manager) error {
	if err := r.addSchemes(mgr.GetScheme()); err != nil {
		return err
	}
	// Not the manager's client, whose reads would start informers.
	direct, err := client.NewWithWatch(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: string(r.Name),
	})
	if err != nil {
		return err
	}
	scope, _ := watcher.ParseScope(r.Namespaces) // validated
	r.elected = mgr.Elected()
	r.engine, err = engine.New(engine.Options{
		Name: r.Name, Registry: r.Registry, Config: mgr.GetConfig(), HTTPClient: mgr.GetHTTPClient(), Client: edit.Client(direct),
		Scope: scope, Workers: r.Workers, Log: r.log, Grace: r.Grace, Standby: r.standby, Takeover: r.Takeover, Now: r.Now, Around: r.Around,
	})
	if err != nil {
		return err
	}
	// In a clean stop, the manager ends its leader runnables only after the runner
	// has returned. So if this one is ended sooner, the lease is lost.
	sentinel := manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		r.loseLease(nil)
		return nil
	})
	return errors.Join(mgr.Add(r), mgr.Add(sentinel), r.addChecks(mgr), r.addWebhooks(mgr))
}

// NeedLeaderElection is false so that a standby fills its caches too.
func (*runner) NeedLeaderElection() bool { return false }

// Start is the operator's whole life.
func (r *runner) Start(ctx context.Context) error {
	r.running.Lock()
	defer r.running.Unlock()
	r.err = r.live(logr.NewContext(ctx, r.log))
	if ctx.Err() != nil && !r.standby {
		return nil // await returns it; a stopping manager would only log it
	}
	return r.err
}

// await returns the run's error, once the runner has stopped too: a manager that
// has lost its lease does not wait for that.
func (r *runner) await(managerErr error) error {
	r.loseLease(nil)
	r.running.Lock()
	defer r.running.Unlock()
	if managerErr != nil {
		return managerErr
	}
	return r.err
}

func (r *runner) live(ctx context.Context) (err error) {
	disconnect, ok := r.Registry.Connect(r.engine.Read)
	if !ok {
		return errors.New("this Operator is running already: make a new one for each cluster")
	}
	defer disconnect()
	if err := r.startUp(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.cleanUp(ctx)) }()
	defer r.engine.Close()

	// The watches outlast ctx, so that calls in their grace period see deletions.
	watchCtx, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stopWatching()
	watching.Go(func() { r.engine.Watch(watchCtx) })
	watching.Go(func() { r.checkAtStart(watchCtx) })
	if r.Started != nil {
		r.Started(r.engine)
	}
	select {
	case <-ctx.Done():
		return nil
	case <-r.elected:
	}
	r.log.Info("Operator started", "operator", string(r.Name))
	defer r.log.Info("Operator stopped")
	return r.engine.Work(ctx, r.lease)
}

// probe runs the program's probe handlers.
func (r *runner) probe(request *http.Request) error {
	var problems []error
	for _, hook := range r.Registry.HooksAt(registry.Probe) {
		if err := hook.Call(request.Context()); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", hook.ID, err))
		}
	}
	return errors.Join(problems...)
}
