package plan

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// awaitsDaemons reports whether delete handlers must wait for a daemon to end.
func (s *step) awaitsDaemons() bool {
	return s.extras != nil && slices.ContainsFunc(s.extras.daemons, func(a *Attempt) bool { return a.isRunning() && !a.overdue })
}

// stopDaemons cancels every daemon that the standings do not have as running.
func (s *step) stopDaemons(standings []Standing) {
	if s.extras == nil {
		return
	}
	for _, a := range s.extras.daemons {
		if !slices.ContainsFunc(standings, func(s Standing) bool { return s.Handler == a.Handler && s.Phase == Running }) {
			s.cancel(a, errUnwanted)
		}
	}
	// One that has ended starts afresh when the object matches anew.
	for _, standing := range standings {
		if h := standing.Handler; h.Cause == registry.Daemon && standing.Phase == Unmatched && standing.Record.State != ledger.Idle && !s.memory.Slot(h).Running {
			s.memory.Reset(h)
		}
	}
}
