package handler

import "github.com/gopf-dev/gopf/internal/registry"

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
