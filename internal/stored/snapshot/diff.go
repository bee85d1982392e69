package snapshot

import (
	"maps"
	"math"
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
// compared whole, and a field that is null equals one that is absent. If the paths
// of the changes would far outweigh the object, their ancestors are named instead.
func (salt Salt) Diff(old, current State, under []fieldpath.Path) []Change {
	size := len(old.Essence) + len(old.Extra) + len(current.Essence) + len(current.Extra)
	for depth := math.MaxInt; ; depth = min(depth/2, firstDepthLimit) {
		d := differ{salt: salt, maxDepth: depth, room: minPathRoom + pathRoomPerByte*size}
		if d.states(old, current, under); d.room >= 0 || depth == 0 {
			return d.changes
		}
	}
}

const (
	minPathRoom     = 1 << 20
	pathRoomPerByte = 16
	keyOverhead     = 16
	firstDepthLimit = 16
	// textDepth is how far objects are split as text. Each level reads all below it again.
	textDepth = 6
)

// differ gathers changes.
type differ struct {
	salt    Salt
	changes []Change
	// path leads to the values at hand. At maxDepth, they are compared whole.
	path     fieldpath.Path
	maxDepth int
	// room is how many more bytes the changes' paths may take.
	room int
}

func (d *differ) add(old, current any) {
	if d.room < 0 && d.maxDepth > 0 {
		return
	}
	for _, key := range d.path {
		d.room -= len(key) + keyOverhead
	}
	d.changes = append(d.changes, Change{slices.Clone(d.path), old, current})
}

func (d *differ) below(key string, compare func()) {
	d.path = append(d.path, key)
	compare()
	d.path = d.path[:len(d.path)-1]
}

func (d *differ) states(old, current State, under []fieldpath.Path) {
	sameEssence := old.Essence == current.Essence || old.Digested() && old.Sum == d.salt.Hash(current.Essence)
	var was, now jsondoc.Doc
	if !sameEssence && old.Digested() {
		was, now = jsondoc.Parse(old.Essence), jsondoc.Parse(current.Essence)
	}
	if len(under) == 0 {
		under = []fieldpath.Path{nil}
	}
	for _, path := range under {
		switch d.path = slices.Clip(path); {
		case len(path) > 0 && !object.InEssence(path):
			if old.Extra == current.Extra {
				continue
			}
			before, watched := jsondoc.Parse(old.Extra)[path.String()]
			if watched && old.Digested() {
				d.tree(before, current.Value(path))
			} else if watched {
				d.values(before, current.Value(path))
			}
		case sameEssence:
		case old.Digested():
			reached, node := descend(was, path)
			d.path = slices.Clip(reached)
			d.tree(node, valueAt(now, reached))
		default:
			d.texts(textAt(old.Essence, path), textAt(current.Essence, path))
		}
	}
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

// texts decodes only the values whose text differs, which in most edits is little.
func (d *differ) texts(old, current string) {
	if old == current {
		return
	}
	was, now := membersOf(old), membersOf(current)
	if len(d.path) >= min(textDepth, d.maxDepth) || !holdsLabels(d.path) && (was == nil || now == nil) {
		d.values(jsondoc.ParseValue(old), jsondoc.ParseValue(current))
		return
	}
	for _, key := range keysOf(was, now) {
		d.below(key, func() { d.texts(was[key], now[key]) })
	}
}

func (d *differ) values(old, current any) {
	was, wasObject := old.(jsondoc.Doc)
	now, isObject := current.(jsondoc.Doc)
	if len(d.path) >= d.maxDepth || !holdsLabels(d.path) && (!wasObject || !isObject) {
		if !sameValue(old, current) {
			d.add(old, current)
		}
		return
	}
	for _, key := range keysOf(was, now) {
		d.below(key, func() { d.values(was[key], now[key]) })
	}
}

func keysOf[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
