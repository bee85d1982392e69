package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// ending is the end of a visit, as its last plan has it.
type ending struct {
	Rest
	ready metav1.Condition
	// planned is the version that the plan was made on.
	planned *object.Object
}

// conclude ends a visit in which no more handlers can be called. It does not plan again
// after its own write: a webhook that edits the object on each write would never let it end.
func (s *step) conclude(next Plan, again bool) {
	w := s.work
	r := Rest{Wake: next.Wake(), Settled: !slices.ContainsFunc(next.Standings, isUnderway), Marks: s.marks(next), Marked: true}
	r.Patient = !again && !slices.ContainsFunc(next.Standings, isImpatient)
	unsure := false
	for _, standing := range next.Standings {
		if unsure = unsure || standing.Obstacle.Unsure; standing.Obstacle.Dependency != nil {
			r.Awaits = append(r.Awaits, standing.Obstacle.Dependency)
		}
	}
	switch {
	case again:
		r.Wake = s.Now
	case len(w.unseenDependents) > 0 || w.refusedBy != "": // no watch is sure to tell of them
		r.Wake = earliest(r.Wake, s.Now.Add(time.Second))
	}
	if unsure && !s.hasUnstored() {
		r.Settled, r.Patient = false, false
		s.rest(r)
		return
	}
	// An object on its way out that has not our finalizer is written to only for a handler's sake.
	if w.facts.Deleting && !w.facts.HasFinalizer && w.draft.Changes() == 0 && (!w.progress || !w.draft.LedgerUnsaved()) {
		s.rest(r)
		return
	}
	w.ending = &ending{r, s.ready(next), s.base()}
	s.end()
}

func isUnderway(s Standing) bool {
	return s.Phase == Due || s.Phase == Obstructed || s.Phase == Later && s.Record.State != ledger.Idle
}

// isImpatient reports whether a handler has work that is neither done nor waiting.
func isImpatient(s Standing) bool {
	return s.Phase == Due || s.Phase == Later && s.Record.State == ledger.Retrying
}

func (s *step) end() {
	e := s.work.ending
	if s.commit(e.ready) == underway {
		return
	}
	// Filters may read what the write has added to the status, and its echo wakes nothing.
	if s.base() != e.planned && (s.kind.readsStatus || s.gainedDefaults(e.planned)) {
		e.Wake, e.Settled, e.Patient = s.Now, false, false
	}
	s.rest(e.Rest)
}

// gainedDefaults reports whether a write to the status has changed the essence. No webhook
// can do that, but the defaults of a new storage version do, once.
func (s *step) gainedDefaults(before *object.Object) bool {
	layout := s.layout()
	return layout != nil && layout.Ledger && s.base().Guess == object.NoGuess && s.base().Essence() != before.Essence()
}

func (s *step) marks(next Plan) (marks []Mark) {
	stuck := false
	for _, standing := range next.Standings {
		h := standing.Handler
		if h.Resource != nil && standing.Phase != Unmatched && standing.Phase != Dormant {
			state, _ := standing.readiness()
			marks = append(marks, Mark{Kind: MarkResource, Handler: h.ID, State: state})
		}
		if standing.Backfill && standing.Phase != Unmatched && standing.Phase != Dormant {
			marks = append(marks, Mark{Kind: MarkBackfill, Handler: h.ID})
		}
		switch {
		case standing.Phase == Resting:
			marks = append(marks, Mark{Kind: MarkFailed, Handler: h.ID})
		case standing.Unfinished() && standing.Record.State == ledger.Retrying:
			marks = append(marks, Mark{Kind: MarkRetrying, Handler: h.ID})
		default:
			continue
		}
		stuck = stuck || s.base().Deleting && standing.Unfinished() && standing.Handler.DelaysDeletion(s.work.facts.HasFinalizer, s.base())
	}
	if stuck {
		marks = append(marks, Mark{Kind: MarkStuckDeleting})
	}
	return marks
}

// waitsFor reports whether something that must come first has yet to be done. If it
// has failed, that ends the visit.
func (s *step) waitsFor(p progress) bool {
	if p == failed {
		s.rest(Rest{})
	}
	return p != finished
}

// pause waits for news, and keeps the work. It keeps the worker too while a handler
// runs, so that the number of workers bounds the calls. One that is overdue counts no more,
// and one whose step cannot be stored goes on only when a worker answers it.
func (s *step) pause() {
	w := s.work
	awaitsAnswer := slices.ContainsFunc(w.saves, func(save *Save) bool { return save.Attempt == w.call })
	if w.call != nil && w.call.isRunning() && !w.call.overdue && !awaitsAnswer {
		s.emitLast(Await{earliest(s.nextRetry(), s.nextCheckpoint())})
		return
	}
	s.leave(Rest{Wake: earliest(s.nextRetry(), s.nextCheckpoint())})
}

// rest ends a visit. The object becomes idle, unless a request has failed.
func (s *step) rest(r Rest) {
	w := s.work
	switch {
	case w.failed == 0:
	case errors.Is(w.failure, ledger.ErrNoRoom) && !w.progress && w.call == nil:
		r = Rest{Settled: true, Problem: &Problem{"NoRoomForLedger",
			fmt.Errorf("%w, so its handlers are not called: make the object or its annotations smaller", w.failure)}}
	default:
		r.Wake, r.Settled, r.Patient = earliest(r.Wake, s.nextRetry()), false, false
		s.leave(r)
		return
	}
	r.Object, r.Busy, r.Wake = s.base(), s.hasCalls(), earliest(r.Wake, s.nextProbe())
	s.emitLast(r)
	w.draft.Close()
	s.work = nil
}

// leave ends a visit, and keeps the work for the next.
func (s *step) leave(r Rest) {
	w := s.work
	if w.failed != 0 && !errors.Is(w.failure, errContended) && s.presence == Present {
		r.Problem = &Problem{"WriteFailed", w.failure}
	}
	unstored := s.hasUnstored() || len(s.openCalls()) > 0 // a daemon's last edits too
	r.Object, r.Busy = s.base(), s.hasCalls() || s.presence == Present && s.Served && unstored && !s.hasHadLastChance()
	r.Doubted, w.visit, w.fruitless = s.trust == doubted, visit{}, 0
	s.emitLast(r)
}

// earliest takes the zero time for none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
