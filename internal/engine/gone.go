package engine

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/ledger"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/plan"
	"github.com/gopf-dev/gopf/internal/registry"
)

// noteOverlooked takes the object of a Deleted event. The server does not look for
// finalizers again once it has decided on a deletion, so ours can arrive too late:
// https://github.com/kubernetes/kubernetes/issues/77988. With a selector, the same
// event may only mean that the object has left it.
func (k *kind) noteOverlooked(last *object.Object) {
	if last.Deleting || k.Selector != nil || !slices.Contains(last.Finalizers(), k.engine.Name.Finalizer()) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if l := k.lives[last.Key()]; l != nil && !l.ended && l.object.UID == last.UID {
		l.overlooked = true
	}
}

// callLast makes the calls for an object that is gone: its remaining events, and
// the delete handlers that no finalizer has waited for. Nothing can be stored any more.
func (p *pass) callLast() {
	p.mu.Lock()
	defer p.mu.Unlock()
	k, last := p.kind, p.kind.newest(p.life)
	p.draft, p.progress = nil, false
	p.reportLastCall()
	if last.Annotation(k.engine.Name.Paused()) == "true" {
		return
	}
	for len(p.events) > 0 && k.engine.running.Err() == nil {
		p.callForEvent()
		p.reportLastCall()
	}
	p.callLastDeleteHandlers(last)
}

func (p *pass) callLastDeleteHandlers(last *object.Object) {
	k := p.kind
	k.mu.Lock()
	done, deleted, overlooked := slices.Clone(p.life.rare().deleted), p.life.deleted, p.life.overlooked
	k.mu.Unlock()
	if !deleted || !k.selects(last) {
		return
	}
	if overlooked {
		k.objectLog(last).Info("The API server deleted the object in spite of the finalizer; its delete handlers get one attempt each")
	}
	stored := ledger.Find(last.Ledgers(k.engine.Name), last.UID).Ledger
	unfinished := map[string]bool{}
	for _, h := range k.Handlers {
		due := h.NoFinalizer || overlooked && h.Cause == registry.Delete && h.HoldFor == nil
		state := stored.Record(h.ID).State
		if !due || slices.Contains(done, h) || state == ledger.Done || state == ledger.Failed || k.engine.running.Err() != nil {
			continue
		}
		if slices.ContainsFunc(h.After, func(id string) bool { return unfinished[id] }) {
			unfinished[h.ID] = true
		} else if c := p.prepareUnplanned(h, last); c != nil {
			p.invoke(c)
			p.reportLastCall()
			unfinished[h.ID] = c.outcome.Verdict != plan.Succeeded && !h.BestEffort
		}
	}
}

func (p *pass) reportLastCall() {
	if p.closing != nil {
		p.closing.report()
		p.closing = nil
	}
}
