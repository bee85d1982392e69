package snapshot

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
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
	if !sameEssence && old.Digested() {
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
				changes = diffText(changes, path, jsondoc.Text(before), jsondoc.Text(current.Value(path)))
			}
		case sameEssence:
		case old.Digested():
			reached, node := descend(was, path)
			changes = salt.diffTree(changes, reached, node, valueAt(now, reached))
		default:
			changes = diffText(changes, path, textAt(old.Essence, path), textAt(current.Essence, path))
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

func textAt(text string, path fieldpath.Path) string {
	for _, key := range path {
		text = membersOf(text)[key]
	}
	return text
}

// membersOf splits a JSON object without decoding its values. Anything else gives nil.
func membersOf(text string) map[string]string {
	if !strings.HasPrefix(text, "{") {
		return nil
	}
	members := map[string]string{}
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		members[key.Str] = value.Raw
		return true
	})
	return members
}

// diffText decodes only the values whose text differs, which in most edits is little.
func diffText(changes []Change, path fieldpath.Path, old, current string) []Change {
	if old == current {
		return changes
	}
	was, now := membersOf(old), membersOf(current)
	if !holdsLabels(path) && (was == nil || now == nil) {
		if change := (Change{path, jsondoc.ParseValue(old), jsondoc.ParseValue(current)}); !jsondoc.Equal(change.Old, change.New) {
			changes = append(changes, change)
		}
		return changes
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(now))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if was[key] != now[key] {
			changes = diffText(changes, path.Child(key), was[key], now[key])
		}
	}
	return changes
}
