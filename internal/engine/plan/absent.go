package plan

import (
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/registry"
)

// nextForAbsent decides for an object that is gone or out of sight. Nothing can be
// stored any more. It gets its remaining events, and one attempt at each delete
// handler that no finalizer has waited for.
func (s *step) nextForAbsent() {
	w := s.work
	s.answerAll(ErrGone)
	w.requests, w.checkpointAt = requests{}, time.Time{}
	calls := s.openCalls()
	if at := slices.IndexFunc(calls, func(a *Attempt) bool { return a.stage == closing }); at >= 0 {
		calls[at].changes = draft.Changes{}
		s.close(calls[at])
		return
	}
	switch {
	case s.presence == Missing && s.base().Deleting && len(calls) == 0 && !s.callsWithoutFinalizer():
		// The watch may be thousands of deletions behind, and no later call needs the draft.
		s.pause()
		w.draft.Close()
		s.work = nil
	case w.call != nil || s.presence == Missing || s.awaitsDaemons() || s.Handover != Staying:
		s.pause()
	case s.isPaused() || s.hasNewerLedger() || s.Stopping || s.isOutOfScope():
		s.emitLast(Forget{})
	case s.callForEvent(), s.callLast():
	case w.turnRefused:
		s.pause()
	default:
		s.emitLast(Forget{})
	}
}

func (s *step) callsWithoutFinalizer() bool {
	return slices.ContainsFunc(s.kind.Handlers, func(h *registry.Handler) bool { return h.NoFinalizer })
}

// callLast reports whether it got any further with the delete handlers.
func (s *step) callLast() bool {
	w := s.work
	if s.presence == Dropped || s.presence == Deleted && !s.callsWithoutFinalizer() {
		return false
	}
	if s.presence == Overlooked && !w.facts.Gone {
		s.emit(Note{"The API server deleted the object in spite of the finalizer; its delete handlers get one attempt each"})
	}
	next, problem := s.plan()
	if problem != nil {
		s.emit(Warn{Object: s.base(), Reason: problem.Reason, Message: s.kind.Hide(s.base(), problem.Err)})
		return false
	}
	due, _ := s.firstDue(next)
	if due == nil {
		return false
	}
	moved, problem := s.callDue(*due, next)
	if problem != nil {
		s.emit(Warn{Object: s.base(), Reason: problem.Reason, Message: due.Handler.ID + ": " + s.kind.Hide(s.base(), problem.Err)})
		Begin(s.input(), due.Handler).Finish(s.input(), Outcome{Verdict: GaveUp})
	}
	return moved || problem != nil
}
