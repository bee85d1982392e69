// Package cache holds the newest version of each object of a kind, and the news that
// its worker has yet to read. The replies to our own requests go in too, so it never
// falls behind them.
package cache

import (
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Priority orders the objects that wait for a worker.
type Priority int

// What someone has just changed goes before retries and timers, and those before
// the backlog that was found at the start.
const (
	Changed   Priority = 0
	Woken     Priority = -50
	Unhandled Priority = -75
	Backlog   Priority = -100
)

// place says which watch, if any, has an object.
type place uint8

const (
	// watched objects are in the kind's main watch.
	watched place = iota
	// vanished objects have just left a watch with a selector, which reports that as a deletion.
	vanished
	// strays exist outside the selector. A second watch has those with our finalizer.
	stray
)

// activity is what a worker has made of an object.
type activity uint8

const (
	// stirred objects have news that no worker has taken.
	stirred activity = iota
	taken
	// settled objects have only timers and failures that rest ahead of them.
	settled
	// patient objects also have handlers that wait for something outside the operator.
	patient
)

// Options connect a Cache to the engine.
type Options struct {
	Kind *plan.Kind
	Log  logr.Logger
	// Objects counts the objects.
	Objects prometheus.Gauge
	// Enqueue asks for a worker. It must not block.
	Enqueue func(types.NamespacedName, Priority)
	// Handles reports whether an object is this process's to handle, IsClosed whether no
	// call may start for it, and Serves whether a namespace is served. They take no lock.
	Handles  func(*object.Object) bool
	IsClosed func(types.UID) bool
	Serves   func(namespace string) bool
	// See, if set, is called like an observer, but also for objects outside the selector.
	See func(o *object.Object, gone bool)
	// Rewound is called after a listing from a server whose history has gone back.
	Rewound func()
}

// Cache is the objects of one kind. S is what their workers keep for each.
type Cache[S any] struct {
	Options
	packer object.Packer
	feed   feed

	// mu guards the fields below and those of the entries. Only the queue's lock, the
	// packer's and the feed's are taken under it.
	mu      sync.Mutex
	entries map[types.NamespacedName]*Entry[S]
	// active is set once there are workers.
	active bool
	// busy counts the entries that a worker has, or that have calls running or outcomes unstored.
	busy int
	// unpacked names the objects that are next for the packer.
	unpacked []types.NamespacedName
	claims   claims[S]
	guesses  map[*Entry[S]]guessCheck
}

// Entry is one object, from its creation to its deletion: a name and a UID.
type Entry[S any] struct {
	Key types.NamespacedName
	// State belongs to the worker that is visiting.
	State S

	// object is the newest known version, and visited the one that the last visit ended on.
	object, visited *object.Object
	// fetched is when a request brought object or found it gone, or 0 if the watch has spoken since.
	fetched time.Duration
	// previous is an ended entry of the same name that is yet to be forgotten.
	previous *Entry[S]
	unread   []plan.News
	// bell is set during a visit.
	bell chan struct{}
	// announced is the version of the newest event.
	announced string

	presence plan.Presence
	place    place
	activity activity
	origin   origin
	busy     bool
	// handled is set if the object gets workers.
	handled bool
}

// origin is how an object came to need a worker.
type origin uint8

const (
	// inherited objects were there before this process began to work.
	inherited origin = 1 << iota
	// listed is set for an object of a listing until someone changes it, or it has had its visit.
	listed
	// rewound is set once the cache's version is known to be of a history that the server has lost.
	rewound
)

// New makes a Cache.
func New[S any](options Options) *Cache[S] {
	c := &Cache[S]{Options: options, entries: map[types.NamespacedName]*Entry[S]{}, guesses: map[*Entry[S]]guessCheck{}}
	c.feed.init(options)
	if options.Kind.HasResources() {
		c.claims = claims[S]{map[thing][]claim[S]{}, map[*Entry[S]][]thing{}}
	}
	return c
}

// epoch is what Entry.fetched counts from.
var epoch = time.Now()

func (e *Entry[S]) fetchedSince(t time.Time) bool { return e.fetched != 0 && e.fetched >= t.Sub(epoch) }

func (e *Entry[S]) hasEnded() bool { return e.presence > plan.Missing }

// live returns the entry of a name, unless it has ended.
func (c *Cache[S]) live(key types.NamespacedName) *Entry[S] {
	if e := c.entries[key]; e != nil && !e.hasEnded() {
		return e
	}
	return nil
}

// entryOf finds or makes an object's entry, and ends that of an earlier object of its
// name. It returns nil for late news of an earlier object.
func (c *Cache[S]) entryOf(o *object.Object, fromListing bool) (e *Entry[S], isNew bool) {
	current := c.entries[o.Key()]
	switch {
	case current == nil:
	case current.object.UID == o.UID && !current.hasEnded():
		return current, false
	case !fromListing && current.origin&rewound == 0 && o.OlderThan(current.object.ResourceVersion):
		return nil, false
	case !current.hasEnded():
		c.end(current, plan.Deleted)
	}
	e = &Entry[S]{Key: types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)}, object: o, place: stray}
	e.previous, c.entries[e.Key] = c.entries[e.Key], e
	e.handled = c.handles(e)
	c.Objects.Inc()
	return e, true
}

