package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/dryrun"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
)

const (
	// watchPatience is how long children that cannot be listed are waited for.
	watchPatience = 30 * time.Second
	watchPoll     = 10 * time.Millisecond
)

var errNoCaches = errors.New("its children or related objects cannot be listed")

// caller has what the calls that are really made need. Its only connection stores nothing.
type caller struct {
	*preview
	connection *dryrun.Connection
	// engine is never started. It has the client, and answers Kind.Get.
	engine   *engine.Engine
	families *children.Families
	turns    *turns.Keeper[chan struct{}]
	// secrets are shared by all calls, since a handler may keep a value for a later one.
	secrets *redact.Pool
	began   time.Time
	// hindrance is the first thing that has kept a call from being made in full.
	hindrance atomic.Pointer[error]
	stop      func()
}

func startCaller(ctx context.Context, p *preview) (_ *caller, err error) {
	c := &caller{preview: p, turns: turns.New(func(woken chan struct{}) {
		select {
		case woken <- struct{}{}:
		default:
		}
	})}
	if c.connection, err = dryrun.Open(p.Config); err != nil {
		return nil, err
	}
	c.secrets = &c.connection.Secrets
	if c.engine, err = p.Operator.IdleEngine(c.connection.Config(&c.connection.Rest)); err != nil {
		return nil, err
	}
	// With no journal, since the caches have Secrets that no handler reads.
	config := c.connection.Config(nil)
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	cluster, err := kube.Connect(config, httpClient, string(p.Operator.Name))
	if err != nil {
		return nil, err
	}
	registered := p.Operator.Registry
	disconnect, ok := registered.Connect(c.engine.Read)
	if !ok {
		return nil, registry.ErrRunning
	}
	registered.SetTrigger(func(schema.GroupVersionKind, types.NamespacedName) error { return nil })
	c.families = children.New(children.Options{
		Operator: p.Operator.Name, Kinds: registered.Kinds, Cluster: cluster, Client: c.engine.Client, Scope: p.scope, Log: logr.Discard(),
		Now: p.Operator.Now, Poke: func(*registry.Kind, types.NamespacedName, *registry.Handler) {}, WakeAll: func() {}, Unpaced: true,
	})
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	c.stop = func() {
		cancel()
		watching.Wait()
		disconnect()
		c.connection.Close()
	}
	if err := c.startUp(operator.WithEngine(ctx, c.engine)); err != nil {
		c.stop()
		return nil, err
	}
	c.began = time.Now()
	watching.Go(func() { c.families.Run(ctx) })
	return c, nil
}

// startUp calls each start-up handler once. An adapter's are left out if nothing is called after them.
func (c *caller) startUp(ctx context.Context) error {
	registered := c.Operator.Registry
	hasCalls := slices.ContainsFunc(registered.Kinds, func(k *registry.Kind) bool {
		return slices.ContainsFunc(k.Handlers, func(h *registry.Handler) bool { return h.Cause == registry.Sync && !h.RunsProgram })
	})
	for _, hook := range registered.HooksAt(registry.Startup) {
		if registered.HasAdapter && !hasCalls {
			break
		}
		if err := hook.Call(ctx); err != nil {
			return fmt.Errorf("start-up handler %s: %s", hook.ID, c.secrets.Hide(err.Error()))
		}
	}
	return nil
}

// awaitCaches returns once a handler's children and related objects have been listed.
func (c *caller) awaitCaches(ctx context.Context, h *registry.Handler, parent *object.Object) error {
	return wait.PollUntilContextCancel(ctx, watchPoll, true, func(context.Context) (bool, error) {
		if c.families.Ready(h, parent) {
			return true, nil
		}
		if err := c.families.Problem(); kube.LacksPermission(err) || watcher.HasFailed(err) && time.Since(c.began) > watchPatience {
			return false, fmt.Errorf("%w: %w", errNoCaches, err)
		}
		return false, nil
	})
}

// takeTurn keeps to Rate and Concurrency, since the calls reach the outside.
func (c *caller) takeTurn(ctx context.Context, claims []turns.Claim) error {
	for woken := make(chan struct{}, 1); !c.turns.Take(woken, claims); {
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// finish tells of the requests that no call has made, and fails if a call could not be.
func (c *caller) finish() error {
	author{preview: c.preview, hide: c.secrets.Hide, statement: Statement{Handler: "start-up"}}.describe(&c.connection.Rest)
	if hindrance := c.hindrance.Load(); hindrance != nil {
		return *hindrance
	}
	return nil
}
