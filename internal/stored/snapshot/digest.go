package snapshot

import (
	"maps"
	"math"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
)

// A digest tree mirrors a value. A node is null for an absent value, a string
// for a value's digest, or an object whose ".key" members are the nodes of the
// value's keys and whose "*" member, if any, digests all its other keys.
const (
	childMark = "."
	restKey   = "*"
	nodeBytes = 24
)

// Digest replaces the values of s by salted digests. It spends about budget
// bytes on telling paths apart, and always tells the watched ones apart.
func (salt Salt) Digest(s State, watched []fieldpath.Path, budget int) State {
	if s.IsZero() || s.Digested() {
		return s
	}
	extra := jsondoc.Parse(s.Extra)
	for path, value := range extra {
		extra[path] = salt.leaf(value)
	}
	return State{
		Essence: jsondoc.Text(salt.tree(withoutEmptyMetadata(jsondoc.Parse(s.Essence)), watched, budget)),
		Extra:   extraText(extra),
		Sum:     salt.Hash(s.Essence),
		Foreign: s.Foreign,
	}
}

// Reveals reports whether plain is the state that digested was made from.
func (salt Salt) Reveals(plain, digested State) bool {
	if digested.Sum != salt.Hash(plain.Essence) || digested.Foreign != plain.Foreign {
		return false
	}
	return maps.EqualFunc(jsondoc.Parse(digested.Extra), jsondoc.Parse(plain.Extra),
		func(node, value any) bool { return jsondoc.Equal(node, salt.leaf(value)) })
}

func (salt Salt) leaf(value any) any {
	if value == nil {
		return nil
	}
	return salt.Hash(jsondoc.Text(value))
}

// tree opens objects breadth first, so that the budget goes to the upper levels.
func (salt Salt) tree(essence jsondoc.Doc, watched []fieldpath.Path, budget int) jsondoc.Doc {
	type opening struct {
		path        fieldpath.Path
		value, node jsondoc.Doc
	}
	root := jsondoc.Doc{}
	for queue := []opening{{value: essence, node: root}}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		keys, cost := slices.Sorted(maps.Keys(at.value)), 0
		for _, key := range keys {
			cost += len(key) + nodeBytes
		}
		if cost <= budget {
			budget -= cost
		} else {
			keys = watchedKeys(watched, at.path)
			rest := maps.Clone(at.value)
			for _, key := range keys {
				delete(rest, key)
			}
			at.node[restKey] = salt.leaf(rest)
		}
		for _, key := range keys {
			if child, isObject := at.value[key].(jsondoc.Doc); isObject {
				node := jsondoc.Doc{}
				at.node[childMark+key] = node
				queue = append(queue, opening{at.path.Child(key), child, node})
			} else {
				at.node[childMark+key] = salt.leaf(at.value[key])
			}
		}
	}
	return root
}

func watchedKeys(watched []fieldpath.Path, parent fieldpath.Path) []string {
	var keys []string
	for _, path := range watched {
		if len(path) > len(parent) && path.Within(parent) && !slices.Contains(keys, path[len(parent)]) {
			keys = append(keys, path[len(parent)])
		}
	}
	return keys
}

// descend follows a path down a digest tree as far as it tells keys apart.
func descend(node any, path fieldpath.Path) (reached fieldpath.Path, found any) {
	for depth, key := range path {
		parent, isObject := node.(jsondoc.Doc)
		if !isObject {
			return path, nil // a leaf is never an object, so it has no keys
		}
		child, listed := parent[childMark+key]
		if _, hasRest := parent[restKey]; !listed && hasRest {
			return path[:depth], node
		}
		node = child
	}
	return path, node
}

// Had reports whether s held a value (nil: none) at a watched path.
func (salt Salt) Had(s State, path fieldpath.Path, value any) bool {
	if !s.Digested() {
		return sameValue(s.Value(path), value)
	}
	node := jsondoc.Parse(s.Extra)[path.String()]
	if object.InEssence(path) {
		_, node = descend(jsondoc.Parse(s.Essence), path)
	}
	d := differ{salt: salt, path: slices.Clip(path), maxDepth: math.MaxInt}
	d.tree(node, value)
	return len(d.changes) == 0
}

// tree compares a value with a digest tree.
func (d *differ) tree(node, value any) {
	if len(d.path) >= d.maxDepth {
		whole := differ{salt: d.salt, path: d.path, maxDepth: math.MaxInt}
		if whole.tree(node, value); len(whole.changes) > 0 {
			d.add(nil, value)
		}
		return
	}
	parent, wasObject := node.(jsondoc.Doc)
	fields, isObject := value.(jsondoc.Doc)
	if holdsLabels(d.path) && (wasObject || node == nil) && (isObject || value == nil) {
		wasObject, isObject = true, true
	}
	if !wasObject || !isObject {
		if wasObject || !d.isDigestOf(node, value) {
			d.add(nil, value)
		}
		return
	}
	rest := jsondoc.Merge(fields, nil)
	for _, marked := range slices.Sorted(maps.Keys(parent)) {
		if len(marked) > 0 && marked != restKey {
			key := marked[1:]
			d.below(key, func() { d.tree(parent[marked], fields[key]) })
			delete(rest, key)
		}
	}
	restDigest, hasRest := parent[restKey]
	switch {
	case !hasRest:
		for _, key := range slices.Sorted(maps.Keys(rest)) {
			d.below(key, func() { d.tree(nil, rest[key]) })
		}
	case !d.isDigestOf(restDigest, rest):
		d.add(nil, value)
	}
}

// isDigestOf also tries the value as other versions of Kubernetes would have sent it.
func (d *differ) isDigestOf(digest, value any) bool {
	if digest == nil || value == nil {
		return digest == value
	}
	return digest == d.salt.leaf(value) || slices.ContainsFunc(respellings, func(respell respelling) bool {
		return digest == d.salt.leaf(respell(d.path, value))
	})
}
