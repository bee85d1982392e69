package snapshot

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/growth"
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

func specOf(text string) State { return State{Essence: `{"spec":` + text + "}"} }

func TestANullEqualsAnAbsentField(t *testing.T) {
	const salt = Salt("salt")
	const (
		before134 = `{"claims":[{"metadata":{"creationTimestamp":null,"name":"a"}}],"template":{"metadata":{"creationTimestamp":null}}}`
		since134  = `{"claims":[{"metadata":{"name":"a"}}],"template":{"metadata":{}}}`
	)
	for _, row := range []struct {
		old, current      string
		equal, fromDigest bool
	}{
		{before134, since134, true, true},
		{since134, before134, true, true},
		{`{"l":[[{}]]}`, `{"l":[[{"a":null}]],"b":null}`, true, true},
		{`{"l":[{"a":null}]}`, `{"l":[{}]}`, true, false},
		{before134, strings.Replace(since134, `"a"`, `"b"`, 1), false, false},
		{`{"l":[null]}`, `{"l":[]}`, false, false},
		{`{"l":[{"a":null}]}`, `{"l":[{"a":{}}]}`, false, false},
		{`{"l":[{}]}`, `{"l":[null]}`, false, false},
	} {
		old, current, spec := specOf(row.old), specOf(row.current), fieldpath.Path{"spec"}
		if changes := salt.Diff(old, current, nil); (len(changes) == 0) != row.equal || salt.Had(old, spec, current.Value(spec)) != row.equal {
			t.Errorf("%s to %s: got %v", row.old, row.current, changes)
		}
		for _, budget := range []int{0, 30, 100, 130, 4000} {
			if changes := salt.Diff(salt.Digest(old, nil, budget), current, nil); (len(changes) == 0) != row.fromDigest {
				t.Errorf("digests of %s, with a budget of %d, to %s: got %v", row.old, budget, row.current, changes)
			}
		}
		isOld := func(s State) bool { return salt.Fingerprint(s, nil) == salt.Fingerprint(old, nil) }
		if found := slices.ContainsFunc(slices.Collect(current.Spellings()), isOld); found != row.fromDigest {
			t.Errorf("a spelling of %s has the fingerprint of %s: %v", row.current, row.old, found)
		}
	}
}

func TestComparingGrowsWithTheObject(t *testing.T) {
	const salt = Salt("salt")
	for name, shape := range growth.Shapes {
		growth.Linear(t, name, 2000, func(size int) func() {
			old, current := specOf(shape(size, "1")), specOf(shape(size, "2"))
			return func() {
				for _, base := range []State{old, salt.Digest(old, nil, 2000)} {
					changes := salt.Diff(base, current, nil)
					for _, change := range changes {
						_ = change.Path.String() // as a handler gets it
					}
					if len(changes) == 0 {
						t.Errorf("%s: no change was found", name)
					}
				}
				salt.Fingerprint(old.Edited(current, old), nil)
			}
		})
	}
}

func TestOneChangeIsNamedAtAnyDepth(t *testing.T) {
	deep := growth.Shapes["deep"]
	changes := Salt("").Diff(specOf(deep(9000, "1")), specOf(deep(9000, "2")), nil)
	if len(changes) != 1 || len(changes[0].Path) != 9001 || changes[0].Old != int64(1) {
		t.Errorf("got %d changes, or not the one", len(changes))
	}
}

func BenchmarkDiff(b *testing.B) {
	for _, depth := range []int{900, 9000} {
		old, current := specOf(growth.Shapes["deep"](depth, "1")), specOf(growth.Shapes["deep"](depth, "2"))
		b.Run(strconv.Itoa(depth), func(b *testing.B) {
			for b.Loop() {
				Salt("").Diff(old, current, nil)
			}
		})
	}
}
