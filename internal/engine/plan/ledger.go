package plan

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

func (in *Input) record(h *registry.Handler) ledger.Record {
	if h.IsStored() {
		return in.Ledger.Record(h.ID)
	}
	if record := in.Memory.Slot(h).record; record != nil {
		return *record
	}
	return ledger.Record{ID: h.ID}
}

func (in *Input) put(h *registry.Handler, record ledger.Record) {
	record.Cause = h.Cause.String()
	if h.IsStored() {
		in.Ledger.Put(record)
	} else {
		in.Memory.edit(h).record = &record
	}
}

func (p *planner) anyMatch(accepts func(*registry.Handler) bool) bool {
	for i, h := range p.Kind.Handlers {
		if p.matches(i) && accepts(h) {
			return true
		}
	}
	return false
}

func (p *planner) needsLedger() bool {
	if p.Object.Deleting {
		return p.Object.HasFinalizer || p.anyMatch(func(h *registry.Handler) bool { return h.Cause == registry.Delete && h.NoFinalizer || h.WhileDeleting })
	}
	return p.Object.HasFinalizer && p.Kind.Unmatched != registry.KeepUnmatched ||
		p.anyMatch(func(h *registry.Handler) bool { return h.IsStored() && !h.NoFinalizer })
}

func (p *planner) wanted() bool {
	return p.anyMatch(func(h *registry.Handler) bool { return h.Cause != registry.Event })
}

// openLedger starts the ledger if one is needed, and brings it in line with this
// build's handlers.
func (p *planner) openLedger() {
	fresh := p.Ledger == nil
	if fresh {
		if !p.needsLedger() {
			return
		}
		p.Ledger = &ledger.Ledger{UID: p.Object.UID, Version: p.Kind.GVK.Version, Requiring: len(p.Object.Targets) > 0}
	}
	p.adoptRecords()
	if p.Kind.Has(registry.Update) {
		p.Ledger.MapStates(func(s snapshot.State) snapshot.State { return s.Watching(p.Object.State, p.Object.Salt) })
	} else {
		p.Ledger.Settled, p.Ledger.Generation = snapshot.State{}, 0
	}
	// A finalizer without a ledger says that some delete handler is owed, but not
	// which. If the filters do not tell either, skipping any could leak.
	oweAll := fresh && p.Object.HasFinalizer && !p.Object.Copied && !p.anyMatch((*registry.Handler).HoldsFinalizer)
	for i, h := range p.Kind.Handlers {
		owed := h.Cause == registry.Create && !p.Ledger.Created && !p.Object.Deleting ||
			h.HoldsFinalizer() && (p.Object.Matches[i] || oweAll) && !p.Ledger.Leaving && (p.Object.HasFinalizer || !p.Object.Deleting)
		if record := p.record(h); owed && record.State == ledger.Idle {
			record.State = ledger.Owed
			p.put(h, record)
		}
		if record := p.record(h); h.Resource != nil && fresh {
			record.Resource.Stage = ledger.Unmade
			p.put(h, record)
		}
	}
	if p.Object.Deleting {
		return
	}
	if p.Ledger.Unmatched = !p.wanted(); p.Ledger.Unmatched && p.Kind.Unmatched != registry.KeepUnmatched {
		p.Ledger.Leaving = true
	}
	if p.unadmitted = p.isUnadmitted(); !p.Ledger.Leaving && !p.unadmitted {
		p.finishCreation()
	}
}

// adoptRecords follows renamed handlers and drops those that are gone.
func (p *planner) adoptRecords() {
	current := func(record ledger.Record) bool {
		h := p.Kind.Handler(record.ID)
		return h != nil && h.Cause.String() == record.Cause
	}
	if !slices.ContainsFunc(p.Ledger.Records, func(record ledger.Record) bool { return !current(record) }) {
		return
	}
	records := p.Ledger.Records
	p.Ledger.Records = nil
	for _, record := range records {
		for _, h := range p.Kind.Handlers {
			if slices.Contains(h.Formerly, record.ID) {
				record.ID = h.ID
			}
		}
		if current(record) {
			p.Ledger.Put(record)
		}
	}
}

// finishCreation notes that no matching create handler has work left.
func (p *planner) finishCreation() {
	for i, h := range p.Kind.Handlers {
		if h.Cause == registry.Create && !p.Ledger.Created && p.stand(i, h).Unfinished() {
			return
		}
	}
	// An object that left every filter halfway has not been created.
	if !p.Ledger.Created && !p.wanted() {
		return
	}
	if p.Ledger.Settled.IsZero() {
		p.startBaseline(p.Object.State)
	}
	p.Ledger.Created = true
	p.Ledger.Records = slices.DeleteFunc(p.Ledger.Records, func(record ledger.Record) bool {
		return record.State == ledger.Done && record.Cause == registry.Create.String() && !p.Kind.Handler(record.ID).Backfill
	})
}

// startBaseline sets the state that update handlers start from.
func (in *Input) startBaseline(state snapshot.State) {
	if !in.Kind.Has(registry.Update) {
		return
	}
	in.Ledger.Settled, in.Ledger.Generation = state, in.Object.Generation
	for _, h := range in.Kind.Handlers {
		if h.FirstValue && !in.Ledger.Created {
			record := in.record(h)
			record.First, record.Filled = hasValue(h, state), h.Backfill
			in.put(h, record)
		}
	}
}

// settle moves the settled state up to the object's once no update is left to do.
// A handler that was not called for the difference keeps its own baseline.
func (p *planner) settle() {
	l, current := p.Ledger, p.Object.State
	if l == nil || l.Settled.IsZero() || l.Settled == current || p.anyUnfinished(registry.Create|registry.Update) != nil || !p.wanted() {
		return
	}
	if p.unchanged(l.Settled) {
		return
	}
	previous := l.Settled
	l.Settled, l.Generation = current, p.Object.Generation
	for _, h := range p.Kind.Handlers {
		if h.Cause != registry.Update {
			continue
		}
		record := p.record(h)
		if record.Base.IsZero() {
			record.Base = previous
		}
		if p.sameEssence(record.Base) && len(p.Object.Salt.Diff(record.Base, current, h.Fields)) == 0 {
			record.Base = current
		}
		p.put(h, record)
	}
}

func (in *Input) sameEssence(state snapshot.State) bool {
	return len(in.Object.Salt.Diff(state, in.Object.State, nil)) == 0
}

func (in *Input) unchanged(state snapshot.State) bool {
	return in.sameEssence(state) && len(in.Object.Salt.Diff(state, in.Object.State, in.Kind.WatchedPaths())) == 0
}
