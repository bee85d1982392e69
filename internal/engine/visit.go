package engine

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// visit sees to everything under one name, and returns when to come back.
func (k *kind) visit(key types.NamespacedName) (wake time.Time) {
	if k.engine.hasIndexes() && !k.engine.indexed.Load() {
		return wake
	}
	for {
		k.mu.Lock()
		l := k.lives[key]
		for l != nil && l.previous != nil {
			l = l.previous
		}
		if l == nil {
			k.mu.Unlock()
			return wake
		}
		if !l.ended {
			p := k.beginPass(l)
			k.mu.Unlock()
			return k.endPass(p, p.run())
		}
		k.mu.Unlock()
		if !k.bury(l) {
			return wake
		}
	}
}

// beginPass takes up the pass whose write failed, or starts a new one.
func (k *kind) beginPass(l *life) *pass {
	p := l.unsaved
	if p == nil {
		p = &pass{kind: k, life: l}
	}
	// Retries wait their turn like the backlog, or many of them would crowd out a fresh edit.
	p.paced = l.backlog || !l.stirred && len(l.counted) > 0
	l.visiting, l.stirred = true, false
	p.called, p.wake, p.settled, p.problem, p.mustCommit = nil, time.Time{}, false, nil, p.progress
	p.packed = l.object
	l.exchange(l.object.Unpacked())
	p.inherited, p.began = l.inherited, l.object
	for _, e := range k.takeEvents(l) {
		p.events = withEvent(p.events, e)
	}
	return p
}

func (k *kind) endPass(p *pass, err error) time.Time {
	l, unsaved := p.life, (*pass)(nil)
	switch {
	case errors.Is(err, writer.ErrGone):
		p.wake, p.problem, p.settled = time.Time{}, nil, false
	case errors.Is(err, errNotServed): // the listing that follows its return wakes everything
		unsaved = p
	case errors.Is(err, ledger.ErrNoRoom) && !p.progress:
		p.problem, p.settled = noRoom(err), true
	case err != nil:
		p.failures++
		unsaved, p.settled = p, false
		p.wake = k.engine.Now().Add(writeDelay(p.failures))
		if !errors.Is(err, writer.ErrStale) {
			p.problem = &problem{"WriteFailed", err}
		}
	}
	k.setProblem(l, p.problem)
	k.mu.Lock()
	defer k.mu.Unlock()
	l.visiting, l.unsaved, l.settled = false, unsaved, p.settled && !l.stirred
	l.backlog = l.backlog && unsaved != nil
	switch {
	case l.seen != nil && l.seen.Same(l.object):
		l.object = l.seen // one copy, though the write's reply and its echo each brought one
	case !l.missing && !errors.Is(err, writer.ErrGone) && !errors.Is(err, errNotServed) && l.object != p.began:
		l.backlog = false
		k.wake(l, priorityChange)
	}
	if errors.Is(err, writer.ErrGone) {
		l.missing = true
		l.interrupt()
		if len(p.events) > 0 {
			l.rare().events = append(p.events, l.rare().events...)
		}
	}
	// Out of the selector and released, or gone: no watch will speak of it again.
	if !l.ended && !l.selected && unsaved == nil && (l.missing || !k.selects(l.object) && l.object.Label(k.engine.Name.Held()) == "") {
		k.drop(l)
	}
	if unsaved == nil && !l.ended && !l.missing {
		k.shelve(p)
	}
	return p.wake
}

// bury makes the last calls for a deleted object and forgets it. It reports false
// if daemons must end or a turn must come first; both wake the name.
func (k *kind) bury(l *life) bool {
	k.mu.Lock()
	if l.more != nil && slices.ContainsFunc(l.more.daemons, (*call).holdsDeletion) {
		k.mu.Unlock()
		return false
	}
	p := k.beginPass(l)
	k.mu.Unlock()
	if !p.callLast() {
		k.mu.Lock()
		defer k.mu.Unlock()
		l.visiting = false
		return false
	}

	k.setProblem(l, nil)
	k.count(l, nil)
	k.engine.families.Forget(k.Kind, l.key)
	k.engine.follows.Forget(k.Kind, l.key)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lives[l.key] == l {
		delete(k.lives, l.key)
	}
	for later := k.lives[l.key]; later != nil; later = later.previous {
		if later.previous == l {
			later.previous = nil
		}
	}
	return true
}
