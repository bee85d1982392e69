package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/engine/draft"
)

const (
	// maxFruitless is how many requests a visit makes with no call between them before it gives its worker up.
	maxFruitless = 30
	// patientRounds is how often a write of a delete handler fails before the deletion goes on without it.
	patientRounds = 3
	// roundsAtStop is how often a write fails before the operator stops without it. They take under a second.
	roundsAtStop = 4
)

var (
	errContended = errors.New("the object keeps changing on the server")
	errNotServed = errors.New("the kind is not served")
	errUnwatched = errors.New("its ledger is older than one seen before, and is not put back until the watch shows that the cluster was not restored")
	// ErrGone says that the object no longer exists.
	ErrGone = errors.New("the object no longer exists")
)

// progress is how far something has come that takes requests.
type progress int

const (
	finished progress = iota
	// underway says to return to Step: a request has been asked for, or the state has changed.
	underway
	// failed says that it is not tried again before the next round.
	failed
)

// purpose is what a request is for, or a set of such.
type purpose uint8

const (
	reading purpose = 1 << iota
	editing
	committing
	finalizing
	erasing
)

// requests is the state of an object's dealings with the server. They go in rounds.
// A purpose that fails waits for the next round, and keeps no other from being tried.
type requests struct {
	// asked is the effect that awaits its Reply, and askedFor its purpose.
	asked     Effect
	askedFor  purpose
	fruitless int
	// refused is a commit whose refusal is yet to be diagnosed.
	refused *Diagnose

	round int
	// failed holds the purposes that have failed in this round, and failure the first cause.
	failed  purpose
	failure error
	// failures counts the rounds in a row that had one.
	failures int
	retryAt  time.Time
	// stopping is set once the order to stop has begun a round.
	stopping bool
}

// retryNow starts a new round.
func (s *step) retryNow() {
	w := s.work
	w.round, w.failed, w.failure = w.round+1, 0, nil
	s.reconsider()
}

func (s *step) retryWhenDue() {
	w := s.work
	if s.Stopping && !w.stopping {
		w.stopping, w.failures = true, 0
		s.retryNow()
	} else if w.failed != 0 && !s.Now.Before(w.retryAt) {
		s.retryNow()
	}
}

// hasHadLastChance reports whether a stop has waited long enough for what is unstored.
func (s *step) hasHadLastChance() bool { return s.work.stopping && s.work.failures >= roundsAtStop }

func (s *step) nextRetry() time.Time {
	if s.work.failed == 0 {
		return time.Time{}
	}
	return s.work.retryAt
}

func (s *step) fail(p purpose, cause error) progress {
	w := s.work
	if w.failed == 0 {
		w.failures, w.failure = w.failures+1, cause
	}
	w.retryAt, w.fruitless = s.Now.Add(Delay(100*time.Millisecond, 10*time.Second, w.failures)), 0
	if w.failed |= p; p == editing {
		w.editor.failedRound = w.round + 1
	}
	return failed
}

// hasFailed is never true for editing, since each call's edits fail by themselves.
func (s *step) hasFailed(p purpose) bool { return s.work.failed&p&^editing != 0 }

func (s *step) ask(p purpose, request Effect) progress {
	w := s.work
	if s.hasFailed(p) {
		return failed
	}
	if w.fruitless++; w.fruitless > maxFruitless {
		return s.fail(p, errContended)
	}
	w.asked, w.askedFor = request, p
	s.emitLast(request)
	return underway
}

func (s *step) read(read Read) progress {
	read.Base = s.base()
	return s.ask(reading, read)
}

// write takes what a method of the draft returns.
func (s *step) write(p purpose, request *draft.Request, err error) progress {
	switch {
	case s.hasFailed(p):
		return failed
	case errors.Is(err, draft.ErrLayoutNeeded):
		return s.findLayout(p)
	case err != nil:
		return s.fail(p, err)
	case request == nil:
		return finished
	case s.work.draft.Restoring() && !s.Watching:
		return s.fail(p, errUnwatched)
	}
	return s.ask(p, Write{request, s.mayGuess(request)})
}

// mayGuess allows a guess at the status only for the write that ends a visit: no handler
// goes on in the belief that a step or an outcome is stored.
func (s *step) mayGuess(request *draft.Request) bool {
	watched := s.Watching && s.mayCall() && s.kind.Selects(s.base())
	return watched && !s.work.draft.Restoring() && (request.Subresource == "" || s.work.ending != nil && !s.kind.readsStatus)
}