// advance makes o the entry's version, and reports whether that is new.
func (c *Cache[S]) advance(e *Entry[S], o *object.Object) bool {
	if o.Same(e.object) {
		if o.Guess == object.NoGuess {
			e.replace(e.object.Confirmed())
		}
		return false
	}
	e.object = o
	c.show(e)
	return true
}

// replace swaps the entry's version for another form of the same.
func (e *Entry[S]) replace(o *object.Object) {
	if e.visited == e.object {
		e.visited = o
	}
	e.object = o
}

// show passes an entry's state on to indexes and observers.
func (c *Cache[S]) show(e *Entry[S]) {
	c.noteClaims(e)
	c.feed.add(sighting{object: e.object, ended: e.hasEnded(), unselected: e.place != watched || !c.Serves(e.Key.Namespace)})
}

// end notes that an object is gone, or out of sight.
func (c *Cache[S]) end(e *Entry[S], how plan.Presence) {
	if how != plan.Dropped && e.place != stray {
		c.announce(e, watch.Deleted, e.object)
	}
	e.presence = how
	c.Objects.Dec()
	c.show(e)
	c.wake(e, Changed)
}

// announce tells event handlers of an event, and reports whether there are any.
func (c *Cache[S]) announce(e *Entry[S], eventType watch.EventType, o *object.Object) bool {
	if !e.handled || !c.Kind.Has(registry.Event) || !c.Serves(e.Key.Namespace) || eventType == watch.Modified && e.announced == o.ResourceVersion {
		return false
	}
	e.announced, e.unread = strings.Clone(o.ResourceVersion), plan.Post(e.unread, plan.Event{Type: eventType, Object: o})
	return true
}

func (c *Cache[S]) wake(e *Entry[S], priority Priority) {
	switch e.activity = stirred; {
	case e.bell != nil:
		select {
		case e.bell <- struct{}{}:
		default:
		}
	case e.handled:
		c.Enqueue(e.Key, priority)
	case e.hasEnded():
		c.remove(e)
	}
}

// replan is wake for when there is no news of the object itself. An idle one is planned afresh anyway.
func (c *Cache[S]) replan(e *Entry[S], priority Priority) {
	if e.busy {
		e.unread = plan.Post(e.unread, plan.Woken{})
	}
	c.wake(e, priority)
}

// backlogPriority puts objects that surely need work before those that may not.
func (c *Cache[S]) backlogPriority(e *Entry[S]) Priority {
	if e.object.Deleting || !e.object.HasLedger(c.Kind.Operator) {
		return Unhandled
	}
	return Backlog
}

// Tell gives an object's worker news, and reports false if the object has been forgotten.
func (c *Cache[S]) Tell(e *Entry[S], news plan.News) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for known := c.entries[e.Key]; known != nil; known = known.previous {
		if known == e {
			e.unread = plan.Post(e.unread, news)
			c.wake(e, Changed)
			return true
		}
	}
	return false
}

// TellName is Tell for whichever object has a name now.
func (c *Cache[S]) TellName(key types.NamespacedName, news plan.News) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.live(key)
	if e == nil || !e.handled {
		return false
	}
	e.unread = plan.Post(e.unread, news)
	c.wake(e, Changed)
	return true
}

// Newest returns an object's newest known version.
func (c *Cache[S]) Newest(e *Entry[S]) *object.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return e.object
}

// WakeAll has every object planned again.
func (c *Cache[S]) WakeAll() { c.wakeWhere(Backlog, func(*Entry[S]) bool { return true }) }

// WakeBusy has the objects planned again that have calls running or outcomes unstored.
func (c *Cache[S]) WakeBusy() { c.wakeWhere(Changed, func(e *Entry[S]) bool { return e.busy }) }

func (c *Cache[S]) wakeWhere(priority Priority, chosen func(*Entry[S]) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		for ; e != nil; e = e.previous {
			if chosen(e) {
				c.replan(e, priority)
			}
		}
	}
}

// Busy reports whether any object has a worker, a running call or an unstored outcome.
func (c *Cache[S]) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.busy > 0
}

// Settled reports whether a version of an object has been dealt with, and only timers
// and failures that rest lie ahead. The empty version is that of an object that is gone.
// With waits, so may handlers that wait.
func (c *Cache[S]) Settled(key types.NamespacedName, version string, waits bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil || version == "" {
		return e == nil && version == ""
	}
	return (e.activity == settled || waits && e.activity == patient) && e.object.ResourceVersion == version && e.object.Guess == object.NoGuess &&
		(e.announced == version || e.place != watched || !c.Kind.Has(registry.Event) || !c.Serves(key.Namespace))
}

// Close takes the objects out of the count, and returns the states that no worker has.
func (c *Cache[S]) Close() (states []*S) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if !e.hasEnded() {
			c.Objects.Dec()
		}
		for ; e != nil; e = e.previous {
			if e.bell == nil {
				states = append(states, &e.State)
			}
		}
	}
	return states
}
