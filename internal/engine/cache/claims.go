package cache

import (
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// thing is an id or a name that ledgers have for one resource.
type thing struct {
	handler  *registry.Handler
	idOrName string
}

type claim[S any] struct {
	entry  *Entry[S]
	record ledger.Resource
}

// claims says which objects' ledgers have which things outside the cluster. It is kept
// under the cache's lock, so it has a write of ours before the handler hears that it is stored.
type claims[S any] struct {
	byThing map[thing][]claim[S]
	byEntry map[*Entry[S]][]thing
}

func (c *Cache[S]) noteClaims(e *Entry[S]) {
	all := &c.claims
	if all.byThing == nil {
		return
	}
	var found ledger.Found
	if !e.hasEnded() {
		// A ledger that is erased or damaged is put back, so its claims stand meanwhile.
		if found = ledger.Find(e.object.Ledgers(c.Kind.Operator), e.object.UID); found.Ledger == nil && slices.Contains(e.object.Finalizers(), c.Kind.Operator.Finalizer()) {
			return
		}
	}
	for _, t := range all.byEntry[e] {
		if all.byThing[t] = slices.DeleteFunc(all.byThing[t], func(other claim[S]) bool { return other.entry == e }); len(all.byThing[t]) == 0 {
			delete(all.byThing, t)
		}
	}
	delete(all.byEntry, e)
	for _, h := range c.Kind.Handlers {
		record := resourceOf(found.Ledger, h)
		for _, text := range record.Claims() {
			t := thing{h, strings.Clone(text)}
			all.byThing[t], all.byEntry[e] = append(all.byThing[t], claim[S]{e, record}), append(all.byEntry[e], t)
		}
	}
}

func resourceOf(l *ledger.Ledger, h *registry.Handler) (record ledger.Resource) {
	for _, id := range append([]string{h.ID}, h.Formerly...) {
		if record = l.Record(id).Resource; record != (ledger.Resource{}) {
			break
		}
	}
	return record
}

// Rivals lists the other objects whose ledgers have an id or a name for a resource.
func (c *Cache[S]) Rivals(e *Entry[S], h *registry.Handler, idOrName string) (rivals []registry.Rival) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.claims.byThing[thing{h, idOrName}] {
		if other.entry != e {
			rivals = append(rivals, registry.Rival{Key: other.entry.Key, Resource: other.record})
		}
	}
	return rivals
}