func (n Misguessed) tell(s *step) { s.work.draft.NoteAltered(n.Guess, n.Stored) }

func (r Reply) tell(s *step) {
	w := s.work
	asked, p := w.asked, w.askedFor
	w.asked = nil
	switch r.Result {
	case NotFound:
		s.presence = max(s.presence, Missing)
		return
	case Conflict:
		if !r.Object.Same(s.base()) {
			s.rebase(r.Object)
		}
		return
	case Unanswered:
		if write, isWrite := asked.(Write); isWrite {
			w.draft.Unanswered(write.Request)
		}
		s.fail(p, r.Err)
		return
	case Accepted, Invalid, Denied, TooLarge:
	}
	switch asked := asked.(type) {
	case Write:
		s.answered(p, asked.Request, r)
	case Read:
		s.wasRead(asked, r)
	case FindLayout:
		s.layoutFound(r)
	case Diagnose:
		s.diagnosed(asked, r)
	case CheckTarget:
		s.targetChecked(asked.Target, r.Admits)
	case CountDependents:
		s.dependentsCounted(r.Dependents)
	}
}

func (s *step) wasRead(read Read, r Reply) {
	if read.Version != "" {
		s.readInVersion(r.Object)
		return
	}
	if r.Object != nil && !r.Object.Same(s.base()) {
		s.rebase(r.Object)
		if read.IfLagging { // what this process concluded from the old version is void
			s.memory = Memory{Inherited: s.memory.Inherited}
		}
	}
	s.trust = trusted
}

// answered takes in the server's answer to a write.
func (s *step) answered(p purpose, request *draft.Request, r Reply) {
	w, d := s.work, s.work.draft
	switch {
	case r.Result == Accepted:
		s.accepted(p, request, r)
	case p == editing:
		w.editor.refuseEdit(r.Err)
	case r.Result == TooLarge:
		if err := d.Shrink(request, r.Err); err != nil {
			s.fail(p, err)
		}
	case request.Status != nil && len(d.Authors()) > 0 && (r.Result != Denied || !s.isProbeDenied()):
		w.refused = diagnosis(d, request, r.Err)
	default: // what is refused is our own part, so the schema may not be what it was
		s.forgetLayout()
		s.fail(p, r.Err)
	}
}

func (s *step) accepted(p purpose, request *draft.Request, r Reply) {
	w, d := s.work, s.work.draft
	err := d.Accepted(request, r.Object)
	if s.base() != request.Base {
		s.noteOwnWrite()
		if p == editing && w.editor.isDaemon() || p == committing && w.byDaemon {
			s.noteForeign(request.Base) // a handler may be waiting for just that
		}
	}
	switch {
	case errors.Is(err, draft.ErrLayoutChanged):
		s.forgetLayout()
	case err != nil:
		s.fail(p, err)
	case p == editing:
		s.editStored(request, s.base())
	case p == committing && d.Changes() == 0 && !d.LedgerUnsaved():
		s.committed()
	case p == erasing: // if it matches again, it is a new object
		s.memory = Memory{}
	case p == finalizing && s.base().Deleting && !d.HasFinalizer():
		w.progress = false // the finalizer's absence says it all
	case request.Base == w.kopfMetadataOn && s.base() != request.Base:
		s.emit(Note{"Took the object over from Kopf"})
	}
}

func diagnosis(d *draft.Draft, refused *draft.Request, refusal error) *Diagnose {
	authors := d.Authors()
	trials := &Diagnose{Refusal: refusal, All: d.Trial(refused, authors...), None: d.Trial(refused)}
	for i, author := range authors {
		others := slices.Delete(slices.Clone(authors), i, i+1)
		trials.Suspects = append(trials.Suspects, Suspect{author, d.Trial(refused, author), d.Trial(refused, others...)})
	}
	return trials
}

// diagnosed blames a handler only if the server takes a write without its changes.
// Any other refusal may pass, so every outcome is kept.
func (s *step) diagnosed(asked Diagnose, r Reply) {
	if r.Author != "" {
		s.work.draft.Refuse(r.Author, r.Err)
		return
	}
	s.forgetLayout()
	s.fail(committing, asked.Refusal)
}
