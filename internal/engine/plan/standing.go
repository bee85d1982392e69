package plan

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// The reasons for a call that the commands go by.
const (
	IsBackfilled    = "it is backfilled"
	WaitIsOver      = "its wait is over"
	RetryIsDue      = "its retry is due"
	OperatorStarted = "the operator started"
)

// stand works out one handler's standing, as if it were the only one.
func (p *planner) stand(i int, h *registry.Handler) Standing {
	s := Standing{Handler: h, Record: p.record(h), Phase: Settled}
	s.Backfill = p.isBackfill(h, s.Record)
	slot := p.Memory.Slot(h)
	matches := p.matches(i)
	if h.HoldsFinalizer() {
		// Without the finalizer we never took the object, or someone released it.
		releasing := !p.Object.Deleting && p.Kind.Unmatched != registry.CleanUpAndRelease
		matches = s.Record.State != ledger.Idle && p.Object.HasFinalizer && !releasing
	}
	switch {
	case !matches:
		s.Phase = Unmatched
	case slot.Running:
		s.Phase = Running
	case s.Record.State == ledger.Done:
	case h.HoldFor != nil:
		s.Phase, s.Why = Blocked, h.HoldFor.ID
		if resource := h.HoldFor; resource.BestEffort && p.record(resource).State == ledger.Failed && p.record(resource).Target == p.target(resource, p.Object.State) {
			s.Phase = Settled
		}
	case s.Backfill && s.Record.State == ledger.Idle:
		s.Phase, s.Why = Due, IsBackfilled
	case s.Record.State == ledger.Owed:
		s.Phase, s.Why = Due, "it has not completed yet"
	case s.Record.State != ledger.Idle:
		p.resume(&s, slot)
	default:
		p.begin(&s, slot)
	}
	return s
}

// resume decides when work that failed or waits goes on.
func (p *planner) resume(s *Standing, slot Slot) {
	s.Phase = Due
	switch {
	case p.Object.Gone && s.Record.State != ledger.Failed:
		s.Why = "it is the last chance"
	case s.Record.State == ledger.Waiting:
		s.At, s.Why = slot.waitUntil, WaitIsOver
	case s.Record.Target != p.target(s.Handler, p.stateFor(s.Handler, s.Record)):
		s.Why = "the object changed since it failed"
	case slot.poked:
		s.Why = "a child or related object changed since it failed"
	case s.Record.State == ledger.Retrying:
		s.At, s.Why = s.Record.Next.Time(), RetryIsDue
	case s.Handler.Cause == registry.Sync && slot.lastEnd.IsZero():
		// Only a call can tell which related objects might mend it.
		s.Why = OperatorStarted
	default:
		s.Phase = Resting
	}
	if s.At.After(p.Now) {
		s.Phase, s.Why = Later, ""
	}
}

// begin decides whether an idle handler has new work.
func (p *planner) begin(s *Standing, slot Slot) {
	h := s.Handler
	switch h.Cause {
	case registry.Update:
		s.Why = p.updateReason(s)
	case registry.Delete:
		s.Why = "the object is being deleted"
	case registry.Daemon:
		s.Why = "it is not running"
	case registry.Resume:
		if p.Memory.Resumed || p.Memory.Inherited && !p.anyMatch(func(h *registry.Handler) bool { return h.Cause == registry.Create }) {
			s.Why = OperatorStarted
		}
	case registry.Sync:
		switch {
		case h.Resource != nil && p.Ledger != nil && p.Ledger.Leaving:
			s.Why = "the object is being released"
		case slot.lastEnd.IsZero():
			s.Why = "it has not run since the operator started"
		case slot.syncedOn != essenceID(p.Object.State):
			s.Why = "the object changed"
		case slot.poked:
			s.Why = "a child or related object changed"
		case slot.againAt.After(p.Now):
			s.At = slot.againAt
		case !slot.againAt.IsZero():
			s.Why = "it asked to be called again"
		}
	case registry.Timer:
		s.Why = "its time has come"
		if s.At = h.Schedule.Next(p.Memory.history(h, p.Object.UID)); slot.againAt.After(s.At) {
			s.At = slot.againAt
		}
		if s.At.After(p.Now) {
			s.Phase, s.Why = Later, ""
		}
	}
	if s.Why != "" {
		s.Phase = Due
	}
}

func (p *planner) updateReason(s *Standing) string {
	h, base := s.Handler, p.Ledger.Baseline(s.Record)
	first := s.Record.First && hasValue(h, p.Object.State)
	if base.IsZero() || !first && !s.Record.First && len(p.Object.Salt.Diff(base, p.Object.State, h.Fields)) == 0 {
		return ""
	}
	if first == s.Record.First && p.makesTransitions(h, base, first) {
		if first {
			return "the field has its first value"
		}
		return "the object changed"
	}
	// Passed over, so that the next change is judged from here.
	s.Record.First, s.Record.Base = false, p.Object.State
	p.put(h, s.Record)
	return ""
}

func hasValue(h *registry.Handler, state snapshot.State) bool {
	return slices.ContainsFunc(h.Fields, func(path fieldpath.Path) bool { return state.Value(path) != nil })
}

func (p *planner) makesTransitions(h *registry.Handler, base snapshot.State, first bool) bool {
	for _, t := range h.Transitions {
		var holds bool
		switch {
		case !first && len(p.Object.Salt.Diff(base, p.Object.State, []fieldpath.Path{t.Path})) == 0:
		case !t.OnOld:
			holds = t.Want.Accepts(p.Object.State.Value(t.Path))
		case first:
			holds = t.Want.Accepts(nil)
		default:
			holds = p.Object.Salt.Had(base, t.Path, t.Want.Value) != t.Want.AnyValue
		}
		if !holds {
			return false
		}
	}
	return true
}

// target identifies what a failed attempt was up against. When it changes, the
// handler is tried again at once.
func (in *Input) target(h *registry.Handler, state snapshot.State) string {
	salt := in.Object.Salt
	text := salt.Fingerprint(state, nil) + in.Object.Nudge
	if outside := outsideEssence(h.Fields); len(outside) > 0 {
		text += salt.Fingerprint(state, outside)
	}
	return salt.Hash(text)
}

// stateFor is the object's state, in the spelling that a record's digests were made
// from if there is one. Versions of Kubernetes differ in the nulls that they send.
func (in *Input) stateFor(h *registry.Handler, record ledger.Record) snapshot.State {
	if record.Target == "" && record.StepsOn == "" {
		return in.Object.State
	}
	for state := range in.Object.State.Spellings() {
		if record.Target == in.target(h, state) || record.StepsOn == in.Object.Salt.Fingerprint(state, h.Fields) && record.Target == "" {
			return state
		}
	}
	return in.Object.State
}

func outsideEssence(paths []fieldpath.Path) []fieldpath.Path {
	return slices.DeleteFunc(slices.Clone(paths), object.InEssence)
}
