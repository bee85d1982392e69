package plan

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// This file decides when the operator's finalizer is added and removed.
//
// It is added, before any call, once a delete handler is owed: one that has matched
// the object, or that stands for a sync handler with Finalizes or for distant children or
// an outside resource. An object whose first handlers all wait for an obstacle gets none yet.
//
// It is removed from an object that is being deleted, or released because it has stopped
// matching, once none of those is unfinished: each has succeeded, or is BestEffort and has
// given up. It is removed from any other object only if the build has no such handler
// left, or the ledger shows that none is owed. With no ledger to tell, it stays.

// Finalizer is what should become of the operator's finalizer.
type Finalizer int

// The choices for Finalizer.
const (
	Leave Finalizer = iota
	Add
	Remove
)

func (p *planner) finalizer(ending bool) Finalizer {
	owed, registered := false, false
	for _, s := range p.standings {
		if s.Handler.HoldsFinalizer() {
			registered = true
			owed = owed || ending && s.Unfinished() || !ending && s.Record.State != ledger.Idle
		}
	}
	switch {
	case owed && !p.Object.HasFinalizer && !ending && !p.unadmitted:
		return Add
	case !owed && p.Object.HasFinalizer && (ending || !registered || p.Ledger != nil):
		return Remove
	}
	return Leave
}

// addFinalizer is finished once the finalizer is stored, if the plan needs it.
func (s *step) addFinalizer(next Plan) progress {
	d := s.work.draft
	if next.Finalizer != Add && (next.Finalizer == Remove || !d.LacksHeldLabel()) {
		return finished
	}
	if d.Ledger != nil && !s.base().Deleting {
		if _, err := d.CheckRoom(s.layout()); err != nil {
			return s.write(finalizing, nil, err)
		}
	}
	request, err := d.FinalizerRequest(s.layout(), true, nil)
	return s.write(finalizing, request, err)
}

// release removes the finalizer and then, from an object that stays, the ledger.
func (s *step) release(next Plan) {
	w, d, ready := s.work, s.work.draft, s.ready(next)
	// An object that is about to go needs no record of why, and no failure to store one may keep it.
	if !w.facts.Deleting || d.HasOtherFinalizers() && d.Pending(s.commitOf(ready)) && s.isWorthRecording(next) {
		if p := s.commit(ready); p == underway || !w.facts.Deleting && s.waitsFor(p) {
			return
		}
	}
	if next.Finalizer == Remove {
		request, err := d.FinalizerRequest(nil, false, nil)
		// If it cannot go yet, the successes are stored, so that a restart repeats none.
		if s.write(finalizing, request, err) == failed && s.commit(ready) != underway {
			s.rest(Rest{})
		}
		return
	}
	if s.layout() == nil {
		s.waitsFor(s.findLayout(committing))
	} else if !s.waitsFor(s.write(erasing, d.Erasure(s.layout()), nil)) {
		s.memory = Memory{}
	}
}

// isWorthRecording reports whether a deletion leaves more to show than the
// finalizer's absence does.
func (s *step) isWorthRecording(next Plan) bool {
	stored := s.work.draft.Found().Ledger
	return s.work.draft.Changes() > 0 || slices.ContainsFunc(next.Standings, func(s Standing) bool {
		was := stored.Record(s.Handler.ID).State
		return s.Handler.Cause == registry.Delete && s.Record.State != was && (s.Handler.NoFinalizer || was.Unfinished() && was != ledger.Owed)
	})
}
