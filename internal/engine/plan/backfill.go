package plan

import (
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// A backfill follows from the absence of a record, so that adding one to many objects
// writes to none until its turn comes. It holds up no other handler.

// isBackfill reports whether a handler has yet to succeed on an object that was created without it.
func (in *Input) isBackfill(h *registry.Handler, record ledger.Record) bool {
	switch {
	case !h.Backfill || in.Ledger == nil || !in.Ledger.Created:
		return false
	case h.Cause == registry.Create:
		return record.State != ledger.Done
	}
	return !record.Filled && hasValue(h, in.Object.State)
}

// isUntriedBackfill reports whether all that a handler has to do is a backfill that has not begun.
func (s Standing) isUntriedBackfill() bool { return s.Backfill && s.Record.Trouble() == "" }
