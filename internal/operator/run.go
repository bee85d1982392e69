package operator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/operator/logging"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

// Run runs the operator in a manager of its own until ctx ends.
func (o *Operator) Run(ctx context.Context) error {
	if o.Registry.IsRunning() {
		return registry.ErrRunning
	}
	if err := o.Validate(); err != nil {
		return err
	}
	log := o.Log
	if log.GetSink() == nil {
		log = logging.Default()
	}
	config, err := o.Connect(ctx)
	if err == nil {
		err = o.installCRDs(ctx, config, log)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	config, hangUp := connect.Track(config)
	defer hangUp()
	r := o.newRunner(log)
	defer r.loseLease(nil)
	defer r.releaseWebhookPort() // in case the manager never starts
	mgr, err := r.newManager(config)
	if err != nil {
		return err
	}
	if o.LeaderElect || o.Shard {
		if err := r.standForElection(mgr); err != nil {
			return err
		}
	}
	if err := r.addTo(mgr); err != nil {
		return err
	}
	closePorts, err := r.openPorts(mgr)
	defer closePorts()
	if err != nil {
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
	connect.RereadTokenOnRefusal(config)
	return config, connect.Check(ctx, config)
}

// AddTo runs the operator in someone else's manager.
func (o *Operator) AddTo(mgr manager.Manager) error {
	if err := o.Validate(); err != nil {
		return err
	}
	if o.Shard {
		return errors.New("AddTo uses the manager's leader election, so it cannot shard: remove WithSharding, or use Run")
	}
	if o.LeaderElect || o.MetricsFilter != nil || o.HealthAddress+o.MetricsAddress+o.PprofAddress != "" {
		return errors.New("AddTo uses the manager's leader election and ports: set them in manager.Options, not on the operator")
	}
	log := o.Log
	if log.GetSink() == nil {
		log = mgr.GetLogger().WithName(string(o.Name))
	}
	r := o.newRunner(log)
	r.joined = true
	return r.addTo(mgr)
}

// runner is one run of the operator, as a manager's runnable.
type runner struct {
	*Operator
	log     logr.Logger
	engine  *engine.Engine
	cluster *kube.Cluster
	// webhooks is nil if the program has none.
	webhooks *webhookServer
	// joined is set in someone else's manager, which closes elected.
	joined  bool
	elected <-chan struct{}
	// election is nil unless the operator elects its own leader, or shards.
	election  election
	startedUp atomic.Bool
	deafness  deafness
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
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), FieldOwner: string(r.Name), Log: r.log,
	})
	if err != nil {
		return err
	}
	if r.cluster, err = kube.Connect(mgr.GetConfig(), mgr.GetHTTPClient(), string(r.Name)); err != nil {
		return err
	}
	scope, _ := watcher.ParseScope(r.Namespaces) // validated
	r.elected = mgr.Elected()
	var leads func() bool
	if r.election != nil {
		leads = r.election.IsHeld
	}
	r.engine, err = engine.New(engine.Options{
		Leads: leads,
		Name:  r.Name, Registry: r.Registry, Config: mgr.GetConfig(), HTTPClient: mgr.GetHTTPClient(), Client: edit.Client(direct),
		Scope: scope, Workers: r.Workers, Log: r.log, Grace: r.Grace, Takeover: r.Takeover, Now: r.Now, Around: r.Around, Actor: r.Actor,
		Sharded: r.Shard, NamespaceSelector: r.NamespaceSelector,
		Standby: r.LeaderElect && !r.Shard || r.joined, // there is no telling whether another's manager elects a leader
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
	return errors.Join(mgr.Add(r), mgr.Add(sentinel), r.addChecks(mgr), r.addWebhooks(mgr, r.engine.Client))
}

// NeedLeaderElection is false so that a standby fills its caches too.
func (*runner) NeedLeaderElection() bool { return false }

// Start is the operator's whole life.
func (r *runner) Start(ctx context.Context) error {
	r.running.Lock()
	defer r.running.Unlock()
	r.err = r.live(logr.NewContext(WithEngine(ctx, r.engine), r.log))
	if ctx.Err() != nil && !r.joined {
		return nil // await returns it; a stopping manager would only log it
	}
	return r.err
}

// await returns the run's error, once the runner has stopped too: a manager that
// has run out of patience does not wait for that.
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
	defer r.releaseWebhookPort()
	disconnect, ok := r.Registry.Connect(r.engine.Read)
	if !ok {
		return registry.ErrRunning
	}
	defer disconnect()
	for _, warning := range r.Registry.Warnings() {
		r.log.Info("Warning about a registration", "warning", warning.What, "fix", warning.Fix)
	}
	r.Registry.SetTrigger(r.engine.Trigger)
	r.Registry.UseSchemas(r.cluster.RecentSchemas(r.log))
	// First, since a start-up handler's read may take conversion.
	admit, unregister, err := r.registerWebhooks(ctx)
	if err != nil {
		return err
	}
	defer unregister()
	if err := r.startUp(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	r.startedUp.Store(true)
	defer func() { err = errors.Join(err, r.cleanUp(ctx)) }()
	defer r.engine.Close()
	admit(ctx)
	defer unregister() // before the clean-up handlers, which admission handlers may rely on not having run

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
	return r.lead(ctx)
}
