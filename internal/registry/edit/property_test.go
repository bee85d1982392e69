package edit_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// spellings are values that a stage's fields may be stored with. Most do not survive
// decoding and encoding.
var spellings = map[string][]any{
	"image": {"", "i", "j"}, "note": {""}, "enabled": {false, true}, "count": {int64(0), int64(1)},
	"timeout": {"1h", "60m", "0"}, "cpu": {"0.5", "500m", int64(2)}, "at": {"2026-01-01T01:00:00+01:00", "2026-01-01T00:00:00.5Z"},
}

// generator makes objects and edits. Each stored stage has its own number in a field that
// the type does not know.
type generator struct {
	*rapid.T
	serial int64
}

func (g *generator) next() int64 {
	g.serial++
	return g.serial
}

func (g *generator) upTo(limit int) int { return rapid.IntRange(0, limit).Draw(g.T, "number") }

func (g *generator) stage(depth int) jsondoc.Doc {
	stored := jsondoc.Doc{"name": fmt.Sprint("s", g.upTo(5)), "unknown": g.next()}
	for _, key := range slices.Sorted(maps.Keys(spellings)) {
		if at := g.upTo(len(spellings[key])); at > 0 {
			stored[key] = spellings[key][at-1]
		}
	}
	if depth > 0 {
		steps := []any{}
		for range g.upTo(4) {
			steps = append(steps, g.stage(depth-1))
		}
		stored["steps"] = steps
	}
	return stored
}

// edit makes one change somewhere below a stage, both to its Go form and to a model of its JSON.
func (g *generator) edit(s *stage, model jsondoc.Doc) {
	steps, _ := model["steps"].([]any)
	i, j := g.upTo(max(len(steps)-1, 0)), g.upTo(len(steps))
	switch choice := g.upTo(13); {
	case choice == 0:
		s.Name = fmt.Sprint("renamed", g.next())
		model["name"] = s.Name
	case choice == 1:
		s.Image = fmt.Sprint("image", g.next())
		model["image"] = s.Image
	case choice == 2:
		s.Count = int(g.next()) + 1
		model["count"] = int64(s.Count)
	case choice == 3:
		s.Timeout = nil
		delete(model, "timeout")
	case choice == 4:
		name := fmt.Sprint("new", g.next())
		s.Steps = slices.Insert(s.Steps, j, stage{Name: name, Image: "i", Enabled: true})
		model["steps"] = slices.Insert(steps, j, any(jsondoc.Doc{"name": name, "image": "i", "enabled": true}))
	case choice == 5:
		s.Steps = slices.Clone(s.Steps)
	case len(steps) == 0:
	case choice == 6 && len(steps) > 1:
		s.Steps, model["steps"] = slices.Delete(s.Steps, i, i+1), slices.Delete(steps, i, i+1)
	case choice == 7 && j < len(steps):
		s.Steps[i], s.Steps[j], steps[i], steps[j] = s.Steps[j], s.Steps[i], steps[j], steps[i]
		// Exchanging two items that look alike is no edit, so one of them is changed too.
		s.Steps[i].Count = int(g.next()) + 1
		steps[i].(jsondoc.Doc)["count"] = int64(s.Steps[i].Count)
	default:
		g.edit(&s.Steps[i], steps[i].(jsondoc.Doc))
	}
}

// TestEditsOfTheGoFormEqualEditsOfTheJSON takes as right what the same edits do to the stored JSON itself.
func TestEditsOfTheGoFormEqualEditsOfTheJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t}
		stored := jsondoc.Doc{"spec": jsondoc.Doc{"main": g.stage(2), "byName": jsondoc.Doc{"a": g.stage(1), "b": g.stage(1)}}}
		want := runtime.DeepCopyJSON(stored)
		got, err := edited(stored, registry.CodecFor[withSpec[spec]](), func(o *withSpec[spec]) {
			model := jsondoc.Child(want, "spec")
			entries, key := jsondoc.Child(model, "byName"), "a"
			for range g.upTo(8) {
				switch entry := o.Spec.ByName[key]; g.upTo(4) {
				case 0:
					g.edit(&entry, jsondoc.Child(entries, key))
					o.Spec.ByName[key] = entry
				case 1:
					moved := fmt.Sprint("key", g.next())
					o.Spec.ByName[moved], entries[moved] = entry, entries[key]
					delete(o.Spec.ByName, key)
					delete(entries, key)
					key = moved
				default:
					g.edit(o.Spec.Main, jsondoc.Child(model, "main"))
				}
			}
		})
		if err != nil || !jsondoc.Equal(got, want) {
			t.Fatalf("stored %s\ngot    %s, %v\nwant   %s", jsondoc.Text(stored), jsondoc.Text(got), err, jsondoc.Text(want))
		}
	})
}

func TestAConversionBetweenLikeTypesChangesNothing(t *testing.T) {
	type sameShape struct{ newStage }
	rapid.Check(t, func(t *rapid.T) {
		g := &generator{T: t}
		stored := g.stage(2)
		got, err := converted(jsondoc.Doc{"spec": stored}, registry.CodecFor[withSpec[sameShape]](), func(from *withSpec[spec], to *withSpec[sameShape]) {
			to.Spec.newStage = upgraded(from.Spec.stage)
		})
		if err != nil || !jsondoc.Equal(got["spec"], stored) {
			t.Fatalf("got  %s, %v\nwant %s", jsondoc.Text(got["spec"]), err, jsondoc.Text(stored))
		}
	})
}
