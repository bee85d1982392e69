package plan

import (
	"testing"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

func TestAMissingObjectKeepsItsWorkOnlyIfACallMayNeedIt(t *testing.T) {
	const deleting = `,"deletionTimestamp":"2026-01-01T00:00:00Z"`
	for name, c := range map[string]struct {
		metadata           string
		noFinalizer, keeps bool
	}{
		"its deletion is complete":           {deleting, false, false},
		"a handler needs no finalizer":       {deleting, true, true},
		"the finalizer may have been missed": {"", false, true},
	} {
		o, err := object.Parser{}.Parse(`{"metadata":{"name":"a","uid":"u"` + c.metadata + `}}`)
		if err != nil {
			t.Fatal(err)
		}
		kind := KindOf("op.example.com", &registry.Kind{Handlers: []*registry.Handler{{Cause: registry.Delete, NoFinalizer: c.noFinalizer}}})
		var life Life
		effects := life.Step(kind, []News{Seen{Object: o, Presence: Missing}}, World{Served: true}, nil)
		if _, rests := effects[len(effects)-1].(Rest); !rests || (life.work != nil) != c.keeps {
			t.Errorf("if %s, the effects are %v, and the work is kept: %v", name, effects, life.work != nil)
		}
	}
}
