// Package adapt is the adapters' only way into the core, beyond the public API. It has
// what other toolkits' operators need and programs written for gopf do not.
package adapt

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/registry"
)

// From calls register, and has messages about what it registers name origin, a place
// in the toolkit's files. They then give no advice about Go, and do not mind a schema
// that has no room for gopf's status.
func From(op registry.Holder, origin string, register func()) {
	registry.Of(op).Adapt(registry.Source(origin), register)
}

// A Trait changes how a handler is run.
type Trait func(*registry.Handler)

// NoTimeout lets a call take any time.
func NoTimeout(h *registry.Handler) { h.Timeout = 0 }

// RunsProgram keeps a plan from calling a handler.
func RunsProgram(h *registry.Handler) { h.RunsProgram = true }

// InMemory keeps a sync handler's retries out of the ledger. If a kind has no other
// handlers, its objects are never written and get no Events.
func InMemory(h *registry.Handler) { h.InMemory = true }

// PlainChildren has a sync handler's declared children treated as by a client that just
// creates and updates them. One of a kind that the handler does not own is only created,
// one whose name is taken is passed over, and one that server-side apply refuses is
// written without it. Those no longer declared go first, whatever becomes of the rest.
func PlainChildren(h *registry.Handler) { h.PlainChildren = true }

// Give adds traits to a handler that is registered.
func Give(op registry.Holder, kind schema.GroupVersionKind, id string, traits ...Trait) {
	for _, h := range kindOf(op, kind).Handlers {
		for _, trait := range traits {
			if h.ID == id {
				trait(h)
			}
		}
	}
}

// ObserveIn says in which namespaces an observer needs a kind that is registered; none
// means all. A kind that nothing else needs is watched only there.
func ObserveIn(op registry.Holder, kind schema.GroupVersionKind, namespaces []string) {
	if len(namespaces) == 0 {
		namespaces = []string{"*"}
	}
	k := kindOf(op, kind)
	k.Namespaces = append(k.Namespaces, namespaces...)
}

func kindOf(op registry.Holder, kind schema.GroupVersionKind) *registry.Kind {
	for _, k := range registry.Of(op).Kinds {
		if k.GVK == kind {
			return k
		}
	}
	return &registry.Kind{} // its registration was a mistake, which Validate reports
}
