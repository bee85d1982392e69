package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

var benchKind = &registry.Kind{
	GVK: schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Load"},
	Handlers: []*registry.Handler{
		{ID: "create", Cause: registry.Create}, {ID: "update", Cause: registry.Update}, {ID: "delete", Cause: registry.Delete},
	},
}

// eventText is an object with 1 KiB of spec, whose ledger has settled on size 1G.
func eventText(b *testing.B, size string) string {
	settings, managed := jsondoc.Doc{}, jsondoc.Doc{}
	for i := range 16 {
		settings[fmt.Sprint("setting-", i)], managed[fmt.Sprint("f:setting-", i)] = strings.Repeat("x", 48), jsondoc.Doc{}
	}
	stored := &ledger.Ledger{
		UID: "uid", Version: "v1", Created: true, Records: []ledger.Record{{ID: "delete", Cause: "delete", State: ledger.Owed}},
		Settled: snapshot.State{Essence: jsondoc.Text(jsondoc.Doc{"spec": jsondoc.Doc{"size": "1G", "settings": settings}})},
	}
	text, _, err := stored.Encode(ledger.Limits{Room: ledger.MaxSize})
	if err != nil {
		b.Fatal(err)
	}
	return jsondoc.Text(jsondoc.Doc{
		"apiVersion": "example.com/v1", "kind": "Load", "spec": jsondoc.Doc{"size": size, "settings": settings},
		"metadata": jsondoc.Doc{"name": "a", "uid": "uid", "resourceVersion": "1", "finalizers": []any{"bench/finalizer"}, "managedFields": []any{managed, managed}},
		"status":   jsondoc.Doc{"gopf": jsondoc.Doc{"bench": text}},
	})
}

func BenchmarkEventToPlan(b *testing.B) {
	parser := object.Parser{Operator: "bench", Kind: benchKind.GVK}
	kind := plan.KindOf(parser.Operator, benchKind)
	for _, c := range []struct {
		name, size string
		want       plan.Phase
	}{{"settled", "1G", plan.Settled}, {"edited", "2G", plan.Due}} {
		b.Run(c.name, func(b *testing.B) {
			text := eventText(b, c.size)
			b.ReportAllocs()
			for b.Loop() {
				o, err := parser.Parse(text)
				if err != nil {
					b.Fatal(err)
				}
				gathered, err := kind.Gather(o, o)
				next := plan.Make(plan.Input{
					Kind: benchKind, Object: gathered, Ledger: ledger.Find(o.Ledgers(parser.Operator), o.UID).Ledger, Memory: &plan.Memory{}, Now: time.Unix(1, 0),
				})
				if err != nil || next.Standings[1].Phase != c.want {
					b.Fatal(next.Standings[1].Phase, err)
				}
			}
		})
	}
}

func BenchmarkParseEvent(b *testing.B) {
	parser, text := object.Parser{Operator: "bench", Kind: benchKind.GVK}, eventText(b, "1G")
	b.ReportAllocs()
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := parser.Parse(text); err != nil {
			b.Fatal(err)
		}
	}
}
