package plan

import (
	"errors"
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

var (
	errCallOver = errors.New("the call has ended: use a Request only until its handler returns")
	// ErrDaemonNeedsFinalizer says that a daemon has tried to make a distant child.
	ErrDaemonNeedsFinalizer = errors.New("a daemon cannot make a child that needs the finalizer: make it in a create or sync handler")
)

func (save *Save) tell(s *step) {
	a := save.Attempt
	if !a.isRunning() {
		s.emit(Answer{Save: save, Err: errCallOver})
		return
	}
	if s.take(a, save.Changes); save.Step != "" {
		a.steps = append(a.steps, save)
	}
	s.work.saves, s.work.fruitless = append(s.work.saves, save), 0
	s.retryNow()
}

// serveSaves works for the calls that wait for an Answer, and reports whether it got anywhere.
func (s *step) serveSaves() bool {
	w := s.work
	for _, save := range w.saves {
		p, err := s.serve(save)
		switch {
		case p == underway:
			return true
		case p == finished, save.Step != "" && s.mustNotWait(save.Attempt):
		case save.Step != "" && !errors.Is(w.failure, ledger.ErrNoRoom) && !errors.Is(w.failure, ledger.ErrNewer):
			continue // a step returns only once it is stored
		default:
			err = w.failure
		}
		w.saves = slices.DeleteFunc(w.saves, func(other *Save) bool { return other == save })
		s.emit(Answer{Save: save, Object: w.draft.View(), Err: err})
		return true
	}
	return false
}

func (s *step) serve(save *Save) (progress, error) {
	a := save.Attempt
	if refusal := a.refusal; refusal != nil {
		a.refusal = nil
		return finished, refusal
	}
	if save.OwesCleanup {
		return s.oweCleanup(a)
	}
	if p := s.flush(a); p != finished {
		return p, nil
	}
	if a.isDaemon() && s.work.draft.Changes() == 0 { // it has no part in the ledger
		return finished, nil
	}
	return s.checkpoint(), nil
}

// oweCleanup makes the clean-up of a parent's distant children owed, and stores that.
func (s *step) oweCleanup(a *Attempt) (progress, error) {
	d, cleanup := s.work.draft, s.kind.Handler(registry.ChildCleanupID)
	// The clean-up waits for a handler with Finalizes, so it is still to come.
	finalizes := a.Handler.Hold != nil && d.HasFinalizer() && d.Ledger.Record(a.Handler.Hold.ID).State == ledger.Owed
	switch {
	case a.isDaemon():
		return finished, ErrDaemonNeedsFinalizer
	case s.base().Deleting && !finalizes || cleanup == nil:
		return finished, ErrDeleted
	case d.HasFinalizer() && d.Found().Ledger.Record(cleanup.ID).State != ledger.Idle:
		return finished, nil
	case d.Ledger == nil:
		d.Ledger = &ledger.Ledger{UID: s.base().UID, Version: s.kind.GVK.Version}
	}
	owe(s.input(), cleanup)
	if !d.HasFinalizer() {
		return s.addFinalizer(Plan{Finalizer: Add}), nil
	}
	return s.checkpoint(), nil
}

func (s *step) answerAll(err error) {
	for _, save := range s.work.saves {
		s.emit(Answer{Save: save, Err: err})
	}
	s.work.saves = nil
}
