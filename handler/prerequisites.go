package handler

import (
	"context"
	"errors"
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Requires holds an object's handlers until the named object of another kind, in the
// same namespace or cluster-scoped, exists and is Ready; a built-in one need only
// exist. "" names none. Each side wakes the other at once, and says in Ready whom it
// waits for. Delete handlers never wait for the target.
//
// A target that has our finalizer is not cleaned up while a dependent that has it too
// is left, as a consistent read confirms. Dependents that the target owns are deleted
// first. A target that is being deleted admits no new ones.
func Requires[T, R any](target *Kind[R], name func(*T) string) Option {
	requirement := &registry.Requirement{Name: func(decoded any) string { return name(decoded.(*T)) }, Codec: registry.CodecFor[T]()}
	return handlerOption("Requires", registry.Retried&^registry.Delete, func(h *registry.Handler) error {
		if target == nil {
			return errors.New("its target is nil: pass what handler.For returned for the target's kind")
		}
		if err := takes[T](h.Codec, name == nil); err != nil {
			return err
		}
		requirement.Target = target.scope.Kind
		requirement.Target.Required, h.Requires = true, append(h.Requires, requirement)
		return nil
	})
}

// A Dependency is something outside that many objects need, such as a database server.
type Dependency struct{ registered *registry.Dependency }

// NewDependency registers a Dependency. check has 5 seconds to say whether it works.
// It is called at the start, whenever a call of a handler that depends on it fails,
// and every second while it is down.
//
// While it is down those handlers are not called, no attempt is counted, and each
// object that has work due is written at most once. When it is back they all go on, paced.
func NewDependency(op Registry, name string, check func(context.Context) error) *Dependency {
	return &Dependency{registry.Of(op).AddDependency(registry.Caller(), name, check)}
}

// DependsOn says that a handler cannot work while d is down.
func DependsOn(d *Dependency) Option {
	return handlerOption("DependsOn", registry.Retried, func(h *registry.Handler) error {
		if d == nil || d.registered == nil {
			return errors.New("its dependency is empty: make one with NewDependency")
		}
		if !slices.Contains(h.Dependencies, d.registered) {
			h.Dependencies = append(h.Dependencies, d.registered)
		}
		return nil
	})
}
