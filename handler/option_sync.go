package handler

import (
	"fmt"
	"strings"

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

// ManagesFinalizer names a finalizer that a sync handler adds and removes by itself,
// with [Request.Edit] and [WhileDeleting]. The release command then removes it too,
// and explain names the handler. A running operator does nothing with it.
func ManagesFinalizer(name string) Option {
	return handlerOption("ManagesFinalizer", registry.Sync, func(h *registry.Handler) error {
		if len(validation.IsQualifiedName(name)) > 0 || !strings.Contains(name, "/") {
			return fmt.Errorf(`%q is not a finalizer: use a name like "example.com/cleanup"`, name)
		}
		h.OwnFinalizers = append(h.OwnFinalizers, name)
		return nil
	})
}
