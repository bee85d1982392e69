package registry

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/object/names"
)

var (
	reservedKeys = []string{names.StatusField, "conditions", "observedGeneration"}
	validID      = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./-]{0,127}$`)
)

// Validate reports every mistake in the registrations, one to a line.
func (r *Registry) Validate() error {
	mistakes := slices.Clone(r.mistakes)
	watched := r.Watched()
	for i, kind := range watched {
		for _, earlier := range watched[:i] {
			if earlier.GVK.GroupKind() == kind.GVK.GroupKind() && !kind.isOnlyObserved() && !earlier.isOnlyObserved() {
				mistakes = append(mistakes, mistake(kind.Source,
					"%s has handlers in both %s and %s (%s), which are the same objects: move them to one version",
					kind.GVK.Kind, kind.GVK.Version, earlier.GVK.Version, earlier.Source))
			}
		}
		kind.addChildCleanup()
		kind.orderResources()
		taken := map[string]*Handler{}
		for _, h := range kind.Handlers {
			if h.ID == ChildCleanupID && h.Source == "" {
				continue
			}
			for _, err := range slices.Concat(claimIDs(taken, h), kind.checkAfter(h), h.checkResource(), h.checkBackfill(), r.checkPrerequisites(h)) {
				mistakes = append(mistakes, mistake(h.Source, "handler %q: %w", h.ID, err))
			}
		}
	}
	return errors.Join(mistakes...)
}

func (k *Kind) isOnlyObserved() bool { return k.Adapted && len(k.Handlers) == 0 }

// CheckID says why a text cannot be a handler's id.
func CheckID(id string) error {
	switch {
	case !validID.MatchString(id):
		return fmt.Errorf("%q is not a valid id: use 1 to 128 letters, digits, '_', '-', '.' and '/'", id)
	case slices.Contains(reservedKeys, id) || strings.HasPrefix(id, "gopf-"):
		return fmt.Errorf("the id %q is reserved: choose another", id)
	}
	return nil
}

func claimIDs(taken map[string]*Handler, h *Handler) (problems []error) {
	for _, id := range append([]string{h.ID}, h.Formerly...) {
		if err := CheckID(id); err != nil {
			problems = append(problems, err)
		} else if other := taken[id]; other != nil {
			problems = append(problems, fmt.Errorf("the id %q is already used at %s: ids must differ within a kind", id, other.Source))
		}
		taken[id] = h
	}
	return problems
}

// canFollow gives, for a cause, the causes that it can wait for without deadlock.
func canFollow(cause Cause) Cause {
	if cause == Create || cause == Delete {
		return cause
	}
	return Create | Update | Resume | Sync
}

func (k *Kind) checkAfter(h *Handler) (problems []error) {
	for _, id := range h.After {
		switch other := k.Handler(id); {
		case other == nil:
			problems = append(problems, fmt.Errorf("option After names %q, but %s has no such handler", id, k.GVK.Kind))
		case other.Cause&canFollow(h.Cause) == 0:
			problems = append(problems, fmt.Errorf("option After names the %s handler %q, but %s handlers can only wait for: %s", other.Cause, id, h.Cause, canFollow(h.Cause)))
		}
	}
	if cycle := k.cycleFrom([]string{h.ID}, h); cycle != nil {
		problems = append(problems, fmt.Errorf("option After makes a cycle (%s): remove one link", strings.Join(cycle, " -> ")))
	}
	return problems
}

func (k *Kind) cycleFrom(trail []string, at *Handler) []string {
	for _, id := range at.After {
		if id == trail[0] {
			return append(trail, id)
		}
		if next := k.Handler(id); next != nil && !slices.Contains(trail, id) {
			if cycle := k.cycleFrom(append(slices.Clip(trail), id), next); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}

func (h *Handler) checkBackfill() []error {
	if h.Backfill && h.Cause == Update && !h.FirstValue {
		return []error{errors.New("option Backfill has no meaning for update handlers: use OnField or OnCreate")}
	}
	return nil
}
