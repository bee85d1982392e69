// Package facts reads from an object what the planner needs to know of it.
package facts

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// Gather applies the kind's filters and takes the object's state. view is stored
// with the status that is about to be written, or stored itself. If a filter
// fails, the facts are complete but for Matches.
func Gather(kind *registry.Kind, operator names.Operator, stored, view *object.Object) (plan.Object, error) {
	facts := plan.Object{
		UID: stored.UID, Generation: stored.Generation, Deleting: stored.Deleting,
		State: snapshot.Take(view, kind.WatchedPaths()), Salt: snapshot.SaltOf(operator, stored.UID),
		Matches:      make([]bool, len(kind.Handlers)),
		HasFinalizer: slices.Contains(stored.Finalizers(), operator.Finalizer()),
		Nudge:        stored.Annotation(operator.Retry()),
	}
	if view != stored { // the view has its keys in another order
		facts.State.Essence = stored.Essence()
	}
	if kind.Selector != nil && !kind.Selector.Matches(labels.Set(stored.Labels())) {
		return facts, nil
	}
	for i, h := range kind.Handlers {
		if h.Cause == registry.Event {
			continue
		}
		var err error
		if facts.Matches[i], err = h.Filter.Matches(view, h.Codec); err != nil {
			return facts, fmt.Errorf("filter of %s: %w", h.ID, err)
		}
	}
	return facts, nil
}

// ReadStatus reports whether a kind's facts can depend on its objects' status.
func ReadStatus(kind *registry.Kind) bool {
	return slices.ContainsFunc(kind.Handlers, func(h *registry.Handler) bool {
		return len(h.Filter.When)+len(h.Filter.Fields) > 0 ||
			slices.ContainsFunc(h.Fields, func(path fieldpath.Path) bool { return path[0] == "status" })
	})
}
