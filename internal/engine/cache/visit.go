package cache

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
)

// Visit is one turn of a worker with an object.
type Visit[S any] struct {
	*Entry[S]
	UID types.UID
	// Listed is set if the visit is for a listing, and ByClock if a timer or a retry began it.
	Listed, ByClock bool
	// Bell rings when there is news.
	Bell <-chan struct{}

	cache *Cache[S]
	// told is the last version and presence that Take has given.
	told plan.Seen
}

// Begin gives the worker that holds a name's queue key the oldest object of that name.
// It returns nil if there is none, or if that is idle and closed.
func (c *Cache[S]) Begin(key types.NamespacedName) *Visit[S] {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	for e != nil && e.previous != nil {
		e = e.previous
	}
	if e == nil || !e.handled || !e.busy && c.IsClosed(e.object.UID) {
		return nil
	}
	e.bell = make(chan struct{}, 1)
	c.setBusy(e, true)
	return &Visit[S]{Entry: e, UID: e.object.UID, Listed: e.origin&listed != 0, ByClock: e.activity != stirred, Bell: e.bell, cache: c}
}

func (c *Cache[S]) setBusy(e *Entry[S], busy bool) {
	switch {
	case busy && !e.busy:
		c.busy++
	case !busy && e.busy:
		c.busy--
	}
	e.busy = busy
}

// Take appends the object's news.
func (v *Visit[S]) Take(news []plan.News) []plan.News {
	v.cache.mu.Lock()
	seen := plan.Seen{Object: v.object, Previous: v.visited, Presence: v.presence, Inherited: v.origin&inherited != 0}
	unread := v.unread
	v.unread, v.activity = nil, taken
	select {
	case <-v.bell:
	default:
	}
	v.cache.mu.Unlock()
	if seen.Object != v.told.Object || seen.Presence != v.told.Presence {
		v.told, seen.Object = seen, seen.Object.Unpacked()
		news = append(news, seen)
	}
	return append(news, unread...)
}

// Fetched takes in a version that a request has brought back. It returns that or, for a
// guess, what the watch has already said instead.
func (v *Visit[S]) Fetched(o *object.Object) *object.Object {
	c := v.cache
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.Guess != object.NoGuess && o.ResourceVersion == v.object.ResourceVersion {
		return v.object.Unpacked()
	}
	if o.Guess == object.GuessedStatus {
		c.noteGuess(v.Entry, o)
	}
	if !v.hasEnded() && !o.OlderThan(v.object.ResourceVersion) && c.advance(v.Entry, o) {
		v.fetched, v.told.Object = time.Since(epoch), o
	}
	return o
}

// NotFound notes that a request has found the object gone.
func (v *Visit[S]) NotFound() {
	c := v.cache
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case v.hasEnded():
	case v.place == watched:
		v.presence, v.fetched = plan.Missing, time.Since(epoch)
	default: // no watch will speak of it again
		c.end(v.Entry, plan.Deleted)
	}
}

// Rewound notes that the server has an older version than the cache. The next listing takes it from there.
func (v *Visit[S]) Rewound() {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	v.origin |= rewound
}

// AwaitIndexes returns once the kind's indexes have every version that the cache has had so far.
func (c *Cache[S]) AwaitIndexes() {
	if len(c.Kind.Indexes) > 0 {
		c.feed.await()
	}
}

// End gives the object back.
func (v *Visit[S]) End(rest plan.Rest) {
	c, e := v.cache, v.Entry
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expectNoGuess(e)
	if e.bell, e.visited = nil, rest.Object; e.object.ResourceVersion == rest.Object.ResourceVersion && (e.activity != stirred || e.object.Same(rest.Object)) {
		e.visited = e.object // one copy, perhaps packed already
	}
	if !rest.Busy {
		e.origin &^= listed
	}
	// News that is unread may be the end of a call.
	c.setBusy(e, rest.Busy || e.activity == stirred && len(e.unread) > 0)
	switch {
	case e.activity == stirred:
		c.wake(e, Changed)
		c.packSoon(e) // it may have a long wait
	case e.hasEnded():
	case e.place != watched && !rest.Doubted:
		if e.place = stray; !rest.Busy && rest.Settled && !c.hasHeldLabel(e.object) && !c.Kind.Selects(e.object) {
			c.end(e, plan.Dropped)
			return
		}
		fallthrough
	default:
		if rest.Settled {
			e.activity = settled
		} else if rest.Patient {
			e.activity = patient
		}
		c.packSoon(e)
	}
}

// Forget ends the visit and removes the object, unless there is news to be read first.
func (v *Visit[S]) Forget() bool {
	c, e := v.cache, v.Entry
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(e.unread) > 0 {
		return false
	}
	e.bell = nil
	c.setBusy(e, false)
	c.remove(e)
	return true
}
