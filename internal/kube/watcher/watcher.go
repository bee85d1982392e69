// Package watcher keeps a sink in step with the objects of one kind. It runs
// client-go's reflector on compact objects, waits for kinds and permissions that
// are missing, and knows whether it is really hearing from the server.
package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/object"
)

// Sink receives objects. Calls for one namespace come one at a time, in order.
type Sink interface {
	// Replace delivers a full listing, at the start and after a gap.
	Replace(ctx context.Context, listing Listing)
	// Event delivers an Added, Modified or Deleted event. With a selector, Deleted
	// may mean that the object only stopped matching.
	Event(ctx context.Context, eventType watch.EventType, o *object.Object)
}

// Listing is every object of one namespace, or of the whole scope.
type Listing struct {
	// Namespace is empty for the whole scope.
	Namespace string
	Objects   []*object.Object
	// Began is a time such that the listing reflects every write finished before it.
	Began time.Time
	// First is set if there has been no listing of the namespace before.
	First bool
	// Rewound is set if the server's history has gone back since, as after a restore.
	Rewound bool
}

// Covers reports whether the listing would hold the objects of a namespace.
func (l Listing) Covers(namespace string) bool { return l.Namespace == "" || l.Namespace == namespace }

// Options say what to watch.
type Options struct {
	Cluster *kube.Cluster
	Parser  object.Parser
	// Shrink, if set, gives the form in which to hold an object of a long listing.
	Shrink func(*object.Object) *object.Object
	Scope  Scope
	// Selector is a label selector, or empty.
	Selector string
	Sink     Sink
	Log      logr.Logger
	// Shares is nil unless the objects are shared out. Call Relist when it has changed.
	Shares *shard.Holding
	// Owner, if set, gives the UID whose share an object is in, and only those of the Shares are delivered.
	Owner func(*object.Object) types.UID
	// LeftOut, if set, is told of each event that is not delivered for that reason.
	LeftOut func(watch.EventType, *object.Object)
	// Listed, if set, is called after each listing that leaves the watcher Synced.
	Listed func()
	// Progressed, if set, is called after a namespace's first listing or first failure,
	// and when the kind is first found not to be served, if that leaves the watcher Tried.
	// With Shares, it is called after every listing and failure.
	Progressed func()
	// Withdrawn, if set, is called with the Namespace of a listing that no longer holds,
	// since the cluster has stopped serving the kind.
	Withdrawn func(namespace string)
}

// Watcher watches one kind.
type Watcher struct {
	options  Options
	resource atomic.Pointer[kube.Resource]
	unserved atomic.Bool
	feeds    []*feed
	// wasUnserved is set once the cluster has said that it does not serve the kind.
	wasUnserved atomic.Bool
}

// New makes a Watcher, with one watch for each fixed namespace.
func New(options Options) *Watcher {
	w := &Watcher{options: options}
	namespaces, fixed := options.Scope.Names()
	if !fixed {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		f := &feed{watcher: w, scopeName: namespace, precautions: rate.NewLimiter(rate.Every(precautionInterval), precautionBurst)}
		f.problem.Store(new(fmt.Errorf("%s has not been listed yet", options.Parser.Kind.Kind)))
		w.feeds = append(w.feeds, f)
	}
	return w
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range w.feeds {
		running.Go(func() { f.run(ctx) })
	}
	running.Wait()
}

// Resource is the kind as last discovered, or nil while it is not served.
func (w *Watcher) Resource() *kube.Resource { return w.resource.Load() }

// Synced reports whether every namespace has been listed once.
func (w *Watcher) Synced() bool {
	for _, f := range w.feeds {
		if !f.synced.Load() {
			return false
		}
	}
	return true
}

// HasListed reports whether the watch that has a namespace's objects has listed them once.
func (w *Watcher) HasListed(namespace string) bool {
	if resource := w.Resource(); resource != nil && !resource.Namespaced {
		return w.feeds[0].synced.Load()
	}
	return !slices.ContainsFunc(w.feeds, func(f *feed) bool { return !f.synced.Load() && (f.scopeName == "" || f.scopeName == namespace) })
}

// Tried reports whether every namespace has been listed once, or has failed to be.
func (w *Watcher) Tried() bool {
	for _, f := range w.feeds {
		if !f.tried.Load() {
			return false
		}
	}
	return true
}

// IsUnserved reports whether the server has said that it has no such kind.
func (w *Watcher) IsUnserved() bool { return w.unserved.Load() }

// IsCutOff reports whether a watch that was working has failed or is starting over.
func (w *Watcher) IsCutOff() bool {
	return slices.ContainsFunc(w.feeds, func(f *feed) bool {
		s := f.stream.Load()
		return f.synced.Load() && (f.reported.Load() || s != nil && (!s.listed.Load() || s.ctx.Err() != nil))
	})
}

// Relist starts the watches over, with a new listing.
func (w *Watcher) Relist() {
	for _, f := range w.feeds {
		if s := f.stream.Load(); s != nil && s.listed.Load() {
			s.end()
		}
	}
}

// Problem says why the sink may be out of date, or is nil.
func (w *Watcher) Problem() error {
	var problems []error
	for _, f := range w.feeds {
		problems = append(problems, *f.problem.Load())
	}
	return errors.Join(problems...)
}

// WasUnserved reports whether the cluster has ever said that it does not serve the kind.
func (w *Watcher) WasUnserved() bool { return w.wasUnserved.Load() }

