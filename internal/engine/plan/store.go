package plan

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

const (
	// slowCall is how long progress may go unstored while a handler runs.
	slowCall = time.Second
	// maxStalledChanges ends timers' runs in an outage, if their edits to status pile up.
	maxStalledChanges = 1000
)

// unstored is what calls have done that the server does not have yet.
type unstored struct {
	// progress is set while the draft's ledger holds an outcome or a step that is not stored.
	progress bool
	// checkpointAt is when to store it if a handler is still running then, or zero.
	checkpointAt time.Time
	// closed holds the calls that a refusal may yet turn into failures.
	closed []*Attempt
	// editor is the call whose edit was last sent.
	editor *Attempt
	// parked holds edits that a deletion has stopped waiting for.
	parked []*Attempt
	// byEvent and byDaemon say that such a handler's changes are among those unstored.
	byEvent, byDaemon bool
}

func (s *step) hasUnstored() bool {
	w := s.work
	return w.progress || w.draft.Changes() > 0 || w.call != nil
}

// isStalled reports whether outcomes cannot be stored just now. No handler is called
// then, since a crash would repeat ever more. Timers and deletions are exempt: the
// first are repeated anyway, and the second must not be held up.
func (s *step) isStalled() bool {
	return s.hasFailed(committing) && s.hasUnstored() && !s.base().Deleting
}

func (s *step) commitOf(ready metav1.Condition) draft.Commit {
	return draft.Commit{Layout: s.layout(), Ready: ready, Now: s.Now}
}

// commit stores the draft's status and ledger, and writes nothing if they are stored.
func (s *step) commit(ready metav1.Condition) progress {
	w := s.work
	if trials := w.refused; trials != nil {
		if w.refused = nil; trials.All.Base == s.base() {
			return s.ask(committing, *trials)
		}
	}
	if s.hasFailed(committing) {
		return failed
	}
	request, err := w.draft.NextCommit(s.commitOf(ready))
	if refused, ok := errors.AsType[*draft.RefusedError](err); ok {
		s.retract(refused)
		return underway
	}
	p := s.write(committing, request, err)
	if p == finished {
		s.committed()
	}
	return p
}

func (s *step) committed() {
	w := s.work
	if w.unstored = (unstored{parked: w.parked}); w.failed == 0 && len(w.parked) == 0 {
		w.failures = 0
	}
}

// checkpoint stores everything so far, although more may be due or running.
func (s *step) checkpoint() progress {
	if s.hasNewerLedger() {
		return s.write(committing, nil, s.work.draft.Found().Err)
	}
	next, problem := s.plan()
	if problem != nil {
		return s.showProblem(problem)
	}
	return s.commit(s.ready(next))
}

func (s *step) nextCheckpoint() time.Time {
	if at := s.work.checkpointAt; at.After(s.Now) && s.work.call != nil {
		return at
	}
	return time.Time{}
}

// attendCall stores the progress so far if the current call takes its time, or its edits do.
func (s *step) attendCall() {
	if at := s.work.checkpointAt; at.IsZero() || s.Now.Before(at) || s.checkpoint() != underway {
		s.pause()
	}
}

// flush writes a call's edits to spec and metadata. Only then does it give the draft
// the rest, and record the steps, since a retry will skip those.
func (s *step) flush(a *Attempt) progress {
	w, d := s.work, s.work.draft
	w.byEvent = w.byEvent || a.Handler.Cause == registry.Event && len(a.changes.Edits)+len(a.changes.Conditions) > 0
	w.byDaemon = w.byDaemon || a.isDaemon() && len(a.changes.Edits)+len(a.changes.Conditions)+len(a.changes.Results) > 0
	for len(a.changes.Edits) > 0 {
		if a.failedRound == w.round+1 {
			return failed
		}
		request, err := d.EditRequest(a.changes.Edits[0])
		switch {
		case err != nil:
			a.refuseEdit(err)
			return underway
		case request != nil:
			w.editor, a.changes.Edits[0] = a, request.Edit
			return s.write(editing, request, nil)
		}
		a.changes.Edits = a.changes.Edits[1:]
	}
	var err error
	for _, result := range a.changes.Results {
		err = errors.Join(err, d.SetResult(a.Handler, result))
	}
	for _, condition := range a.changes.Conditions {
		err = errors.Join(err, d.SetCondition(a.Handler.ID, condition, s.generationOf(a), s.Now))
	}
	if a.changes = (draft.Changes{}); err != nil {
		a.refusal, a.steps = err, nil
		return underway
	}
	for _, save := range a.steps {
		_ = s.gather() // a filter's failure shows in the plan that follows
		a.finishStep(s.input(), save.Step, save.Value)
		w.progress = true
	}
	a.steps = nil
	return finished
}

// generationOf is the generation that a call's conditions speak of.
func (s *step) generationOf(a *Attempt) int64 {
	if a.isDaemon() || a.Left.Essence == s.base().Essence() {
		return s.base().Generation
	}
	return a.start.Object.Generation
}

func (a *Attempt) refuseEdit(cause error) {
	a.changes.Edits, a.refusal, a.steps = a.changes.Edits[1:], cause, nil
}

// editStored notes that a request has turned its base into after.
func (s *step) editStored(request *draft.Request, after *object.Object) {
	for _, a := range slices.Concat(s.openCalls(), s.work.parked) {
		if len(a.changes.Edits) > 0 && a.changes.Edits[0] == request.Edit {
			a.changes.Edits = a.changes.Edits[1:]
			if !a.Left.IsZero() {
				a.Left = a.Left.Edited(snapshot.State{Essence: request.Base.Essence()}, snapshot.State{Essence: after.Essence()})
			}
		}
	}
}

// mustNotWait reports whether a deletion goes on although a call's write has failed.
func (s *step) mustNotWait(a *Attempt) bool {
	return s.base().Deleting && (!a.start.Object.Deleting || s.work.failures >= patientRounds)
}

// park sets a call's edits aside. They are tried again at the start of each round, so
// they are lost only if the server takes the finalizer's removal and not them.
func (s *step) park(a *Attempt) {
	parked := &Attempt{Handler: a.Handler, run: run{start: a.start, changes: draft.Changes{Edits: a.changes.Edits}, failedRound: a.failedRound}}
	s.work.parked, a.changes.Edits = append(s.work.parked, parked), nil
}

func (s *step) retryParkedEdits() bool {
	w := s.work
	if len(w.parked) == 0 {
		return false
	}
	p := s.flush(w.parked[0])
	if p == finished {
		w.parked = w.parked[1:]
	}
	return p != failed
}

// take adds a call's changes to those that await storing. A resource's record goes
// into the ledger at once: what it says of the outside is true whatever else fails.
func (s *step) take(a *Attempt, changes draft.Changes) {
	if changes.Resource != nil && s.work.draft.Ledger != nil {
		in := s.input()
		record := in.record(a.Handler)
		a.record.Resource, record.Resource, s.work.progress = *changes.Resource, *changes.Resource, true
		in.put(a.Handler, record)
	}
	switch a.echo {
	case eventEcho:
		return
	case ownEcho:
		changes.Results = nil
	case notAnEcho:
	}
	a.changes.Add(changes)
}
