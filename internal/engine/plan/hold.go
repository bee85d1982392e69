package plan

import (
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// matches is what a handler's filters say, but a sync handler keeps an object for as
// long as its hold is owed.
func (p *planner) matches(i int) bool {
	h := p.Kind.Handlers[i]
	hold := h.Hold
	if h.Resource != nil && hold != nil && (p.Object.Deleting || p.Ledger != nil && p.Ledger.Leaving) {
		return p.Object.HasFinalizer && p.record(hold).State == ledger.Owed
	}
	if h.Resource != nil { // its thing stays as it is until the object is deleted
		hold = nil
	}
	return p.Object.Matches[i] || hold != nil && p.Object.HasFinalizer && p.record(hold).State == ledger.Owed
}

// endHold leaves a hold idle, to be owed again if the object matches again, unless
// the object is being deleted.
func (in *Input) endHold(hold *registry.Handler) {
	record := ledger.Record{ID: hold.ID}
	if in.Object.Deleting || in.Ledger.Leaving {
		record.State = ledger.Done
	}
	in.put(hold, record)
}
