package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// The reasons for which the operator ends a call's context.
var (
	ErrStopping = errors.New("the operator is stopping")
	ErrDeleted  = errors.New("the object is being deleted")
	errUnwanted = errors.New("the object no longer matches")
)

// stage is how far a call has come.
type stage uint8

const (
	running stage = iota
	// givingUp calls are in their OnGiveUp function.
	givingUp
	// closing calls have ended, and their outcome waits for their edits to be stored.
	closing
	// closed calls have their outcome in the draft's ledger.
	closed
)

// run is the part of an Attempt that follows its call.
type run struct {
	stage stage
	// start is what the handler was given.
	start *Start
	// once is set if no record will have the call retried.
	once               bool
	cancelled, overdue bool
	foreignAtStart     int
	// echo says which of an event handler's changes are dropped.
	echo echo

	// changes and steps are not in the draft yet.
	changes draft.Changes
	steps   []*Save
	// failedRound is one more than the last round in which an edit failed.
	failedRound int
	// refusal is why some changes cannot be stored, until the handler is told or blamed.
	refusal error

	ended   Ended
	outcome Outcome
	// ledgerAtEnd is the ledger just before the outcome went into it.
	ledgerAtEnd *ledger.Ledger
}

func (a *Attempt) isRunning() bool { return a.stage < closing }

func (a *Attempt) isDaemon() bool { return a.Handler.Cause == registry.Daemon }

// openCalls lists the calls that are not closed.
func (s *step) openCalls() (calls []*Attempt) {
	if s.work.call != nil {
		calls = append(calls, s.work.call)
	}
	if s.extras != nil {
		calls = append(calls, s.extras.daemons...)
	}
	return calls
}

func (s *step) hasCalls() bool { return slices.ContainsFunc(s.openCalls(), (*Attempt).isRunning) }

// cancelOvertaken cancels the calls that a deletion has made pointless.
func (s *step) cancelOvertaken() {
	absent := s.presence != Present
	if !absent && !s.base().Deleting {
		return
	}
	for _, a := range s.openCalls() {
		h := a.Handler
		released := h.HoldsFinalizer() && s.presence != Overlooked && (absent || !s.work.draft.HasFinalizer())
		goesOn := h.Cause&(registry.Event|registry.Delete) != 0 || h.WhileDeleting && a.start.Object.Deleting && !absent
		if released || !goesOn {
			s.cancel(a, ErrDeleted)
		}
	}
}

func (s *step) cancelForHandover() {
	if s.Handover == Staying {
		return
	}
	for _, a := range s.openCalls() {
		if a.isDaemon() || s.Handover == Overstayed {
			s.cancel(a, ErrStopping)
		}
	}
}

func (s *step) cancel(a *Attempt, cause error) {
	if a.stage == running && !a.cancelled {
		a.cancelled = true
		s.emit(Cancel{a, cause})
	}
}

func (n Overdue) tell(s *step) {
	n.Attempt.overdue = true
	s.reconsider()
}

func (n Ended) tell(s *step) {
	a := n.Attempt
	s.take(a, n.Changes)
	s.work.saves = slices.DeleteFunc(s.work.saves, func(save *Save) bool { return save.Attempt == a })
	if s.reconsider(); s.Stopping {
		s.retryNow() // each outcome gets its last chance
	}
	if a.stage == givingUp {
		a.stage = closing
		return
	}
	if a.ended = n; errors.Is(n.Err, registry.ErrUnavailable) {
		s.memory.edit(a.Handler).needsOutside = true
	}
	s.settleOn(a, a.judge(s.Now))
}

// settleOn gives a call that has ended its outcome.
func (s *step) settleOn(a *Attempt, outcome Outcome) {
	a.stage, a.outcome = closing, outcome
	if outcome.Verdict == GaveUp && a.Handler.GiveUp != nil && !a.once {
		a.stage = givingUp
		s.emit(GiveUp{a, a.ended.Err})
	}
}

