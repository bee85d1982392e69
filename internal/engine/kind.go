package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/metrics"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/write"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// kind joins the stages for one registered kind.
type kind struct {
	*plan.Kind
	registered *registry.Kind
	engine     *Engine
	log        logr.Logger
	metrics    metrics.Kind

	watcher *watcher.Watcher
	// strays watches the objects that have our finalizer, if there is a selector.
	strays  *watcher.Watcher
	cache   *cache.Cache[state]
	setting call.Setting
	writer  *write.Writer
	outage  outage

	// barrier is a resource version from after this process became the leader.
	barrierMu sync.Mutex
	barrier   string
	// problems holds the error of each *state that cannot be handled.
	problems sync.Map
	// warned holds the warnings that are given only once.
	warned sync.Map
}

func newKind(e *Engine, registered *registry.Kind) *kind {
	gvk := registered.GVK
	k := &kind{
		Kind: plan.KindOf(e.Name, registered), registered: registered, engine: e,
		log: e.Log.WithValues("kind", gvk.Kind), metrics: metrics.For(string(e.Name), gvk.GroupKind().String()),
	}
	k.Takeover = e.Takeover
	k.setting = call.Setting{Kind: k.Kind.Kind, Log: k.log, Client: e.Client, Around: e.Around, Actor: e.Actor, Now: e.Now}
	k.writer = &write.Writer{Kind: k.Kind.Kind, Cluster: e.cluster, Writes: k.metrics.Writes}
	var see func(*object.Object, bool)
	if k.Required || len(registered.Requirements()) > 0 {
		see = func(o *object.Object, gone bool) { e.graph.See(registered, o, gone) }
	}
	k.cache = cache.New[state](cache.Options{
		Handles: func(o *object.Object) bool { return k.watcher.Covers(o.Namespace, o.UID) }, Serves: e.serves,
		IsClosed: func(uid types.UID) bool { return e.isStopping() || e.handover(uid) != plan.Staying },
		See:      see, Kind: k.Kind, Log: k.log, Objects: k.metrics.Objects, Rewound: k.rewound,
		Enqueue: func(key types.NamespacedName, priority cache.Priority) { e.enqueue(item{k, key}, priority) },
	})
	options := watcher.Options{Cluster: e.cluster, Parser: object.Parser{Operator: e.Name, Kind: gvk}, Shrink: k.cache.Shrink, Scope: ScopeOf(registered, e.Scope), Log: k.log}
	if e.Sharded && len(k.Handlers) > 0 {
		if options.Shares = e.holding(); !isCachedWhole(registered) {
			options.Owner = func(o *object.Object) types.UID { return o.UID }
		}
	}
	if k.Selector != nil {
		options.Selector, options.Sink = e.Name.Held(), k.cache.Strays()
		k.strays, options.Selector = watcher.New(options), k.Selector.String()
	}
	options.Sink, options.Listed, options.Progressed, options.LeftOut = k, k.listed, k.progressed, k.notice
	k.watcher = watcher.New(options)
	return k
}

// ScopeOf is the part of an operator's scope in which a kind is watched.
func ScopeOf(kind *registry.Kind, served watcher.Scope) watcher.Scope {
	names := slices.DeleteFunc(slices.Clone(kind.Namespaces), func(name string) bool { return !served.Contains(name) })
	narrow, err := watcher.ParseScope(names)
	if err != nil || len(names) == 0 || slices.Contains(kind.Namespaces, "*") || !kind.Adapted || len(kind.Handlers) > 0 {
		return served
	}
	return narrow
}

// Event is part of watcher.Sink.
func (k *kind) Event(ctx context.Context, eventType watch.EventType, o *object.Object) {
	k.notice(eventType, o)
	k.cache.Event(ctx, eventType, o)
}

// notice sees other replicas' objects too: the sign of an orphaning deletion lasts only
// moments, and the object may be this replica's before it is cleaned up.
func (k *kind) notice(eventType watch.EventType, o *object.Object) {
	if eventType != watch.Deleted {
		k.engine.families.Notice(k.registered, o)
	} else if !k.watcher.Covers(o.Namespace, o.UID) {
		k.engine.families.ForgetCascade(k.registered, o)
	}
}

// Replace is part of watcher.Sink.
func (k *kind) Replace(ctx context.Context, listing watcher.Listing) {
	k.writer.ForgetLayout()
	k.cache.Replace(ctx, listing)
}

func (k *kind) listed() {
	k.cache.Listed()
	k.engine.checkIndexes()
}

// progressed wakes the objects that may have been waiting for the kind to be listed.
func (k *kind) progressed() {
	if k.engine.Sharded {
		k.cache.Admit()
	}

	if k.engine.checkIndexes(); k.Required || k.HasResources() {
		k.engine.wakeAll()
	}
}

func (k *kind) rewound() {
	k.log.Info("The API server's history has gone back, as after a restore; taking the objects as they are now")
	k.barrierMu.Lock()
	k.barrier = ""
	k.barrierMu.Unlock()
	if k.strays != nil {
		k.strays.Relist()
	}
}

func (k *kind) watchers() []*watcher.Watcher {
	if k.strays == nil {
		return []*watcher.Watcher{k.watcher}
	}
	return []*watcher.Watcher{k.watcher, k.strays}
}

// resource returns nil while the kind is not served.
func (k *kind) resource() *kube.Resource {
	if resource := k.watcher.Resource(); resource != nil || k.strays == nil {
		return resource
	}
	return k.strays.Resource()
}

func (v *visit) world() plan.World {
	k, e := v.kind, v.kind.engine
	return plan.World{
		Now: e.Now(), Stopping: e.isStopping(), Handover: e.handover(v.UID), Standby: e.Standby, OutOfScope: !e.serves(v.Key.Namespace),
		Served: v.resource != nil, Watching: !k.watcher.IsCutOff(), Layout: k.writer.Layout(), Outage: k.lastOutage(), Others: others{k},
	}
}

// forget drops what is kept elsewhere for an object that is no longer handled.
func (k *kind) forget(key types.NamespacedName) {
	k.engine.families.Forget(k.registered, key)
	k.engine.follows.Forget(k.registered, key)
}

func (k *kind) problem() error {
	var problems []error
	for _, w := range k.watchers() {
		problems = append(problems, w.Problem())
	}
	for _, problem := range k.problems.Range {
		if err := problem.(error); kube.LacksPermission(err) {
			return errors.Join(append(problems, err)...)
		}
	}
	return errors.Join(problems...)
}

// mayLag reports whether the cache may still lack the last leader's writes.
func (k *kind) mayLag(ctx context.Context, resource *kube.Resource, namespace string) bool {
	k.barrierMu.Lock()
	defer k.barrierMu.Unlock()
	if k.barrier == "" {
		var err error
		if k.barrier, err = resource.Version(ctx, namespace); err != nil {
			return true
		}
	}
	return !k.watcher.Reached(namespace, k.barrier)
}
