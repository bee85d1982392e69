package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/kopf"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// Kind is a registered kind, as the planner needs it.
type Kind struct {
	*draft.Kind
	// Takeover is nil unless Kopf's state is to be read.
	Takeover *kopf.Settings
	// readsStatus is set if filters or watched paths can depend on status.
	readsStatus  bool
	requirements []*registry.Requirement
	// hasPrerequisites is set if a handler can have an Obstacle.
	hasPrerequisites bool
}

// KindOf describes a kind whose registration is complete.
func KindOf(operator names.Operator, kind *registry.Kind) *Kind {
	readsStatus := slices.ContainsFunc(kind.Handlers, func(h *registry.Handler) bool {
		return len(h.Filter.When)+len(h.Filter.Fields) > 0 ||
			slices.ContainsFunc(h.Fields, func(path fieldpath.Path) bool { return path[0] == "status" })
	})
	return &Kind{
		Kind: draft.KindOf(operator, kind), readsStatus: readsStatus, requirements: kind.Requirements(),
		hasPrerequisites: kind.Required || slices.ContainsFunc(kind.Handlers, func(h *registry.Handler) bool { return len(h.Requires)+len(h.Dependencies) > 0 }),
	}
}

// Selects reports whether an object is within the kind's Selector.
func (k *Kind) Selects(o *object.Object) bool {
	return k.Selector == nil || k.Selector.Matches(labels.Set(o.Labels()))
}

// IsTakenUp reports whether an object matches a handler, or has done so and not been
// released. Event handlers do not count.
func (k *Kind) IsTakenUp(o *object.Object) bool {
	facts, _ := k.Gather(o, o) // a filter that fails does not match
	return facts.HasFinalizer || ledger.Find(o.Ledgers(k.Operator), o.UID).Ledger != nil || slices.Contains(facts.Matches, true)
}

// Object is what Make knows of an object.
type Object struct {
	UID        types.UID
	Generation int64
	State      snapshot.State
	Salt       snapshot.Salt
	// Matches says, for each of the kind's handlers, whether its filters pass.
	Matches []bool
	// Gone is set, with Deleting, once the object no longer exists.
	Deleting, Gone bool
	HasFinalizer   bool
	// Copied is set if the object carries another object's ledger.
	Copied bool
	// HasPeers is set if other operators have ledgers on it.
	HasPeers bool
	// Nudge is the value of the retry annotation.
	Nudge string
	// Targets has an entry for each of the kind's requirements.
	Targets []Ref
}

// Gather applies the kind's filters and takes the object's state. view is stored
// with the status that is about to be written, or stored itself. If a filter
// fails, the facts are complete but for Matches.
func (k *Kind) Gather(stored, view *object.Object) (Object, error) {
	facts := Object{
		UID: stored.UID, Generation: stored.Generation, Deleting: stored.Deleting,
		State: snapshot.Take(view, k.Watched), Salt: snapshot.SaltOf(k.Operator, stored.UID),
		Matches:      make([]bool, len(k.Handlers)),
		HasFinalizer: slices.Contains(stored.Finalizers(), k.Operator.Finalizer()),
		HasPeers:     len(stored.OtherOperators(k.Operator)) > 0,
		Nudge:        stored.Annotation(k.Operator.Retry()),
	}
	if view != stored { // the view has its keys in another order
		facts.State.Essence = stored.Essence()
	}
	if facts.Targets = make([]Ref, len(k.requirements)); !k.Selects(stored) {
		return facts, nil
	}
	for i, h := range k.Handlers {
		if h.Cause == registry.Event {
			continue
		}
		var err error
		if facts.Matches[i], err = h.Filter.Matches(view, h.Codec); err != nil {
			return facts, fmt.Errorf("filter of %s: %w", h.ID, err)
		}
	}
	if len(k.requirements) > 0 && slices.Contains(facts.Matches, true) && !facts.Deleting {
		targets, err := TargetsOf(k.Kind.Kind, view)
		copy(facts.Targets, targets)
		return facts, err
	}
	return facts, nil
}
