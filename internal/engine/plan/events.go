package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// echo says what caused an event, so that no event handler can feed itself.
type echo uint8

const (
	notAnEcho echo = iota
	// ownEcho is of one of our writes. The handlers' results are dropped.
	ownEcho
	// eventEcho is of an event handler's edit. All their changes are dropped.
	eventEcho
)

type ownWrite struct {
	version string
	echo    echo
}

func (e Event) tell(s *step) {
	more := s.rare()
	s.reconsider()
	if last := len(more.events) - 1; last >= maxEvents-1+min(more.nextHandler, 1) { // the first may be in hand
		if merged, ok := merge(more.events[last], e); ok {
			more.events[last] = merged
			return
		}
	}
	more.events = append(more.events, e)
}

func (s *step) noteOwnWrite() {
	if !s.kind.Has(registry.Event) || !s.kind.Selects(s.base()) {
		return
	}
	write := ownWrite{strings.Clone(s.base().ResourceVersion), ownEcho}
	if s.work.byEvent {
		write.echo = eventEcho
	}
	s.rare().ownWrites = append(s.rare().ownWrites, write)
}

// callForEvent starts the next event handler for the oldest event, if there is one.
func (s *step) callForEvent() bool {
	for more := s.extras; more != nil && len(more.events) > 0 && s.mayCall(); s.dropEvent() {
		e := more.events[0]
		for more.nextHandler < len(s.kind.Handlers) {
			h := s.kind.Handlers[more.nextHandler]
			if more.nextHandler++; h.Cause == registry.Event && s.startForEvent(h, e) {
				return true
			}
		}
	}
	return false
}

func (s *step) startForEvent(h *registry.Handler, e Event) bool {
	start := &Start{Handler: h, Object: e.Object, Event: e.Type}
	matches, err := h.Filter.Matches(e.Object, h.Codec)
	if matches {
		start.Decoded, err = h.Codec.DecodeObject(e.Object)
	}
	if err != nil {
		s.emit(Warn{Object: e.Object, Reason: "BadObject", Message: h.ID + ": " + s.kind.Hide(e.Object, err)})
	}
	if !matches || err != nil {
		return false
	}
	a := &Attempt{Handler: h, Number: 1, Started: s.Now, run: run{once: true}}
	for _, write := range s.extras.ownWrites {
		if write.version == e.Object.ResourceVersion && !e.merged && e.Type == watch.Modified {
			a.echo = write.echo
		}
	}
	s.launch(a, start, true)
	return true
}

func (s *step) dropEvent() {
	more := s.extras
	version := more.events[0].Object.ResourceVersion
	more.ownWrites = slices.DeleteFunc(more.ownWrites, func(write ownWrite) bool { return !object.Precedes(version, write.version) })
	more.events, more.nextHandler = slices.Delete(more.events, 0, 1), 0
}

func (s *step) dropEvents() {
	for s.extras != nil && len(s.extras.events) > 0 {
		s.dropEvent()
	}
}
