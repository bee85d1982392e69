package handler

import (
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/registry"
)

func syncFlag(name string, set func(*registry.Handler)) Option {
	return handlerOption(name, registry.Sync, func(h *registry.Handler) error {
		set(h)
		return nil
	})
}

// WatchStatus also calls a sync handler when someone else changes the object's status.
func WatchStatus() Option {
	return syncFlag("WatchStatus", func(h *registry.Handler) { h.WatchStatus = true })
}

// WhileDeleting calls a sync handler when the object's deletion begins, and goes on
// calling it for as long as some finalizer keeps the object, so that it can take its
// children down in order. It adds no finalizer, and nothing is adopted meanwhile.
func WhileDeleting() Option {
	return syncFlag("WhileDeleting", func(h *registry.Handler) { h.WhileDeleting = true })
}

// Finalizes has the operator's finalizer keep each object that a sync handler has
// matched, until the handler calls [Request.Finalized]. Up to then it is called even
// if the object stops matching or, as with [WhileDeleting], is being deleted.
func Finalizes() Option {
	return syncFlag("Finalizes", func(h *registry.Handler) { h.WhileDeleting, h.Hold = true, &registry.Handler{} })
}

// Finalized says that a handler with [Finalizes] is done with an object that is being
// deleted or no longer matches. It counts if the call succeeds and its children are
// written. The finalizer goes once no other handler needs it.
func (r *Request[T]) Finalized() {
	r.session() // refuses a Request that no operator made
	registry.CallOf(r).Finalized = true
}

// ReplacesFinalizer names the finalizer that an earlier operator used for a sync
// handler's work. An object that has it matches the handler, whatever its filters.
// The finalizer is removed: with [Finalizes], once the operator's own is stored or,
// if the deletion has begun, at [Request.Finalized]. The kind's type must embed
// metav1.ObjectMeta, or be unstructured.
func ReplacesFinalizer(name string) Option {
	return handlerOption("ReplacesFinalizer", registry.Sync, func(h *registry.Handler) error {
		if len(validation.IsQualifiedName(name)) > 0 || !strings.Contains(name, "/") {
			return fmt.Errorf(`%q is not a finalizer: use a name like "example.com/cleanup"`, name)
		}
		if !reflect.PointerTo(h.Codec.Type).Implements(reflect.TypeFor[metav1.Object]()) {
			return fmt.Errorf("%s does not show finalizers: embed metav1.ObjectMeta in it", h.Codec.Type)
		}
		h.WhileDeleting, h.Filter.Replaced = true, append(h.Filter.Replaced, name)
		return nil
	})
}
