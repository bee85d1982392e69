// Package engine runs handlers. Data flows one way: watch, cache, queue, plan, call,
// write. It decides nothing itself: loop.go hands package plan each object's news, and
// carries out the effects that come back.
//
// No user code runs under a lock. Locks are taken in this order: those of packages
// children and related, a cache's or the turn keeper's, and last the queue's, a feed's
// or a packer's. A call's own lock and all others are never held with another.
package engine

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/dependency"
	"github.com/gopf-dev/gopf/internal/engine/kopf"
	"github.com/gopf-dev/gopf/internal/engine/metrics"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/related"
)

// Options configure an Engine.
type Options struct {
	Name       names.Operator
	Registry   *registry.Registry
	Config     *rest.Config
	HTTPClient *http.Client
	// Client is what handlers get.
	Client  client.Client
	Scope   watcher.Scope
	Workers int
	Log     logr.Logger
	// Grace is how long running calls may go on after the engine is told to stop.
	Grace time.Duration
	// Standby is set if another process may write while this one's cache fills.
	Standby bool
	// Sharded engines handle only what their Shares are given.
	Sharded bool
	// NamespaceSelector is a valid label selector, or empty.
	NamespaceSelector string
	// Leads, unless nil, reports whether this process may start a call at this very moment.
	Leads func() bool
	// Takeover is nil unless Kopf's state is to be read.
	Takeover *kopf.Settings
	// Now is the clock of timers and retries.
	Now func() time.Time
	// Around wraps every call of a handler, the first outermost.
	Around []Middleware
	// Actor, if set, wraps each change to a thing outside the cluster.
	Actor Actor
}

// CallInfo describes a call to a Middleware.
type CallInfo = call.Info

// Middleware must call next once and return its error.
type Middleware = call.Middleware

// Actor must call change at most once.
type Actor = call.Actor

// Engine runs one operator's handlers against one cluster, once.
type Engine struct {
	Options
	cluster  *kube.Cluster
	kinds    []*kind
	families *children.Families
	follows  *related.Set
	turns    *turns.Keeper[item]
	graph    *requires.Graph
	census   *requires.Census
	monitors map[*registry.Dependency]*dependency.Monitor[item]
	triggers triggers
	shares   *Shares
	// selection is nil without a NamespaceSelector.
	selection *selection

	recorder record.EventRecorder
	// unwatched holds the resource of each kind that is only read.
	unwatched sync.Map

	// queue is nil until the engine works.
	queue atomic.Pointer[priorityqueue.PriorityQueue[item]]
	// indexed is set once every index is complete.
	indexed atomic.Bool
	// backlogRequests bounds the requests made for the first listing's objects and for retries.
	backlogRequests chan struct{}

	// running ends when no new call may start, calls when those under way must
	// end, and writes when their outcomes may no longer be stored.
	running, calls, writes context.Context
	// ordered ends a moment before running does.
	ordered  context.Context
	underWay underWay
}

// New prepares an Engine for a registry that has been validated.
func New(options Options) (*Engine, error) {
	cluster, err := kube.Connect(options.Config, options.HTTPClient, string(options.Name))
	if err != nil {
		return nil, err
	}
	e := &Engine{Options: options, cluster: cluster, backlogRequests: make(chan struct{}, backlogConcurrency)}
	if e.Sharded {
		e.shares = &Shares{engine: e, metrics: metrics.SharesOf(string(e.Name))}
	}
	if e.NamespaceSelector != "" {
		e.selection = newSelection(e)
	}
	e.turns = turns.New(func(it item) { e.enqueue(it, cache.Changed) })
	for _, registered := range options.Registry.Watched() {
		e.kinds = append(e.kinds, newKind(e, registered))
	}
	e.families = children.New(children.Options{
		Operator: e.Name, Kinds: e.Registry.Kinds, Cluster: e.cluster, Client: e.Client,
		Scope: e.Scope, Log: e.Log, Now: e.Now, Poke: e.poke, WakeAll: e.wakeAll, Shares: e.holding(),
	})
	e.follows = related.New(related.Options{Operator: e.Name, Cluster: e.cluster, Scope: e.Scope, Log: e.Log, Poke: e.poke})
	e.addPrerequisites()
	return e, nil
}

