package registry

import (
	"context"
	"errors"
	"slices"
)

// Requirement is an object of another kind that a handler needs.
type Requirement struct {
	Target *Kind
	// Name gives the target's name for the handler's *T, or "" for none.
	Name  func(decoded any) string
	Codec *Codec
}

// Requirements lists those of all the kind's handlers. A default is listed once.
func (k *Kind) Requirements() (all []*Requirement) {
	for _, h := range k.Handlers {
		for _, r := range h.Requires {
			if !slices.Contains(all, r) {
				all = append(all, r)
			}
		}
	}
	return all
}

// Requires reports whether the kind's objects can require those of another.
func (k *Kind) Requires(target *Kind) bool {
	return slices.ContainsFunc(k.Requirements(), func(r *Requirement) bool { return r.Target == target })
}

// Dependency is something outside that many objects need.
type Dependency struct {
	Registry *Registry
	Name     string
	Check    func(context.Context) error
}

// ErrUnavailable ends a call that finds one of its handler's dependencies down. It counts as no attempt.
var ErrUnavailable = errors.New("a dependency is down")

// AddDependency registers a Dependency.
func (r *Registry) AddDependency(source Source, name string, check func(context.Context) error) *Dependency {
	switch {
	case !validID.MatchString(name):
		r.Mistake(source, "%q is not a valid name for a dependency: use 1 to 128 letters, digits, '_', '-', '.' and '/'", name)
	case check == nil:
		r.Mistake(source, "dependency %q: its function is nil", name)
	case slices.ContainsFunc(r.Dependencies, func(other *Dependency) bool { return other.Name == name }):
		r.Mistake(source, "dependency %q: the name is already used: choose another", name)
	}
	d := &Dependency{r, name, check}
	r.Dependencies = append(r.Dependencies, d)
	return d
}

func (r *Registry) checkPrerequisites(h *Handler) (problems []error) {
	if slices.ContainsFunc(h.Dependencies, func(d *Dependency) bool { return d.Registry != r }) {
		problems = append(problems, errors.New("DependsOn: the dependency is another operator's: make one with this operator"))
	}
	if slices.ContainsFunc(h.Requires, func(q *Requirement) bool { return !slices.Contains(r.Kinds, q.Target) }) {
		problems = append(problems, errors.New("Requires: the target's kind is another operator's: open it with this operator"))
	}
	return problems
}
