// Package fieldpath names a field of a JSON document by the keys that lead to
// it, as in spec.size or metadata.labels["app.kubernetes.io/name"].
package fieldpath

import "slices"

// Path is the map keys that lead from a document's root to one field. The
// empty Path is the root. A Path never leads into a list.
type Path []string

// Within reports whether p is at or below prefix.
func (p Path) Within(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Overlaps reports whether p is at, above or below other.
func (p Path) Overlaps(other Path) bool {
	return p.Within(other) || other.Within(p)
}

// Child returns the path of key below p. It shares no memory with p.
func (p Path) Child(key string) Path {
	return append(slices.Clip(p), key)
}

// Get returns the value at p, and whether there is one. A null is a value.
func (p Path) Get(doc map[string]any) (any, bool) {
	var value any = doc
	for _, key := range p {
		parent, _ := value.(map[string]any)
		var found bool
		if value, found = parent[key]; !found {
			return nil, false
		}
	}
	return value, true
}

// Set stores value at p in doc, which must not be nil. Parents that are
// missing, or are not maps, become maps. The empty Path sets nothing.
func (p Path) Set(doc map[string]any, value any) {
	if len(p) == 0 {
		return
	}
	for _, key := range p[:len(p)-1] {
		child, _ := doc[key].(map[string]any)
		if child == nil {
			child = map[string]any{}
			doc[key] = child
		}
		doc = child
	}
	doc[p[len(p)-1]] = value
}

// Delete removes the field at p, if there is one, and keeps its parents. The
// empty Path deletes nothing.
func (p Path) Delete(doc map[string]any) {
	if len(p) == 0 {
		return
	}
	parent, _ := p[:len(p)-1].Get(doc)
	if fields, ok := parent.(map[string]any); ok {
		delete(fields, p[len(p)-1])
	}
}