// closeCalls stores the edits of the calls that have ended, and only then notes their
// outcomes. It reports whether it got anywhere.
func (s *step) closeCalls() bool {
	for _, a := range s.openCalls() {
		if a.stage != closing {
			continue
		}
		if a.refusal != nil {
			s.blame(a)
			return true
		}
		switch p := s.flush(a); {
		case p == finished:
			s.close(a)
		case p == failed && s.mustNotWait(a):
			s.park(a)
		case p == failed:
			continue
		}
		return true
	}
	return false
}

// blame fails a call for a change that could not be made, unless it failed anyway.
func (s *step) blame(a *Attempt) {
	cause := fmt.Errorf("its changes cannot be stored: %w", a.refusal)
	if a.refusal = nil; !a.outcome.isGood() {
		s.emit(Note{a.Handler.ID + ": " + a.ended.Describe(cause)})
		return
	}
	a.changes.Results, a.ended.Err = nil, cause
	s.settleOn(a, a.judgeError(s.Now))
}

func (s *step) close(a *Attempt) {
	w := s.work
	a.stage, w.fruitless = closed, 0
	sameHandler := func(other *Attempt) bool { return other.Handler == a.Handler }
	w.closed = append(slices.DeleteFunc(w.closed, sameHandler), a)
	s.report(a)
	if a.isDaemon() {
		s.extras.daemons = slices.DeleteFunc(s.extras.daemons, sameHandler)
	} else {
		// An event handler has no record, so its call alone is no reason to store the ledger.
		w.call, w.progress = nil, w.progress || a.Handler.Cause != registry.Event || w.draft.Changes() > 0
	}
	if a.Handler.Cause == registry.Event {
		return
	}
	_ = s.gather() // a filter's failure shows in the plan that follows
	in, outcome := s.input(), a.outcome
	switch {
	case a.isDaemon(): // it follows the object as it runs, so it is judged by the present state
		a.Left = in.Object.State
	case a.once && outcome.Verdict != Succeeded:
		outcome.Verdict = GaveUp
	case outcome.Verdict != Succeeded:
		carry(in, a.Seen, a.Left)
	}
	a.ledgerAtEnd = in.Ledger.Clone()
	a.Finish(in, outcome)
	if w.foreign != a.foreignAtStart && !a.isDaemon() {
		s.memory.EndWaits()
	}
}

func (s *step) report(a *Attempt) {
	routine := a.Handler.Cause&(registry.Timer|registry.Event|registry.Sync|registry.Resume) != 0 && a.Number == 1
	alarming := a.outcome.Reason != "" && (a.outcome.Reason != a.record.Reason || a.outcome.Message != a.record.Message)
	s.emit(Report{Start: a.start, Outcome: a.outcome, Err: a.ended.Err, Took: a.ended.Took, Routine: routine, Alarming: alarming})
}

// retract turns the call whose result or status edits the server refuses into a
// failure or, if it is still running, has it told.
func (s *step) retract(refused *draft.RefusedError) {
	w := s.work
	s.reconsider()
	byAuthor := func(a *Attempt) bool { return a.Handler.ID == refused.Author }
	if at := slices.IndexFunc(s.openCalls(), byAuthor); at >= 0 {
		s.openCalls()[at].refusal = refused.Err
		return
	}
	at := slices.IndexFunc(w.closed, byAuthor)
	if at < 0 {
		return
	}
	a := w.closed[at]
	w.closed = slices.Delete(w.closed, at, at+1)
	wasGood := a.outcome.isGood()
	a.ended.Err = fmt.Errorf("its result or status edits cannot be stored: %w", refused.Err)
	a.outcome = Outcome{Verdict: GaveUp, Message: a.ended.Describe(a.ended.Err)}
	s.report(a)
	if wasGood && a.Handler.Cause != registry.Event {
		a.retract(s.input(), a.ledgerAtEnd, a.outcome.Message)
	}
}
