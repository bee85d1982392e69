package requires

import (
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Alone is plan.Others with no running operator to ask: it knows objects, and takes all else to be in order.
type Alone struct{ *Graph }

// CanCall is part of plan.Others.
func (Alone) CanCall(*registry.Handler, *object.Object) bool { return true }

// Availability is part of plan.Others.
func (Alone) Availability(*registry.Dependency) plan.Availability { return plan.Available }

// Target is part of plan.Others.
func (a Alone) Target(dependent, target plan.Ref) (plan.Target, bool) {
	return a.Graph.Target(dependent, target), true
}
