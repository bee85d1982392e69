package cache

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// Event takes in one event of the kind's main watch.
func (c *Cache[S]) Event(_ context.Context, eventType watch.EventType, o *object.Object) {
	defer c.feed.await()
	c.mu.Lock()
	defer c.mu.Unlock()
	if eventType == watch.Deleted {
		if e := c.live(o.Key()); e != nil && e.object.UID == o.UID {
			c.leaveWatch(e, o)
		}
		return
	}
	e, isNew := c.entryOf(o, false)
	if e == nil {
		return
	}
	// The second watch may have run ahead, up to the object's end.
	if isNew && c.Kind.Selector != nil && (eventType == watch.Modified || c.hasHeldLabel(o)) {
		e.unread = plan.Post(e.unread, plan.Doubted{})
	}
	c.noteWatched(e, o)
	changed := c.join(e, newer(e.object, o))
	if e.object.ResourceVersion == o.ResourceVersion {
		e.fetched = 0
	}
	switch announced := c.announce(e, eventType, o); {
	case changed:
		e.origin &^= listed
		c.wake(e, Changed)
		c.packSoon(e) // it may have a long wait
	case announced:
		c.wake(e, Woken)
	}
}

func newer(a, b *object.Object) *object.Object {
	if b.OlderThan(a.ResourceVersion) {
		return a
	}
	return b
}

// join notes that the main watch has an object, and reports whether anything is new.
func (c *Cache[S]) join(e *Entry[S], o *object.Object) bool {
	if e.place == watched {
		return o != e.object && c.advance(e, o)
	}
	e.place, e.object = watched, o
	c.show(e)
	return true
}

// leaveWatch deals with an object that the main watch no longer has. last is the
// object of its Deleted event, or nil if a listing lacks it.
func (c *Cache[S]) leaveWatch(e *Entry[S], last *object.Object) {
	if last != nil {
		e.object = newer(e.object, last)
	}
	switch {
	case c.Kind.Selector != nil && e.presence == plan.Present:
		e.place = vanished
		c.show(e)
		c.doubt(e)
	case c.Kind.Selector == nil && last != nil && !last.Deleting && slices.Contains(last.Finalizers(), c.Kind.Operator.Finalizer()):
		c.end(e, plan.Overlooked)
	default:
		c.end(e, plan.Deleted)
	}
}

// Replace takes in a listing of the kind's main watch.
func (c *Cache[S]) Replace(_ context.Context, listing watcher.Listing) {
	c.mu.Lock()
	wentBack := listing.Rewound || c.showsRewinding(listing)
	for _, e := range c.absentFrom(listing) {
		switch {
		case e.place != watched:
		case wentBack && c.Kind.Selector != nil: // if it exists and is ours, the second watch brings it back
			c.announce(e, watch.Deleted, e.object)
		default:
			c.leaveWatch(e, nil)
		}
	}
	if wentBack {
		c.dropRewound(listing, func(*Entry[S]) bool { return true })
	}
	for _, o := range listing.Objects {
		c.takeListed(o, listing, listing.First || wentBack)
	}
	c.mu.Unlock()
	if c.feed.await(); wentBack {
		c.Rewound()
	}
}

func (c *Cache[S]) takeListed(o *object.Object, listing watcher.Listing, first bool) {
	e, isNew := c.entryOf(o, true)
	eventType := watch.Modified
	if e.place != watched {
		eventType = watch.Added
	}
	if isNew && first {
		e.origin |= inherited
	}
	c.noteWatched(e, o)
	changed := c.join(e, newer(e.object, o))
	c.announce(e, eventType, o)
	if e.origin &^= listed; changed && !first {
		c.wake(e, Woken)
		return
	}
	e.origin |= listed
	c.replan(e, c.backlogPriority(e))
}

// dropRewound ends entries in a listing's namespaces. What was concluded from a history
// that is no more is void, as after a restart.
func (c *Cache[S]) dropRewound(listing watcher.Listing, chosen func(*Entry[S]) bool) {
	for _, e := range c.entries {
		if !listing.Covers(e.Key.Namespace) || !chosen(e) {
			continue
		}
		if e.origin |= rewound; !e.hasEnded() {
			c.end(e, plan.Dropped)
		}
	}
}

// showsRewinding reports whether a listing has what the server had already left behind.
func (c *Cache[S]) showsRewinding(listing watcher.Listing) bool {
	for _, e := range c.entries {
		if e.origin&rewound != 0 && !e.hasEnded() && listing.Covers(e.Key.Namespace) {
			return true
		}
	}
	return slices.ContainsFunc(listing.Objects, func(o *object.Object) bool {
		e := c.live(o.Key())
		return e != nil && e.place == watched && !e.fetchedSince(listing.Began) &&
			(o.IsBehind(e.object) || e.presence == plan.Missing && e.object.UID == o.UID)
	})
}

// absentFrom returns the entries in a listing's namespaces whose objects it lacks.
func (c *Cache[S]) absentFrom(listing watcher.Listing) (absent []*Entry[S]) {
	if len(c.entries) == 0 {
		return nil
	}
	present := make(map[types.UID]bool, len(listing.Objects))
	for _, o := range listing.Objects {
		present[o.UID] = true
	}
	for _, e := range c.entries {
		if !e.hasEnded() && listing.Covers(e.Key.Namespace) && !present[e.object.UID] {
			absent = append(absent, e)
		}
	}
	return absent
}

// Listed follows each listing that leaves the cache complete.
func (c *Cache[S]) Listed() {
	c.feed.add(sighting{})
	c.feed.await()
}
