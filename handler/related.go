package handler

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/registry"
)

// WatchOption adjusts which objects of a kind named by [Watches] are cached.
type WatchOption struct{ apply func(*registry.Related) error }

// Watches names a kind that a sync handler reads with [Related]. The kind is cached,
// and is in the generated RBAC. On a handler, it replaces what [For] said of the same kind.
func Watches(apiVersion, kind string, opts ...WatchOption) Option {
	return handlerOption("Watches", registry.Sync, func(h *registry.Handler) error {
		gvk, err := parseKind(apiVersion, kind)
		if err != nil {
			return err
		}
		related := &registry.Related{GVK: gvk}
		for _, opt := range opts {
			if opt.apply == nil {
				return errors.New("a WatchOption is empty: make options with this package's functions")
			}
			if err := opt.apply(related); err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
		}
		h.Relate(related)
		return nil
	})
}

// WatchesOnDemand lets a sync handler read kinds with [Related] that are only known
// at run time. Such a kind is cached from its first read on, in the served
// namespaces, and is not in the generated RBAC.
func WatchesOnDemand() Option {
	return syncFlag("WatchesOnDemand", func(h *registry.Handler) { h.WatchesOnDemand = true })
}

// FromAnyNamespace also caches the objects outside the namespaces that the operator
// serves. The operator then needs to read the kind in the whole cluster.
func FromAnyNamespace() WatchOption {
	return WatchOption{func(related *registry.Related) error {
		related.AnyNamespace = true
		return nil
	}}
}

// OnlyLabeled caches only the objects that match a selector in kubectl's syntax.
// The others read as absent. Selectors add up.
func OnlyLabeled(selector string) WatchOption {
	return WatchOption{func(related *registry.Related) error {
		parsed, err := parseSelector(selector)
		if err != nil || parsed.Empty() {
			return err
		}
		if related.Selector != "" {
			related.Selector += ","
		}
		related.Selector += parsed.String()
		return nil
	}}
}

// Reader reads one kind from the cache. Each read subscribes: until its next call,
// the handler is called again when something that it asked for changes, appears or goes.
// While the cluster lacks the kind, a read returns a [Wait] that its arrival ends.
type Reader[R any] struct {
	family registry.Family
	kind   schema.GroupVersionKind
}

// Related returns a sync handler's Reader for a kind named with [Watches]. R is any
// type that [For] would take.
func Related[R, T any](r *Request[T], apiVersion, kind string) Reader[R] {
	return Reader[R]{r.session().Family(), schema.FromAPIVersionAndKind(apiVersion, kind)}
}

// Get returns a copy of one object. If there is none, the error passes
// apierrors.IsNotFound. The namespace is ignored for a cluster-scoped kind.
func (r Reader[R]) Get(namespace, name string) (*R, error) {
	text, err := r.family.Get(r.kind, types.NamespacedName{Namespace: namespace, Name: name})
	if err != nil {
		return nil, err
	}
	decoded, err := decodeAll[R](r.kind.Kind, text)
	if err != nil {
		return nil, err
	}
	return decoded[0], nil
}

// List returns copies of the matching objects, in the order of their namespaces and
// names. The empty namespace means all that are cached, and a nil selector matches all.
func (r Reader[R]) List(namespace string, selector labels.Selector) ([]*R, error) {
	if selector == nil {
		selector = labels.Everything()
	}
	texts, err := r.family.List(r.kind, namespace, selector)
	if err != nil {
		return nil, err
	}
	return decodeAll[R](r.kind.Kind, texts...)
}
