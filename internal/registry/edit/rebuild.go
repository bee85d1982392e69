package edit

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// rebuilder makes a document from a Go value, out of the stored form of all that
// has not changed in it.
type rebuilder struct {
	evidence evidence
	// needsZero says whether a zero that the Go type omits must be written at a path.
	needsZero func(path fieldpath.Path, zero any) bool

	// path leads to the node at hand, less the steps into lists.
	path fieldpath.Path
	// unclaimed holds, by their traits, old values that are no longer in their places.
	unclaimed map[uint64][]*node
	// err is set if an item's unknown fields could be neither kept nor dropped safely.
	err error
}

func (r *rebuilder) rebuild(was, now *node) (jsondoc.Doc, error) {
	r.link(was, now)
	r.unclaimed = map[uint64][]*node{}
	r.gatherUnclaimed(was)
	doc, _ := r.write(now).(jsondoc.Doc)
	return doc, r.err
}

// link notes that now comes from was, and finds the origins of what is in it.
func (r *rebuilder) link(was, now *node) {
	if was.content != now.content && (was.isLeaf() || was.isObject() != now.isObject() || was.isList() != now.isList()) {
		return
	}
	if now.origin, was.successor = was, now; same(was, now) {
		return
	}
	if now.isList() {
		r.linkItems(was, now)
		return
	}
	originOf := func(j int) *node { return was.fields[now.keys[j]] }
	if was.kind == reflect.Map && now.kind == reflect.Map {
		m := newMatcher(was.entries(), now.entries(), "")
		m.matchEntries(was.keys, now.keys)
		originOf = m.originOf
	}
	for j, key := range now.keys {
		if origin := originOf(j); origin != nil {
			r.path = append(r.path, key)
			r.link(origin, now.fields[key])
			r.path = r.path[:len(r.path)-1]
		}
	}
}

// maxMemoryDepth bounds the look at old arrays, each of which encodes all below it again.
const maxMemoryDepth = 16

func (r *rebuilder) linkItems(was, now *node) {
	m := newMatcher(was.items, now.items, was.listKeys)
	if r.evidence == byMemory && len(r.path) > maxMemoryDepth {
		m.matchItems(byValue)
	} else {
		m.matchItems(r.evidence)
	}
	for _, i := range m.doubtful {
		if r.err == nil && was.items[i].hasUnknown {
			r.err = fmt.Errorf("item %d of %s has fields that the Go type does not know, and nothing shows whether it was changed or replaced: "+
				"add them to the type, or use unstructured.Unstructured", i, r.path)
		}
	}
	for j, item := range now.items {
		if origin := m.originOf(j); origin != nil && origin.stored != nil {
			r.link(origin, item)
		}
	}
}

// traits are what a value is known by when it turns up in another field, list or
// map: a struct by the addresses in it, and a scalar, for its spelling, by its value.
func traits(n *node) (found []uint64) {
	if n.isLeaf() && n.goType != nil && !n.omitted {
		return []uint64{hash(n.goType, n.content)}
	}
	if n.kind == reflect.Struct {
		for _, key := range n.keys {
			if address := n.fields[key].address; address != nil {
				found = append(found, hash(hash(n.goType, key), address))
			}
		}
	}
	return found
}

func (r *rebuilder) gatherUnclaimed(was *node) {
	switch {
	case was.stored == nil, was.successor != nil && same(was, was.successor):
		return
	case was.successor == nil:
		for _, trait := range traits(was) {
			r.unclaimed[trait] = append(r.unclaimed[trait], was)
		}
	}
	for _, key := range was.keys {
		r.gatherUnclaimed(was.fields[key])
	}
	for _, item := range was.items {
		r.gatherUnclaimed(item)
	}
}

// linkMoved looks among the unclaimed values for the origin of one that seems new.
func (r *rebuilder) linkMoved(now *node) {
	var best *node
	votes := map[*node]int{}
	for _, trait := range traits(now) {
		candidates := r.unclaimed[trait]
		for len(candidates) > 0 && candidates[0].successor != nil {
			candidates = candidates[1:]
			r.unclaimed[trait] = candidates
		}
		if len(candidates) == 0 {
			continue
		}
		if votes[candidates[0]]++; votes[candidates[0]] > votes[best] {
			best = candidates[0]
		}
	}
	if best != nil && votes[best] > rewritten(best, now) {
		r.link(best, now)
	}
}

// write returns the JSON to store for a node.
func (r *rebuilder) write(now *node) any {
	if now.origin == nil {
		r.linkMoved(now)
	}
	was := now.origin
	switch {
	case was != nil && was.stored != nil && (same(was, now) || now.isLeaf() && jsondoc.Equal(was.stored.value, now.value)):
		return was.stored.value
	case now.isList():
		items := make([]any, len(now.items))
		for j, item := range now.items {
			items[j] = r.write(item)
		}
		return items
	case now.isLeaf():
		return now.value
	case was == nil || was.stored != nil && was.stored.value != nil && !was.stored.isObject(): // a shorthand that the type decodes
		was = &node{}
	}
	return r.writeObject(was, now)
}

func (r *rebuilder) writeObject(was, now *node) jsondoc.Doc {
	doc := make(jsondoc.Doc, len(now.keys))
	if was.stored != nil {
		stored, _ := was.stored.value.(jsondoc.Doc)
		maps.Copy(doc, stored)
	}
	for _, field := range was.fields {
		if field.stored != nil {
			delete(doc, field.storedKey)
		}
	}
	// What is left, the type did not know.
	for _, key := range now.keys {
		old, field := was.fields[key], now.fields[key]
		r.path = append(r.path, key)
		if value, present := r.writeField(old, field); present {
			if old != nil && old.stored != nil {
				key = old.storedKey
			}
			doc[key] = value
		}
		r.path = r.path[:len(r.path)-1]
	}
	return doc
}

// writeField is write for a field, which may be left out. was is nil if there was no such field.
func (r *rebuilder) writeField(was, now *node) (value any, present bool) {
	switch {
	case was == nil:
		if now.omitted {
			return nil, false
		}
	case was.content == now.content && (now.omitted || !was.omitted):
		if was.stored == nil {
			return nil, false
		}
	case now.value == nil && was.kind == reflect.Struct && len(r.path) == 1:
		// Others keep things in status and spec, which a nil pointer does not mean to erase.
		rest := r.writeObject(was, &node{})
		return rest, len(rest) > 0
	case now.omitted && now.kind == reflect.Struct:
		rest := r.write(now).(jsondoc.Doc)
		return rest, len(rest) > 0
	case now.omitted:
		return now.value, now.value != nil && r.needsZero(r.path, now.value)
	}
	value = r.write(now)
	// A conversion has no merge patch to drop the nulls of nil pointers and slices.
	return value, value != nil || now.origin != nil && now.origin.stored != nil && now.origin.stored.value == nil || r.evidence != byPosition
}

func (n *node) entries() []*node {
	entries := make([]*node, len(n.keys))
	for i, key := range n.keys {
		entries[i] = n.fields[key]
	}
	return entries
}
