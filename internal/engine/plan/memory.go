package plan

import (
	"hash/maphash"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/timer"
)

// Memory is what this process knows of an object beyond its ledger. A restart
// loses it, and must lose nothing else by that.
type Memory struct {
	// Resumed is set if the object had been created before this process took it up.
	Resumed bool
	// Inherited is set if it merely existed by then.
	Inherited bool

	sawDeletion bool

	since, lastChange ledger.Moment
	essence           uint64
	slots             []*Slot
}

// Slot is the Memory of one handler.
type Slot struct {
	// Running is set while a daemon runs.
	Running bool

	poked bool
	// needsOutside is set once a resource has found that its deletion must wait for a dependency.
	needsOutside       bool
	handler            *registry.Handler
	record             *ledger.Record
	lastStart, lastEnd time.Time
	waitUntil          time.Time
	// againAt is when a sync handler asked to be called again, or a late timer is put off to.
	againAt  time.Time
	syncedOn uint64
}

var seed = maphash.MakeSeed()

func essenceID(state snapshot.State) uint64 { return maphash.String(seed, state.Essence) }

// Started reports whether the object has been observed.
func (m *Memory) Started() bool { return m.since != 0 }

// Observe notes the object's current state, for timers that wait for idleness.
func (m *Memory) Observe(state snapshot.State, now time.Time) {
	if m.since == 0 {
		m.since = ledger.Moment(now.UnixMilli())
	}
	if id := essenceID(state); id != m.essence {
		m.essence, m.lastChange = id, ledger.Moment(now.UnixMilli())
	}
}

// Slot returns a copy of a handler's slot.
func (m *Memory) Slot(h *registry.Handler) Slot {
	for _, slot := range m.slots {
		if slot.handler == h {
			return *slot
		}
	}
	return Slot{}
}

func (m *Memory) edit(h *registry.Handler) *Slot {
	for _, slot := range m.slots {
		if slot.handler == h {
			return slot
		}
	}
	m.slots = append(m.slots, &Slot{handler: h})
	return m.slots[len(m.slots)-1]
}

// Reset forgets what a handler has done in this process.
func (m *Memory) Reset(h *registry.Handler) {
	if m.Slot(h).handler != nil {
		*m.edit(h) = Slot{handler: h}
	}
}

// EndWaits makes waiting handlers due, because someone else changed the object.
func (m *Memory) EndWaits() {
	for _, slot := range m.slots {
		slot.waitUntil, slot.needsOutside = time.Time{}, false
	}
}

// noteDeletion makes the sync handlers that go on during a deletion due, once.
func (m *Memory) noteDeletion(kind *registry.Kind) {
	for _, h := range kind.Handlers {
		if h.WhileDeleting && !m.sawDeletion {
			m.Poke(h)
		}
	}
	m.sawDeletion = true
}

// Poke makes a sync handler due, because a child or related object changed.
func (m *Memory) Poke(h *registry.Handler) {
	slot := m.edit(h)
	slot.poked, slot.waitUntil = true, time.Time{}
}

func (m *Memory) history(h *registry.Handler, uid types.UID) timer.History {
	slot := m.Slot(h)
	return timer.History{
		Since: m.since.Time(), Resumed: m.Resumed, LastStart: slot.lastStart, LastEnd: slot.lastEnd,
		LastChange: m.lastChange.Time(), Seed: maphash.Comparable(seed, [2]string{string(uid), h.ID}),
	}
}
