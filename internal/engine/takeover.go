package engine

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
)

// A takeover is up to three writes: our ledger, then the removal of Kopf's state
// from status, then that of its annotations and finalizer. Nothing of Kopf's goes
// before the ledger is stored, and nothing of it is read after, so a crash between
// any two leaves only removals to repeat.

// readKopf starts the ledger from Kopf's state, if the object has that and no
// ledger, and lets Kopf's finalizer serve as ours. The facts must be gathered.
func (p *pass) readKopf() *problem {
	settings, draft := p.kind.engine.Takeover, p.draft
	if settings == nil {
		return nil
	}
	draft.StandIn = ""
	stored := draft.Found().Ledger != nil || draft.Ledger != nil && draft.Ledger.Serial > 0
	if !stored && !slices.Contains(p.facts.Matches, true) {
		return nil
	}
	finalizer := settings.FinalizerName()
	held := slices.Contains(draft.Base().Finalizers(), finalizer)
	if held && finalizer != p.kind.engine.Name.Finalizer() {
		draft.StandIn = finalizer
	}
	p.facts.HasFinalizer = draft.HasFinalizer()
	if stored || draft.Ledger != nil && p.hasBegun() {
		return nil
	}
	// A finalizer alone gets a ledger too, or it would be taken to mean that some
	// delete handler is owed. Kopf also adds it for timers.
	state := settings.Find(p.kind.Kind, draft.Base())
	if state.IsEmpty() && (!held || draft.Ledger != nil) {
		return nil
	}
	var err error
	if draft.Ledger, err = state.Ledger(draft.Salt()); err != nil {
		return &problem{"UnclearKopfState", err}
	}
	return nil
}

// hasKopfState reports whether there is state that a blank ledger would hide for good.
func (p *pass) hasKopfState() bool {
	settings := p.kind.engine.Takeover
	return settings != nil && !settings.Find(p.kind.Kind, p.draft.Base()).IsEmpty()
}

// hasBegun reports whether the draft's ledger may hold outcomes of this process.
// Until then it is made anew, since a conflict may have brought newer state.
func (p *pass) hasBegun() bool {
	return p.progress || slices.ContainsFunc(p.called, func(h *registry.Handler) bool { return h.Cause != registry.Event })
}

// finishTakeover removes Kopf's state once ours is stored. It reports whether it wrote.
func (p *pass) finishTakeover(next plan.Plan) (moved bool, err error) {
	settings, draft, ctx := p.kind.engine.Takeover, p.draft, p.kind.engine.writes
	if settings == nil || draft.Ledger == nil || draft.Found().Ledger == nil && !slices.Contains(p.facts.Matches, true) {
		return false, nil
	}
	before := draft.Base()
	state := settings.Find(p.kind.Kind, before)
	// On an object that is being deleted, Kopf's finalizer stays until ours would go.
	swaps := draft.StandIn != "" && !p.facts.Deleting
	if state.IsEmpty() && !swaps {
		return false, nil
	}
	if draft.Found().Ledger == nil {
		return true, p.commit(next.Ready())
	}
	defer p.pace()()
	if removal := state.StatusRemoval(); removal != nil {
		// Where the server ignores the write, the rest must still be done.
		if err := draft.PatchStatus(ctx, removal); err != nil || draft.Base() != before {
			return true, err
		}
	}
	removal := state.AnnotationRemoval()
	if removal == nil && !swaps {
		return false, nil
	}
	wanted := next.Finalizer == plan.Add || p.facts.HasFinalizer && (next.Finalizer != plan.Remove || p.facts.Deleting)
	err = draft.SetFinalizer(ctx, wanted, removal)
	if err != nil || draft.Base() == before {
		return false, err
	}
	p.kind.objectLog(before).Info("Took the object over from Kopf")
	return true, nil
}
