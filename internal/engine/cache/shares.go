package cache

import (
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube/shard"
)

// Only the objects that this process handles get workers and events. The others are
// those of a standby, and other replicas' objects of a kind that is cached whole.

// Activate starts the work on a cache that may have filled on standby.
func (c *Cache[S]) Activate() {
	c.mu.Lock()
	c.active = len(c.Kind.Handlers) > 0
	c.mu.Unlock()
	c.Admit()
}

// Admit starts the work on the objects that have become this process's to handle.
func (c *Cache[S]) Admit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.handled || !c.handles(e) {
			continue
		}
		e.handled = true
		if e.origin |= inherited | listed; e.place == watched {
			c.announce(e, watch.Added, e.object)
		} else { // no listing has vouched for it
			e.unread = plan.Post(e.unread, plan.Doubted{})
		}
		c.wake(e, c.backlogPriority(e))
	}
}

func (c *Cache[S]) handles(e *Entry[S]) bool { return c.active && c.Handles(e.object) }

// each visits the handled objects of some shares, ended ones included.
func (c *Cache[S]) each(shares shard.Set, visit func(*Entry[S])) {
	for _, e := range c.entries {
		for ; e != nil; e = e.previous {
			if e.handled && shares.Has(shard.Of(e.object.UID)) {
				visit(e)
			}
		}
	}
}

// WakeShares has the objects of some shares planned again.
func (c *Cache[S]) WakeShares(shares shard.Set, onlyBusy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.each(shares, func(e *Entry[S]) {
		if e.busy || !onlyBusy {
			c.replan(e, Changed)
		}
	})
}

// BusyShares is Busy for each share.
func (c *Cache[S]) BusyShares() (busy shard.Set) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		for ; e != nil; e = e.previous {
			if e.busy {
				busy.Add(shard.Of(e.object.UID))
			}
		}
	}
	return busy
}

// Drop stops handling shares that are not busy, and returns their entries. With whole,
// the objects stay in the cache.
func (c *Cache[S]) Drop(shares shard.Set, whole bool) (dropped []*Entry[S]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.each(shares, func(e *Entry[S]) { dropped = append(dropped, e) })
	for _, e := range dropped {
		switch {
		case e.hasEnded():
		case whole:
			kept := &Entry[S]{Key: e.Key, object: e.object, fetched: e.fetched, presence: e.presence, place: e.place, previous: e}
			c.entries[e.Key] = kept
			c.noteClaims(kept)
		default:
			c.Objects.Dec()
		}
		e.presence = plan.Dropped
		c.noteClaims(e)
		c.remove(e)
		if next := c.entries[e.Key]; next != nil && next.handled { // it may have waited for this one
			c.wake(next, Changed)
		}
	}
	return dropped
}

// Reconsider follows a change to whether namespaces are served.
func (c *Cache[S]) Reconsider(namespaces map[string]bool) {
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if _, changed := namespaces[e.Key.Namespace]; changed && !e.hasEnded() {
			if c.show(e); e.place == watched {
				c.announce(e, watch.Added, e.object)
			}
			c.replan(e, Woken)
		}
	}
}

// remove takes an entry out of the line of its name.
func (c *Cache[S]) remove(e *Entry[S]) {
	delete(c.guesses, e)
	switch newest := c.entries[e.Key]; {
	case newest == e && e.previous == nil:
		delete(c.entries, e.Key)
	case newest == e:
		c.entries[e.Key] = e.previous
	default:
		for later := newest; later != nil; later = later.previous {
			if later.previous == e {
				later.previous = e.previous
			}
		}
	}
}
