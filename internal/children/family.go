// Package children looks after an object's children and related objects.
//
// Stores cache them, and poke the sync handlers that have an interest in a change.
// A Call gives one handler its view of the stores, and then makes the cluster match
// what it declared. A view may lag, so each write names the version that it expects.
//
// There are two locks, Families.mu and Call.mu, and neither is taken while the other is
// held. Options.Poke and Options.Now are called under Families.mu, so it comes before any
// lock that they take: hold none of those while calling this package. No request to the
// server, and none of the user's code, runs under either lock.
package children

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

// ErrNoFinalizer says that a daemon cannot make a child that needs the finalizer.
var ErrNoFinalizer = errors.New("a daemon cannot make a child that needs the finalizer: make it in a create or sync handler")

// Options connect Families to the engine.
type Options struct {
	Operator names.Operator
	// Kinds are all that are registered, since any may have Sensitive paths.
	Kinds   []*registry.Kind
	Cluster *kube.Cluster
	Client  client.Client
	Scope   watcher.Scope
	Log     logr.Logger
	Now     func() time.Time
	// Shares is nil unless the parents are shared out.
	Shares *shard.Holding
	// Unpaced has a call go on as if every child were ready at once, so that a plan shows a whole rollout.
	Unpaced bool
	// Poke makes a sync handler due for one parent. It does not block.
	Poke func(kind *registry.Kind, parent types.NamespacedName, h *registry.Handler)
	// WakeAll plans every object again.
	WakeAll func()
}

// Families serves all the parents of one operator.
type Families struct {
	options Options
	marks   marks
	// resources holds the *kube.Resource of each kind that has been written.
	resources sync.Map
	// schemas holds the knownSchema of each custom kind whose typed children have had zeros.
	schemas  sync.Map
	stores   []*store
	children map[*registry.Child]*store
	related  map[*registry.Related]*store
	// demanded holds the *store of each kind that has been read on demand.
	demanded sync.Map
	// toRun hands those stores to Run.
	toRun chan *store

	// mu guards the fields below, and the contents of stores and followers.
	mu        sync.Mutex
	followers map[ref][]*follower
	// cascades holds the parents whose deletion was seen to be other than in the background.
	cascades map[ref]cascade
}

// New makes Families.
func New(options Options) *Families {
	f := &Families{
		options: options, marks: marksOf(options.Operator), toRun: make(chan *store),
		children: map[*registry.Child]*store{}, related: map[*registry.Related]*store{},
		followers: map[ref][]*follower{}, cascades: map[ref]cascade{},
	}
	for _, kind := range options.Kinds {
		for _, h := range kind.Handlers {
			if h.Cause == registry.Sync {
				f.addStores(h)
			}
		}
	}
	return f
}

func (f *Families) addStores(h *registry.Handler) {
	for _, child := range h.Children {
		from := source{child.GVK, child.AnyNamespace, f.marks.parent, f.options.Shares != nil}
		if child.AdoptMatching != nil || child.Inherit != nil { // what it may adopt has no label yet
			from.selector, from.sharedOut = "", false
		}
		f.children[child] = f.storeOf(from)
	}
	for _, related := range h.Related {
		f.related[related] = f.storeOf(source{related.GVK, related.AnyNamespace, related.Selector, false})
	}
}

// Run watches children and related objects until ctx ends.
func (f *Families) Run(ctx context.Context) {
	var watching sync.WaitGroup
	for _, s := range f.stores {
		watching.Go(func() { s.watcher.Run(ctx) })
	}
	for {
		select {
		case s := <-f.toRun:
			watching.Go(func() { s.watcher.Run(ctx) })
		case <-ctx.Done():
			watching.Wait()
			return
		}
	}
}

// Problem says why a watch is not working, or is nil.
func (f *Families) Problem() error { return problemOf(f.stores) }

// ProblemOfServed is Problem, less the kinds that the cluster lacks.
func (f *Families) ProblemOfServed() error {
	return problemOf(slices.DeleteFunc(slices.Clone(f.stores), func(s *store) bool { return s.watcher.IsUnserved() }))
}

func problemOf(stores []*store) error {
	var problems []error
	for _, s := range stores {
		problems = append(problems, s.watcher.Problem())
	}
	return errors.Join(problems...)
}

// Ready reports whether the caches that a sync handler reads have been filled for a
// parent. That of a kind which the cluster lacks holds nobody back.
// When that becomes so, Families calls WakeAll.
func (f *Families) Ready(h *registry.Handler, parent *object.Object) bool {
	lacks := func(s *store) bool {
		return !s.isReady(parent.Namespace) || !s.watcher.CoversAll(parent.Namespace, parent.UID)
	}
	return !slices.ContainsFunc(h.Children, func(c *registry.Child) bool { return lacks(f.children[c]) }) &&
		!slices.ContainsFunc(h.Related, func(r *registry.Related) bool { return lacks(f.related[r]) })
}

// Reshare has the children listed anew, after the Shares have changed.
func (f *Families) Reshare() {
	for _, s := range f.stores {
		if s.sharedOut {
			s.watcher.Relist()
		}
	}
}

// Forget drops what is known of a parent that is gone.
func (f *Families) Forget(kind *registry.Kind, key types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := ref{kind.GVK.GroupKind(), key}
	for _, follower := range f.followers[parent] {
		follower.unsubscribe()
	}
	delete(f.followers, parent)
	delete(f.cascades, parent)
}
