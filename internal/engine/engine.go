// Package engine runs handlers. Data flows one way: watch, cache, queue, plan,
// call, write. A pass takes one object from the queue through the last three.
package engine

import (
	"context"
	"errors"
	"net/http"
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
	"github.com/gopf-dev/gopf/internal/engine/kopf"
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
	// Takeover is nil unless Kopf's state is to be read.
	Takeover *kopf.Settings
	// Now is the clock of timers and retries.
	Now func() time.Time
	// Around wraps every call of a handler, the first outermost.
	Around []Middleware
}

// CallInfo describes a call to a Middleware.
type CallInfo struct {
	Kind    schema.GroupVersionKind
	Key     types.NamespacedName
	UID     types.UID
	Handler *registry.Handler
	Attempt int
	// Message gives an error's text without the object's secret values.
	Message func(error) string
}

// Middleware must call next once and return its error.
type Middleware func(ctx context.Context, info CallInfo, next func(context.Context) error) error

// Engine runs one operator's handlers against one cluster, once.
type Engine struct {
	Options
	cluster  *kube.Cluster
	kinds    []*kind
	families *children.Families
	follows  *related.Set
	turns    *turns.Keeper[item]
	recorder record.EventRecorder
	// unwatched holds the resource of each kind that is only read.
	unwatched sync.Map

	// queue is nil until the engine works.
	queue atomic.Pointer[priorityqueue.PriorityQueue[item]]
	// indexed is set once every index is complete.
	indexed atomic.Bool
	// backlogWrites bounds the requests made for the first listing's objects and for retries.
	backlogWrites chan struct{}

	// running ends when no new call may start, calls when those under way must
	// end, and writes when their outcomes may no longer be stored.
	running, calls, writes context.Context
	daemons                sync.WaitGroup
}

// New prepares an Engine for a registry that has been validated.
func New(options Options) (*Engine, error) {
	cluster, err := kube.Connect(options.Config, options.HTTPClient, string(options.Name))
	if err != nil {
		return nil, err
	}
	e := &Engine{Options: options, cluster: cluster, backlogWrites: make(chan struct{}, backlogConcurrency)}
	e.turns = turns.New(func(it item) { e.enqueue(it, priorityChange) })
	for _, registered := range options.Registry.Watched() {
		e.kinds = append(e.kinds, newKind(e, registered))
	}
	e.families, e.follows = e.newFamilies(), e.newFollows()
	return e, nil
}

// Watch fills the caches and keeps them current until ctx ends.
func (e *Engine) Watch(ctx context.Context) {
	var watching sync.WaitGroup
	for _, k := range e.kinds {
		for _, w := range k.watchers() {
			watching.Go(func() { w.Run(ctx) })
		}
	}
	watching.Go(func() { e.families.Run(ctx) })
	watching.Go(func() { e.follows.Run(ctx) })
	watching.Wait()
}

// Problem says why the operator is not ready, or is nil.
func (e *Engine) Problem() error {
	problems := []error{e.families.Problem()}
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
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	l := k.lives[key]
	if version == "" { // the object is gone
		return l == nil
	}
	return l != nil && l.settled && l.object.ResourceVersion == version && (!k.hasEvents || l.rare().announced == version || !l.selected)
}

// WakeAll plans every object again, as is needed after Now has jumped.
func (e *Engine) WakeAll() {
	for _, k := range e.kinds {
		k.wakeAll()
	}
}
