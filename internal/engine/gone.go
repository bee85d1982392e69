package engine

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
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
// It reports false if a handler must wait for its turn, which wakes the name.
func (p *pass) callLast() (through bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k, last := p.kind, p.kind.newest(p.life)
	p.draft, p.progress = nil, false
	p.reportLastCall()
	if last.Annotation(k.engine.Name.Paused()) == "true" {
		return true
	}
	for len(p.events) > 0 && k.engine.running.Err() == nil {
		p.callForEvent()
		p.reportLastCall()
	}
	return p.callLastDeleteHandlers(last)
}

func (p *pass) callLastDeleteHandlers(last *object.Object) (through bool) {
	k := p.kind
	k.mu.Lock()
	more := p.life.rare()
	first := more.unfinished == nil
	if first {
		more.unfinished = map[string]bool{}
	}
	done, unfinished, deleted, overlooked := slices.Clone(more.deleted), more.unfinished, p.life.deleted, p.life.overlooked
	k.mu.Unlock()
	if !deleted || !k.selects(last) {
		return true
	}
	if overlooked && first {
		k.objectLog(last).Info("The API server deleted the object in spite of the finalizer; its delete handlers get one attempt each")
	}
	stored := ledger.Find(last.Ledgers(k.engine.Name), last.UID).Ledger
	for _, h := range k.Handlers {
		due := h.NoFinalizer || overlooked && h.Cause == registry.Delete && h.HoldFor == nil
		state := stored.Record(h.ID).State
		_, seenTo := unfinished[h.ID]
		if !due || seenTo || slices.Contains(done, h) || state == ledger.Done || state == ledger.Failed || k.engine.running.Err() != nil {
			continue
		}
		if slices.ContainsFunc(h.After, func(id string) bool { return unfinished[id] }) {
			unfinished[h.ID] = true
			continue
		}
		c, claims, err := p.prepareLastDelete(h, last, h.HoldsFinalizer() && state != ledger.Idle)
		switch {
		case err != nil:
			k.warn(last, "BadObject", h.ID+": "+k.hide(last, err).Error())
			unfinished[h.ID] = !h.BestEffort
		case c == nil:
		case len(claims) > 0 && !k.engine.turns.Take(item{k, p.life.key}, claims):
			return false
		default:
			release := k.holdClaims(h, claims)
			p.invoke(c)
			release()
			p.reportLastCall()
			unfinished[h.ID] = c.outcome.Verdict != plan.Succeeded && !h.BestEffort
		}
	}
	return true
}

// prepareLastDelete returns no call for a handler that is not owed and does not match.
func (p *pass) prepareLastDelete(h *registry.Handler, last *object.Object, owed bool) (*call, []turns.Claim, error) {
	if !owed {
		if matches, err := h.Filter.Matches(last, h.Codec); !matches || err != nil {
			return nil, nil, err
		}
	}
	c, err := p.kind.newCall(p.life, h, last)
	if err != nil {
		return nil, nil, err
	}
	claims, err := p.kind.claims(h, c.request.Object)
	return c, claims, err
}

func (p *pass) reportLastCall() {
	if p.closing != nil {
		p.closing.report()
		p.closing = nil
	}
}
