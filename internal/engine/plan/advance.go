package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// advance decides for an object that exists, and on which no handler is running.
func (s *step) advance() {
	w := s.work
	switch {
	case s.hasNewerLedger():
		s.leaveAlone(Rest{Problem: &Problem{"NewerLedger", fmt.Errorf("%w, so the object is left alone: upgrade the operator", w.draft.Found().Err)}})
		return
	case s.hasUnstored() && (w.failures > 0 || s.isPaused() || s.isOutOfScope()) && s.checkpoint() == underway:
		return // what could not be stored before goes before any further call
	case s.isOutOfScope():
		s.leaveAlone(Rest{Marked: true})
		return
	case s.isPaused():
		s.leaveAlone(Rest{Marks: s.pauseMarks(), Marked: true})
		return
	case !s.isStalled() && s.callForEvent():
		return
	case s.hasLeftSelector():
		s.leaveAlone(Rest{})
		return
	}
	if s.waitsFor(s.moveVersion()) || s.waitsFor(s.clearDependents()) {
		return
	}
	before := w.draft.Ledger
	next, problem := s.plan()
	if problem == nil {
		problem = s.checkFit(next)
	}
	if problem == nil {
		problem = s.follow(next)
	}
	if problem != nil {
		w.draft.Ledger = before
		s.endWith(problem)
	}
}

func (s *step) hasNewerLedger() bool { return errors.Is(s.work.draft.Found().Err, ledger.ErrNewer) }

func (s *step) isPaused() bool { return s.base().Annotation(s.kind.Operator.Paused()) == "true" }

// isOutOfScope makes an exception for the clean-up that our finalizer stands for.
func (s *step) isOutOfScope() bool {
	return s.OutOfScope && s.presence != Overlooked && (!s.base().Deleting || !s.work.draft.HasFinalizer())
}

func (s *step) pauseMarks() []Mark {
	if s.work.draft.Ledger == nil && s.gather() == nil && !slices.Contains(s.work.facts.Matches, true) {
		return nil // it is none of our business
	}
	return []Mark{{Kind: MarkPaused}}
}

// hasLeftSelector reports whether the object is out of the kind's Selector, with nothing left to see to.
func (s *step) hasLeftSelector() bool {
	return s.kind.Unmatched == registry.KeepUnmatched && !s.kind.Selects(s.base()) && !s.hasUnstored() &&
		!s.work.draft.HasFinalizer() && s.base().Label(s.kind.Operator.Held()) == ""
}

// leaveAlone ends the visit of an object on which no handler may be called.
func (s *step) leaveAlone(r Rest) {
	s.dropEvents()
	s.stopDaemons(nil)
	r.Settled = true
	s.rest(r)
}

func (s *step) input() Input {
	return Input{Kind: s.kind.Kind.Kind, Object: s.work.facts, Ledger: s.work.draft.Ledger, Memory: &s.memory, Now: s.Now}
}

// gather brings the facts up to date with the draft.
func (s *step) gather() *Problem {
	w, view := s.work, s.base()
	if s.kind.readsStatus {
		view = w.draft.View()
	}
	var problem *Problem
	if w.factsOn != view {
		var err error
		if w.facts, err = s.kind.Gather(s.base(), view); err != nil {
			view, problem = nil, badObject(err)
		}
		w.factsOn = view
	}
	w.facts.HasFinalizer, w.facts.Copied = w.draft.HasFinalizer(), w.draft.Found().Copied != nil
	if s.presence != Present {
		w.facts.Deleting, w.facts.Gone, w.facts.HasFinalizer = true, true, s.presence == Overlooked
	}
	return problem
}

// plan makes a Plan, whose ledger becomes the draft's.
func (s *step) plan() (Plan, *Problem) {
	d := s.work.draft
	if problem := s.gather(); problem != nil {
		return Plan{}, problem
	}
	if err := d.Found().Err; err != nil && d.Ledger == nil && !s.work.facts.Deleting {
		return Plan{}, &Problem{"DamagedLedger", fmt.Errorf(
			"%w, so it is unknown which handlers have run and none is called: restore the ledger, or remove it to run the create handlers again", err)}
	}
	if problem := s.readKopf(); problem != nil {
		return Plan{}, problem
	}
	in := s.input()
	if !s.memory.Started() {
		s.memory.Resumed = in.Ledger != nil && in.Ledger.Created
	}
	s.memory.Observe(in.Object.State, in.Now)
	if in.Object.Deleting {
		s.memory.noteDeletion(in.Kind)
	}
	in.Obstacles = s.obstacles()
	next := Make(in)
	d.Ledger = next.Ledger
	s.excludeTargets()
	return next, nil
}

// follow takes the first step of a plan.
func (s *step) follow(next Plan) *Problem {
	s.stopDaemons(next.Standings)
	if p := s.finishTakeover(next); p == underway || !s.work.facts.Deleting && s.waitsFor(p) {
		return nil
	}
	if s.waitsFor(s.addFinalizer(next)) || s.waitsFor(s.announceLeaving(next)) {
		return nil
	}
	due, again := s.firstDue(next)
	switch {
	case due != nil:
		if moved, problem := s.callDue(*due, next); moved || problem != nil {
			return problem
		}
	case !again && (next.Finalizer == Remove || next.Forget):
		s.release(next)
		return nil
	}
	s.conclude(next, again)
	return nil
}

// firstDue returns the handler to call. Each has one call in a visit, so that its
// outcome is stored and other objects get their turn; again says that one is due anew.
// A backfill comes last, so that waiting for its turn holds up nothing.
func (s *step) firstDue(next Plan) (due *Standing, again bool) {
	for i, standing := range next.Standings {
		switch h := standing.Handler; {
		case standing.Phase != Due:
		case s.isStalled() && (h.Cause != registry.Timer || s.work.draft.Changes() > maxStalledChanges):
		case slices.Contains(s.work.called, h):
			again = true
		case h.Cause == registry.Sync && !s.Others.CanCall(h, s.base()):
		case !standing.Backfill:
			return &next.Standings[i], false
		case due == nil:
			due = &next.Standings[i]
		}
	}
	return due, again
}

// pokeForStatus makes the handlers that watch status due, if it differs from an earlier version's.
func (s *step) pokeForStatus(before *object.Object) {
	for _, h := range s.kind.Handlers {
		if h.WatchStatus && !jsondoc.Equal(before.Status(), s.base().Status()) {
			s.memory.Poke(h)
		}
	}
}
