package engine

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// Event takes in one event of the kind's main watch.
func (k *kind) Event(ctx context.Context, eventType watch.EventType, o *object.Object) {
	if eventType == watch.Deleted {
		k.noteOverlooked(o)
		k.vanished(ctx, o)
		return
	}
	k.engine.families.Notice(k.Kind, o)
	k.mu.Lock()
	defer k.mu.Unlock()
	l, isNew := k.lifeOf(o, false)
	if l == nil {
		return
	}
	// The stray watch may have run ahead, up to the object's end.
	l.suspect = l.suspect || isNew && k.strays != nil && o.Label(k.engine.Name.Held()) != ""
	joined := !l.selected
	l.selected = true
	changed := (joined || !o.OlderThan(l.object.ResourceVersion)) && k.advance(l, newer(l.object, o), joined)
	if l.object.ResourceVersion == o.ResourceVersion {
		l.fetched = 0
	}
	switch announced := k.announce(l, eventType, o); {
	case changed && !l.visiting:
		l.backlog = false
		k.wake(l, priorityChange)
		k.packSoon(l) // it may have a long wait
	case announced:
		k.wake(l, priorityWake)
	default: // an echo, or a change that the pass under way will look for when it ends
	}
}

func newer(a, b *object.Object) *object.Object {
	if b.OlderThan(a.ResourceVersion) {
		return a
	}
	return b
}

// Replace takes in a listing of the kind's main watch.
func (k *kind) Replace(ctx context.Context, listing watcher.Listing) {
	k.writer.Reset()
	first := !k.watcher.Synced()
	k.mu.Lock()
	absent := k.absentFrom(listing, func(l *life) bool { return l.selected })
	for _, o := range listing.Objects {
		l, isNew := k.lifeOf(o, true)
		if l == nil {
			continue
		}
		eventType, joined := watch.Modified, !l.selected
		if joined {
			eventType = watch.Added
		}
		if l.selected = true; isNew {
			l.inherited = first
		}
		// Otherwise the listing wins even if it is older: etcd may have been restored.
		kept := o
		if l.fetchedSince(listing.Began) {
			kept = newer(l.object, o)
		}
		l.backlog = !k.advance(l, kept, joined) || first
		k.announce(l, eventType, o)
		if l.backlog {
			k.wake(l, k.backlogPriority(l))
		} else {
			k.wake(l, priorityWake)
		}
	}
	k.mu.Unlock()
	for _, o := range absent {
		k.vanished(ctx, o)
	}
}

func (l *life) fetchedSince(t time.Time) bool { return l.fetched != 0 && l.fetched >= t.Sub(epoch) }

// absentFrom returns the cached objects that a listing should have had.
func (k *kind) absentFrom(listing watcher.Listing, expected func(*life) bool) (absent []*object.Object) {
	if len(k.lives) == 0 {
		return nil
	}
	listed := make(map[types.UID]bool, len(listing.Objects))
	for _, o := range listing.Objects {
		listed[o.UID] = true
	}
	for _, l := range k.lives {
		if !l.ended && listing.Covers(l.key.Namespace) && expected(l) && !listed[l.object.UID] {
			absent = append(absent, l.object)
		}
	}
	return absent
}

// lifeOf finds or starts an object's life, and ends that of an earlier object of
// its name. It returns nil for late news of an earlier object.
func (k *kind) lifeOf(o *object.Object, authoritative bool) (l *life, isNew bool) {
	current := k.lives[o.Key()]
	switch {
	case current == nil:
	case current.object.UID == o.UID && !current.ended:
		return current, false
	case !authoritative && o.OlderThan(current.object.ResourceVersion):
		return nil, false
	case !current.ended:
		k.end(current, current.object)
	}
	l = newLife(o)
	l.object, l.previous = o, k.lives[l.key]
	k.lives[l.key] = l
	k.metrics.Objects.Inc()
	return l, true
}

// advance makes o the life's version, and reports whether anything is new.
func (k *kind) advance(l *life, o *object.Object, joined bool) bool {
	if !o.Same(l.object) {
		l.object = o
	} else if !joined {
		return false
	}
	l.interrupt()
	k.observe(l)
	for _, index := range k.Indexes {
		if !l.selected {
			index.Remove(l.key)
		} else if err := index.Put(l.key, l.object); err != nil {
			k.objectLog(l.object).Error(k.hide(l.object, err), "Cannot index the object")
		}
	}
	return true
}

// end notes that an object has been deleted.
func (k *kind) end(l *life, last *object.Object) {
	l.object, l.deleted = newer(l.object, last), true
	k.announce(l, watch.Deleted, l.object)
	k.drop(l)
}

// drop ends a life without a word to event handlers.
func (k *kind) drop(l *life) {
	l.ended = true
	l.interrupt()
	k.metrics.Objects.Dec()
	k.observe(l)
	for _, index := range k.Indexes {
		index.Remove(l.key)
	}
	k.wake(l, priorityChange)
}

func (k *kind) wake(l *life, priority int) {
	l.settled, l.stirred = false, true
	if k.active && len(k.Handlers) > 0 {
		k.engine.enqueue(item{k, l.key}, priority)
	} else if l.ended {
		delete(k.lives, l.key)
	}
}

// activate starts the work on a cache that may have filled on standby.
func (k *kind) activate() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.active = true
	for _, l := range k.lives {
		l.inherited, l.backlog = true, true
		k.announce(l, watch.Added, l.object)
		k.wake(l, k.backlogPriority(l))
	}
}

// backlogPriority puts objects that surely need work before those that may not.
func (k *kind) backlogPriority(l *life) int {
	if l.object.Deleting || !l.object.HasLedger(k.engine.Name) {
		return priorityUnhandled
	}
	return priorityBacklog
}

func (k *kind) wakeAll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, l := range k.lives {
		k.wake(l, priorityBacklog)
	}
}

func (k *kind) keysWhere(accepts func(*life) bool) (keys []types.NamespacedName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for key, l := range k.lives {
		if accepts(l) {
			keys = append(keys, key)
		}
	}
	return keys
}

// fetched takes in a version that one of our requests brought back.
func (k *kind) fetched(l *life, o *object.Object) {
	if !l.ended && !o.OlderThan(l.object.ResourceVersion) && k.advance(l, o, false) {
		l.fetched = time.Since(epoch)
	}
}
