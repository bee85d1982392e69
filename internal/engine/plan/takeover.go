package plan

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
)

// A takeover is up to three writes: our ledger, then the removal of Kopf's state
// from status, then that of its annotations and finalizer. Nothing of Kopf's goes
// before the ledger is stored, and nothing of it is read after, so a crash between
// any two leaves only removals to repeat.

// readKopf starts the ledger from Kopf's state, if the object has that and no
// ledger, and lets Kopf's finalizer serve as ours. The facts must be gathered.
func (s *step) readKopf() *Problem {
	settings, w, d := s.kind.Takeover, s.work, s.work.draft
	if settings == nil || w.facts.Gone {
		return nil
	}
	d.StandIn = ""
	stored := d.Found().Ledger != nil || d.Ledger != nil && d.Ledger.Serial > 0
	if !stored && !slices.Contains(w.facts.Matches, true) {
		return nil
	}
	finalizer := settings.FinalizerName()
	hasTheirs := slices.Contains(s.base().Finalizers(), finalizer)
	if hasTheirs && finalizer != s.kind.Operator.Finalizer() {
		d.StandIn = finalizer
	}
	w.facts.HasFinalizer = d.HasFinalizer()
	// Until a handler has been called the ledger is made anew, since a conflict may have brought newer state.
	if stored || d.Ledger != nil && (w.progress || slices.ContainsFunc(w.called, func(h *registry.Handler) bool { return h.Cause != registry.Event })) {
		return nil
	}
	// A finalizer alone gets a ledger too, or it would be taken to mean that some
	// delete handler is owed. Kopf also adds it for timers.
	state := settings.Find(s.kind.Kind.Kind, s.base())
	if state.IsEmpty() && (!hasTheirs || d.Ledger != nil) {
		return nil
	}
	var err error
	if d.Ledger, err = state.Ledger(d.Salt()); err != nil {
		return &Problem{"UnclearKopfState", err}
	}
	return nil
}

// hasKopfState reports whether there is state that a blank ledger would hide for good.
func (s *step) hasKopfState() bool {
	return s.kind.Takeover != nil && !s.kind.Takeover.Find(s.kind.Kind.Kind, s.base()).IsEmpty()
}

// finishTakeover removes Kopf's state once ours is stored. Each removal is sent once
// for a version, so that the rest is done even where the server ignores one.
func (s *step) finishTakeover(next Plan) progress {
	settings, w, d := s.kind.Takeover, s.work, s.work.draft
	if settings == nil || d.Ledger == nil || d.Found().Ledger == nil && !slices.Contains(w.facts.Matches, true) {
		return finished
	}
	state := settings.Find(s.kind.Kind.Kind, s.base())
	// On an object that is being deleted, Kopf's finalizer stays until ours would go.
	swaps := d.StandIn != "" && !w.facts.Deleting
	switch {
	case state.IsEmpty() && !swaps:
		return finished
	case d.Found().Ledger == nil:
		return s.commit(next.Ready())
	case s.layout() == nil:
		return s.findLayout(committing)
	case state.StatusRemoval() != nil && w.kopfStatusOn != s.base():
		w.kopfStatusOn = s.base()
		return s.write(committing, d.StatusRequest(s.layout(), state.StatusRemoval()), nil)
	case s.hasFailed(committing):
		return failed
	case state.AnnotationRemoval() == nil && !swaps, w.kopfMetadataOn == s.base() && !s.hasFailed(finalizing):
		return finished
	}
	w.kopfMetadataOn = s.base()
	wanted := next.Finalizer == Add || w.facts.HasFinalizer && (next.Finalizer != Remove || w.facts.Deleting)
	request, err := d.FinalizerRequest(s.layout(), wanted, state.AnnotationRemoval())
	return s.write(finalizing, request, err)
}
