package plan

import (
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// MoveVersion restates in.Ledger in the kind's version, so that the move alone
// calls no handler. inOldVersion is the object's present state in the ledger's
// version, or zero if that cannot be had; the generation then has to tell.
func MoveVersion(in Input, inOldVersion snapshot.State) {
	l, current, salt := in.Ledger, in.Object.State, in.Object.Salt
	if inOldVersion.IsZero() && l.Generation == in.Object.Generation {
		inOldVersion = withLabelsOf(current, l.Settled)
	}
	sameAsNow := func(s snapshot.State) bool {
		return !inOldVersion.IsZero() && (s == inOldVersion || !inOldVersion.Digested() && len(salt.Diff(s, inOldVersion, nil)) == 0)
	}
	for _, record := range l.Clone().Records {
		// A handler that has seen all there is to see at its own paths has nothing to do.
		if h := in.Kind.Handler(record.ID); h != nil && !record.Base.IsZero() && len(h.Fields) > 0 && !record.State.Unfinished() &&
			sameAsNow(l.Settled) && len(salt.Diff(record.Base, l.Settled, h.Fields)) == 0 {
			record.Base = l.Settled
			l.Put(record)
		}
	}
	if !inOldVersion.IsZero() && !inOldVersion.Digested() {
		carry(in, inOldVersion, current)
	}
	l.MapStates(func(s snapshot.State) snapshot.State {
		if sameAsNow(s) {
			return current
		}
		s.Foreign = true
		return s
	})
	l.Version = in.Kind.GVK.Version
}

// withLabelsOf returns state with the labels and annotations of current, which
// the generation does not cover.
func withLabelsOf(current, state snapshot.State) snapshot.State {
	if state.IsZero() || state.Digested() {
		return state
	}
	essence := jsondoc.Parse(state.Essence)
	delete(essence, "metadata")
	if metadata, exists := jsondoc.Parse(current.Essence)["metadata"]; exists {
		essence["metadata"] = metadata
	}
	state.Essence = jsondoc.Text(essence)
	return state
}

// moveVersion is finished once the ledger is in the version that this build handles.
func (s *step) moveVersion() progress {
	l := s.work.draft.Ledger
	if l == nil || l.Version == s.kind.GVK.Version || s.gather() != nil {
		return finished
	}
	if len(l.Records) == 0 && l.Settled.IsZero() {
		l.Version = s.kind.GVK.Version
		return finished
	}
	return s.read(Read{Version: l.Version})
}

// readInVersion takes the object in the ledger's version, or nil if that is no longer served.
func (s *step) readInVersion(old *object.Object) {
	var state snapshot.State
	if old != nil {
		state = snapshot.Take(old, s.kind.Watched)
	}
	MoveVersion(s.input(), state)
}
