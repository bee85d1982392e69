package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/facts"
	"github.com/gopf-dev/gopf/internal/engine/metrics"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// kind is the cache and machinery of one registered kind.
type kind struct {
	*registry.Kind
	engine  *Engine
	log     logr.Logger
	parser  object.Parser
	packer  object.Packer
	metrics metrics.Kind
	writer  *writer.Writer
	watcher *watcher.Watcher
	// strays watches the objects that have our finalizer, if there is a selector.
	strays *watcher.Watcher

	secretPaths []fieldpath.Path
	hasEvents   bool
	readsStatus bool

	// barrier is a resource version from after this process became the leader.
	barrierMu sync.Mutex
	barrier   string

	mu    sync.Mutex
	lives map[types.NamespacedName]*life
	// active is set once handlers may be called.
	active   bool
	running  map[*call]struct{}
	problems map[*life]error
	// unpacked names the objects that are next for the packer.
	unpacked []types.NamespacedName
}

func newKind(e *Engine, registered *registry.Kind) *kind {
	gvk := registered.GVK
	k := &kind{
		Kind: registered, engine: e, log: e.Log.WithValues("kind", gvk.Kind),
		parser: object.Parser{Operator: e.Name, Kind: gvk}, metrics: metrics.For(string(e.Name), gvk.GroupKind().String()),
		secretPaths: redact.Paths(gvk, registered.Sensitive), hasEvents: registered.Has(registry.Event), readsStatus: facts.ReadStatus(registered),
		lives: map[types.NamespacedName]*life{}, running: map[*call]struct{}{}, problems: map[*life]error{},
	}
	for _, index := range k.Indexes {
		index.Reset()
	}
	options := watcher.Options{Cluster: e.cluster, Parser: k.parser, Shrink: k.shrinkListed, Scope: e.Scope, Log: k.log, Sink: k, Listed: k.listed}
	if k.Selector != nil {
		strays := options
		strays.Selector, strays.Sink, strays.Listed = e.Name.Held(), straySink{k}, nil
		k.strays, options.Selector = watcher.New(strays), k.Selector.String()
	}
	k.watcher = watcher.New(options)
	k.writer = &writer.Writer{
		Kind: registered, Parser: k.parser, Watched: registered.WatchedPaths(), Secret: len(k.secretPaths) > 0,
		Resource: k.resource, Cluster: e.cluster, Now: e.Now, Warn: k.warn, Writes: k.metrics.Writes,
	}
	return k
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

func (k *kind) problem() error {
	var problems []error
	for _, w := range k.watchers() {
		problems = append(problems, w.Problem())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, problem := range k.problems {
		if kube.LacksPermission(problem) {
			return errors.Join(append(problems, problem)...)
		}
	}
	return errors.Join(problems...)
}

// checkIndexes lets the handlers start once the last indexed kind is listed.
func (e *Engine) checkIndexes() {
	incomplete := func(k *kind) bool { return len(k.Indexes) > 0 && !k.watcher.Synced() }
	if !slices.ContainsFunc(e.kinds, incomplete) && !e.indexed.Swap(true) && e.hasIndexes() {
		e.WakeAll()
	}
}

// Indexed reports whether every index is complete.
func (e *Engine) Indexed() bool { return e.indexed.Load() || !e.hasIndexes() }

func (e *Engine) hasIndexes() bool {
	return slices.ContainsFunc(e.kinds, func(k *kind) bool { return len(k.Indexes) > 0 })
}

// mayLag reports whether the cache may still lack the last leader's writes.
func (k *kind) mayLag(ctx context.Context, namespace string) (bool, error) {
	if !k.engine.Standby {
		return false, nil
	}
	k.barrierMu.Lock()
	defer k.barrierMu.Unlock()
	if k.barrier == "" {
		resource := k.resource()
		if resource == nil {
			return false, &kube.NotServedError{Kind: k.GVK}
		}
		page, err := resource.List(ctx, namespace, metav1.ListOptions{Limit: 1})
		if err != nil {
			return false, err
		}
		k.barrier = strings.Clone(gjson.Get(page, "metadata.resourceVersion").Str)
	}
	return !k.watcher.Reached(namespace, k.barrier), nil
}
