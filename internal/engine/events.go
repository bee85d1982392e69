package engine

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// maxBacklog is how many events an object may have waiting before Modified ones merge.
const maxBacklog = 100

// event is a watch event that event handlers are yet to see.
type event struct {
	eventType watch.EventType
	object    *object.Object
	merged    bool
	// own is set if our write caused it, and byEvent if that was an event handler's edit.
	own, byEvent bool
	// next is the position of the first handler that has not seen it.
	next int
}

type ownWrite struct {
	version string
	byEvent bool
}

// announce queues an event, and reports whether anyone will hear of it.
func (k *kind) announce(l *life, eventType watch.EventType, o *object.Object) bool {
	if !k.hasEvents || !k.active || !l.selected {
		return false
	}
	more := l.rare()
	if eventType == watch.Modified && more.announced == o.ResourceVersion {
		return false
	}
	more.announced = strings.Clone(o.ResourceVersion)
	more.events = withEvent(more.events, event{eventType: eventType, object: o})
	return true
}

func withEvent(events []event, e event) []event {
	if last := len(events) - 1; last >= maxBacklog-1 && e.eventType == watch.Modified && events[last].eventType == watch.Modified {
		e.merged, e.own, e.byEvent = true, false, false
		events = events[:last]
	}
	return append(events, e)
}

func (k *kind) takeEvents(l *life) []event {
	if l.more == nil || len(l.more.events) == 0 {
		return nil
	}
	events := l.more.events
	for i, e := range events {
		for _, write := range l.more.ownWrites {
			if write.version == e.object.ResourceVersion && !e.merged && e.eventType == watch.Modified {
				events[i].own, events[i].byEvent = true, write.byEvent
			}
		}
	}
	l.more.events = nil
	l.more.ownWrites = slices.DeleteFunc(l.more.ownWrites, func(write ownWrite) bool { return !object.Precedes(l.more.announced, write.version) })
	return events
}

func (k *kind) wrote(l *life, o *object.Object, byEvent bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.hasEvents && l.selected {
		l.rare().ownWrites = append(l.rare().ownWrites, ownWrite{strings.Clone(o.ResourceVersion), byEvent})
	}
	k.fetched(l, o)
}

func (k *kind) read(l *life, o *object.Object) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fetched(l, o)
}

// callForEvent calls the next event handler for the oldest event.
func (p *pass) callForEvent() {
	e := &p.events[0]
	for e.next < len(p.kind.Handlers) {
		h := p.kind.Handlers[e.next]
		if e.next++; h.Cause != registry.Event {
			continue
		}
		if c := p.prepareUnplanned(h, e.object); c != nil {
			c.request.Event, c.dropResult, c.dropChanges = e.eventType, e.own, e.byEvent
			p.invoke(c)
			return
		}
	}
	p.events = p.events[1:]
}

// prepareUnplanned returns nil if the handler does not match or the object does not fit.
func (p *pass) prepareUnplanned(h *registry.Handler, o *object.Object) *call {
	matches, err := h.Filter.Matches(o, h.Codec)
	var c *call
	if matches {
		c, err = p.kind.newCall(p.life, h, o)
	}
	if err != nil {
		p.kind.warn(o, "BadObject", h.ID+": "+p.kind.hide(o, err).Error())
		return nil
	}
	return c
}
