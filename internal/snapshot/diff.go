package snapshot

import (
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/fieldpath"
	"github.com/gopf-dev/gopf/internal/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
)

// Change is one difference. Old is nil where only a digest of it is known.
type Change struct {
	Path     fieldpath.Path
	Old, New any
}

// Diff lists what changed between old and the plain state current, at or below
// the given paths, or anywhere in the essence if there are none. Lists are
// compared whole.
func (salt Salt) Diff(old, current State, under []fieldpath.Path) []Change {
	var changes []Change
	sameEssence := old.Essence == current.Essence || old.Digested() && old.Sum == salt.Hash(current.Essence)
	var was, now jsondoc.Doc
	if !sameEssence {
		was, now = jsondoc.Parse(old.Essence), jsondoc.Parse(current.Essence)
	}
	if len(under) == 0 {
		under = []fieldpath.Path{nil}
	}
	for _, path := range under {
		switch {
		case len(path) > 0 && !object.InEssence(path):
			if old.Extra == current.Extra {
				continue
			}
			before, watched := jsondoc.Parse(old.Extra)[path.String()]
			if watched && old.Digested() {
				changes = salt.diffTree(changes, path, before, current.Value(path))
			} else if watched {
				changes = diffValues(changes, path, before, current.Value(path))
			}
		case sameEssence:
		case old.Digested():
			reached, node := descend(was, path)
			changes = salt.diffTree(changes, reached, node, valueAt(now, reached))
		default:
			changes = diffValues(changes, path, valueAt(was, path), valueAt(now, path))
		}
	}
	return changes
}

func valueAt(doc jsondoc.Doc, path fieldpath.Path) any {
	if len(path) == 0 {
		return doc
	}
	value, _ := path.Get(doc)
	return value
}

// holdsLabels reports whether an absent object at path means an empty one, so
// that the first label is reported by its key like any other.
func holdsLabels(path fieldpath.Path) bool {
	return len(path) == 1 && path[0] == "metadata" ||
		len(path) == 2 && path[0] == "metadata" && (path[1] == "labels" || path[1] == "annotations")
}

func diffValues(changes []Change, path fieldpath.Path, old, current any) []Change {
	if jsondoc.Equal(old, current) {
		return changes
	}
	was, wasObject := old.(jsondoc.Doc)
	now, isObject := current.(jsondoc.Doc)
	if !holdsLabels(path) && (!wasObject || !isObject) {
		return append(changes, Change{path, old, current})
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		changes = diffValues(changes, path.Child(key), was[key], now[key])
	}
	return changes
}