// ProblemIn is Problem for the objects of one namespace.
func (w *Watcher) ProblemIn(namespace string) error {
	if f := w.feedOf(namespace); f != nil {
		return *f.problem.Load()
	}
	return nil
}

// Reached reports whether a namespace's events have arrived up to a resource version.
func (w *Watcher) Reached(namespace, version string) bool {
	f := w.feedOf(namespace)
	if f == nil {
		return false
	}
	reflector := f.reflector.Load()
	return reflector != nil && !object.Precedes(reflector.LastSyncResourceVersion(), version) && reflector.LastSyncResourceVersion() != ""
}

func (w *Watcher) feedOf(namespace string) *feed {
	for _, f := range w.feeds {
		if f.scopeName == namespace || f.scopeName == "" || namespace == "" {
			return f
		}
	}
	return nil
}

// feed is the watch of one namespace, or of all.
type feed struct {
	watcher   *Watcher
	scopeName string
	synced    atomic.Bool
	tried     atomic.Bool
	problem   atomic.Pointer[error]
	reported  atomic.Bool
	reflector atomic.Pointer[cache.Reflector]
	// delivered is the Namespace of the listing that the sink has, or nil.
	delivered atomic.Pointer[string]
	stream    atomic.Pointer[stream]
	// epoch is that of the Shares when the listing that the sink has began.
	epoch atomic.Uint64
	// pagesOnly is set once the server has been seen to ignore the request for a streamed listing.
	pagesOnly atomic.Bool

	// reached is the last resource version that an earlier stream came to.
	reached string
	pager   kube.Pager
	// precautions rations the listings that only rule a restore out.
	precautions *rate.Limiter
}

// Short, so that work starts soon after a CRD or permission appears.
func reconnectBackoff() *wait.Backoff {
	return &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 4 * time.Second}
}

func (f *feed) run(ctx context.Context) {
	delay := reconnectBackoff()
	for ctx.Err() == nil {
		began := time.Now()
		switch err := f.listAndWatch(ctx); {
		case errors.Is(err, errOtherHistory): // at once, since the events until the listing are merged
			continue
		case err != nil:
			f.fail(ctx, err)
		case f.stream.Load() != nil && f.stream.Load().isOutdated():
			continue
		}
		if time.Since(began) > 30*time.Second {
			delay = reconnectBackoff()
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay.Step()):
		}
	}
}

func (f *feed) listAndWatch(ctx context.Context) error {
	options := f.watcher.options
	resource, err := options.Cluster.Discover(ctx, options.Parser.Kind)
	if _, notServed := errors.AsType[*kube.NotServedError](err); notServed || err == nil {
		if f.watcher.resource.Store(resource); notServed {
			f.withdraw()
		}
		if !f.watcher.unserved.Swap(notServed) && notServed && f.tried.Load() {
			f.progress()
		}
	}
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := &stream{ctx: ctx, end: end, feed: f, resource: resource, began: time.Now(), epoch: options.Shares.Epoch()}
	if resource.Namespaced {
		s.namespace = f.scopeName
	} else if f != f.watcher.feeds[0] {
		f.listed() // the first feed serves a cluster-scoped kind alone
		f.recover()
		<-ctx.Done()
		return nil
	}
	// A new reflector starts from a consistent read; an old one could go back in time.
	reflector := cache.NewReflectorWithOptions(s, &item{}, s, cache.ReflectorOptions{
		Name: options.Parser.Kind.Kind, Backoff: reconnectBackoff(), Clock: abortableClock{ctx: ctx},
	})
	f.reflector.Store(reflector)
	f.stream.Store(s)
	err = reflector.ListAndWatchWithContext(logr.NewContext(ctx, options.Log.V(2)))
	if f.reached = cmp.Or(reflector.LastSyncResourceVersion(), f.reached); ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *feed) progress() {
	f.tried.Store(true)
	if w := f.watcher; w.options.Progressed != nil && w.Tried() {
		w.options.Progressed()
	}
}

func (f *feed) withdraw() {
	f.watcher.wasUnserved.Store(true)
	if namespace, withdrawn := f.delivered.Swap(nil), f.watcher.options.Withdrawn; namespace != nil && withdrawn != nil {
		withdrawn(*namespace)
	}
}

func (f *feed) listed() {
	if !f.synced.Swap(true) || f.watcher.options.Shares != nil {
		f.progress()
	}
	if w := f.watcher; w.options.Listed != nil && w.Synced() {
		w.options.Listed()
	}
}

// fail records a problem, and logs it unless it is the one already logged.
func (f *feed) fail(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	// The reflector's own wrapping only names our internal types.
	if cause, ok := errors.AsType[*watchError](err); ok {
		err = cause
	} else {
		err = &watchError{f.watcher.options.Parser.Kind.Kind, err}
	}
	previous := *f.problem.Swap(&err)
	if !f.reported.Swap(true) || previous == nil || !sameProblem(previous, err) {
		f.watcher.options.Log.Error(err, "Cannot watch; trying again")
	}
	if !f.tried.Load() || previous == nil && f.watcher.options.Shares != nil {
		f.progress()
	}
}

func (f *feed) recover() {
	f.problem.Store(new(error))
	if f.reported.Swap(false) {
		f.watcher.options.Log.Info("Watching again")
	}
}