// Watch fills the caches and keeps them current until ctx ends.
func (e *Engine) Watch(ctx context.Context) {
	var watching sync.WaitGroup
	if s := e.selection; s != nil { // first, so that indexes begin complete
		watching.Go(func() { s.watcher.Run(ctx) })
		select {
		case <-s.listed:
		case <-ctx.Done():
		}
	}
	for _, k := range e.kinds {
		for _, index := range k.Indexes { // an earlier run may have filled it
			index.Reset()
		}
		for _, w := range k.watchers() {
			watching.Go(func() { w.Run(ctx) })
		}
	}
	watching.Go(func() { e.families.Run(ctx) })
	watching.Go(func() { e.follows.Run(ctx) })
	watching.Go(func() { e.sendTriggers(ctx) })
	watching.Wait()
}

// Problem says why the operator is not ready, or is nil.
func (e *Engine) Problem() error { return e.problemWith(e.families.Problem()) }

// Hindrance is Problem, less the owned and watched kinds that the cluster lacks. Those
// hold back only the objects that need them.
func (e *Engine) Hindrance() error { return e.problemWith(e.families.ProblemOfServed()) }

func (e *Engine) problemWith(ofFamilies error) error {
	problems := []error{ofFamilies, e.follows.Problem()}
	if e.selection != nil {
		problems = append(problems, e.selection.watcher.Problem())
	}

	for _, k := range e.kinds {
		problems = append(problems, k.problem())
	}
	return errors.Join(problems...)
}

// Read fetches one object's JSON from the API server.
func (e *Engine) Read(ctx context.Context, gvk schema.GroupVersionKind, key types.NamespacedName) (string, error) {
	var resource *kube.Resource
	if k := e.kind(gvk); k != nil {
		resource = k.watcher.Resource()
	} else if known, ok := e.unwatched.Load(gvk); ok {
		resource = known.(*kube.Resource)
	}
	if resource == nil {
		var err error
		if resource, err = e.cluster.Discover(ctx, gvk); err != nil {
			return "", err
		}
		e.unwatched.Store(gvk, resource)
	}
	if resource.Namespaced && key.Namespace == "" {
		return "", errors.New("the kind is namespaced: name a namespace")
	}
	return resource.Get(ctx, key)
}

func (e *Engine) kind(gvk schema.GroupVersionKind) *kind {
	for _, k := range e.kinds {
		if k.GVK == gvk {
			return k
		}
	}
	return nil
}

// Settled reports whether the engine has dealt with a version of an object: no
// call is under way or due, and only timers and failures that rest lie ahead.
func (e *Engine) Settled(gvk schema.GroupVersionKind, key types.NamespacedName, version string) bool {
	k := e.kind(gvk)
	return k != nil && k.cache.Settled(key, version, false)
}

// Patient is Settled, but also holds while handlers wait for something outside the operator.
func (e *Engine) Patient(gvk schema.GroupVersionKind, key types.NamespacedName, version string) bool {
	k := e.kind(gvk)
	return k != nil && k.cache.Settled(key, version, true)
}

// WakeAll plans every object again, as is needed after Now has jumped.
func (e *Engine) WakeAll() {
	for _, monitor := range e.monitors {
		if monitor.State() == plan.Unavailable {
			monitor.Ask()
		}
	}
	e.wakeAll()
}

func (e *Engine) wakeAll() {
	for _, k := range e.kinds {
		k.cache.WakeAll()
	}
}

// poke makes a sync handler due for one object, even if it is running now.
func (e *Engine) poke(registered *registry.Kind, key types.NamespacedName, h *registry.Handler) {
	e.kind(registered.GVK).cache.TellName(key, plan.Poked{Handler: h})
}

// checkIndexes lets the handlers start once the last indexed kind is listed. A kind
// that is not served has no objects, so its indexes are complete.
func (e *Engine) checkIndexes() {
	incomplete := func(k *kind) bool { return len(k.Indexes) > 0 && !k.watcher.Synced() && !k.watcher.IsUnserved() }
	if e.hasIndexes() && !slices.ContainsFunc(e.kinds, incomplete) && !e.indexed.Swap(true) {
		e.wakeAll()
	}
}

// Indexed reports whether every index is complete.
func (e *Engine) Indexed() bool { return e.indexed.Load() || !e.hasIndexes() }

func (e *Engine) hasIndexes() bool {
	return slices.ContainsFunc(e.kinds, func(k *kind) bool { return len(k.Indexes) > 0 })
}
