package snapshot

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

var keys = rapid.SampledFrom([]string{"a", "b", "*", ".", ""})

func value(depth int) *rapid.Generator[any] {
	leaf := rapid.SampledFrom([]any{int64(1), "x", []any{"y"}})
	if depth == 0 {
		return leaf
	}
	return rapid.OneOf(leaf, rapid.MapOfN(keys, value(depth-1), 0, 3).AsAny())
}

// Digests may name an ancestor of a change, but never miss one or make one up.
func TestDigestsAgreeWithPlainValues(t *testing.T) {
	const salt = Salt("salt")
	rapid.Check(t, func(t *rapid.T) {
		old := State{Essence: jsondoc.Text(jsondoc.Doc{"spec": value(3).Draw(t, "old")})}
		current := State{Essence: jsondoc.Text(jsondoc.Doc{"spec": value(3).Draw(t, "current")})}
		watched := []fieldpath.Path{append(fieldpath.Path{"spec"}, rapid.SliceOfN(keys, 0, 3).Draw(t, "path")...)}
		digested := salt.Digest(old, watched, rapid.SampledFrom([]int{0, 60, 4000}).Draw(t, "budget"))
		for _, under := range [][]fieldpath.Path{nil, watched} {
			plain, vague := salt.Diff(old, current, under), salt.Diff(digested, current, under)
			if (len(plain) == 0) != (len(vague) == 0) {
				t.Fatalf("under %v: plain %v, digests %v", under, plain, vague)
			}
			for _, change := range plain {
				if !slices.ContainsFunc(vague, func(c Change) bool { return change.Path.Within(c.Path) }) {
					t.Fatalf("%v is missing from %v", change.Path, vague)
				}
			}
		}
		if !salt.Had(digested, watched[0], old.Value(watched[0])) || !salt.Reveals(old, digested) {
			t.Fatal("the digests do not recognise what they were made from")
		}
	})
}
