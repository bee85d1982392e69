package cache

import (
	"context"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object"
)

// A watch with a selector reports an object that stops matching as deleted, and a
// second watch, on the label that goes with our finalizer, may lag or lead the first.
// So neither is believed about such an object: its worker asks the server.

func (c *Cache[S]) hasHeldLabel(o *object.Object) bool { return o.Label(c.Kind.Operator.Held()) != "" }

// doubt has the object's worker read it. Without workers, only an object that the
// second watch will speak of again is worth keeping.
func (c *Cache[S]) doubt(e *Entry[S]) {
	if !e.handled && (!c.hasHeldLabel(e.object) || len(c.Kind.Handlers) == 0) {
		c.end(e, plan.Dropped)
		return
	}
	e.unread = plan.Post(e.unread, plan.Doubted{})
	c.wake(e, Changed)
}

// Strays is the sink of the second watch.
func (c *Cache[S]) Strays() watcher.Sink { return strays[S]{c} }

type strays[S any] struct{ *Cache[S] }

func (c strays[S]) Event(_ context.Context, eventType watch.EventType, o *object.Object) {
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	if eventType != watch.Deleted {
		c.hint(o)
	} else if e := c.live(o.Key()); e != nil && e.object.UID == o.UID {
		c.lose(e)
	}
}

func (c strays[S]) Replace(_ context.Context, listing watcher.Listing) {
	defer c.feed.deliver()
	c.mu.Lock()
	defer c.mu.Unlock()
	if listing.Rewound {
		c.dropRewound(listing, func(e *Entry[S]) bool { return e.place != watched })
	}
	for _, e := range c.absentFrom(listing) {
		c.lose(e)
	}
	for _, o := range listing.Objects {
		if e := c.live(o.Key()); e != nil && o.IsBehind(e.object) { // only a read can tell a restore from a late listing
			c.lose(e)
		}
		c.hint(o)
	}
}

func (c strays[S]) hint(o *object.Object) {
	known := c.live(o.Key())
	if (known == nil || known.object.UID != o.UID) && c.Kind.Selects(o) || len(c.Kind.Handlers) == 0 {
		return // it is the main watch's
	}
	switch e, isNew := c.entryOf(o, false); {
	case e == nil, e.place == watched:
	case isNew:
		c.show(e)
		c.doubt(e)
	case c.advance(e, newer(e.object, o)):
		c.wake(e, Changed)
	}
}

// lose deals with an object that the second watch no longer vouches for.
func (c strays[S]) lose(e *Entry[S]) {
	switch {
	case e.place == watched:
	case e.handled:
		c.doubt(e)
	default:
		c.end(e, plan.Dropped)
	}
}
