package pruning

import (
	"fmt"
	"testing"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

func TestAWidenedSchemaKeepsEveryValue(t *testing.T) {
	const (
		text = `{type: string}`
		free = `{type: object, x-kubernetes-preserve-unknown-fields: true}`
	)
	object := func(fields string) string { return `{type: object, properties: {` + fields + `}}` }
	list := func(items string) string { return `{type: array, items: ` + items + `}` }
	mapOf := func(values string) string { return `{type: object, additionalProperties: ` + values + `}` }
	ab, b := object("a: "+text+", b: "+text), object("b: "+text)
	for name, tc := range map[string]struct{ current, wanted, spec, lost, possible string }{
		"a field":               {ab, b, `{a: x, b: x}`, "[spec.a]", "[spec.a]"},
		"a field with no value": {ab, b, `{a: null, b: x}`, "[]", "[spec.a]"},
		"a new field":           {b, ab, `{b: x}`, "[]", "[]"},
		"the last field":        {b, `{type: object}`, `{b: ""}`, "[spec.b]", "[spec.b]"},
		"a key with a dot":      {object("a.b: " + text), b, `{a.b: x}`, `[spec["a.b"]]`, `[spec["a.b"]]`},
		"in a list":             {list(ab), list(b), `[{a: x}, {a: z}, {b: x}]`, "[spec[].a]", "[spec[].a]"},
		"in a map":              {mapOf(ab), mapOf(b), `{k: {a: x}}`, "[spec.*.a]", "[spec.*.a]"},
		"a map becomes fields":  {mapOf(text), b, `{k: x, b: x}`, "[spec.k]", "[spec.*]"},
		"fields become a map":   {object("k: " + ab), mapOf(b), `{k: {a: x}}`, "[spec.*.a]", "[spec.k.a]"},
		"anything gets a type":  {free, object("k: " + b), `{k: {a: x}, l: [1]}`, "[spec.k.a spec.l]", "[spec.k.* spec.*]"},
		"an object becomes one": {ab, text, `{a: x}`, "[spec.a]", "[spec.*]"},
		"a list becomes one":    {list(ab), b, `[{a: x}]`, "[spec[].a]", "[spec[].*]"},
		"a type becomes any":    {ab, free, `{a: x}`, "[]", "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			parse := func(spec string) (schema *props) {
				if err := yaml.UnmarshalStrict([]byte(object("spec: "+spec)), &schema); err != nil {
					t.Fatal(err)
				}
				return schema
			}
			prune := func(schema *props) []Field {
				pruner, err := NewSchema(schema)
				doc, _ := yaml.YAMLToJSON([]byte("{metadata: {name: o}, spec: " + tc.spec + "}"))
				if err != nil || len(structuralschema.ValidateStructural(nil, pruner.Structural)) > 0 {
					t.Fatalf("the server would refuse %s: %v", jsondoc.Text(schema), err)
				}
				return pruner.Prune(jsondoc.Parse(string(doc)))
			}
			var possible narrowing
			possible.compare(parse(tc.current), parse(tc.wanted), nil)
			for want, fields := range map[string][]Field{"lost " + tc.lost: prune(parse(tc.wanted)), "possible " + tc.possible: possible.fields} {
				if got := fmt.Sprint(fields); "lost "+got != want && "possible "+got != want {
					t.Errorf("got %s, want %s", got, want)
				}
				widened := parse(tc.wanted)
				for _, field := range fields {
					Keep(widened, parse(tc.current), field)
				}
				if lost := prune(widened); len(lost) > 0 {
					t.Errorf("with %s kept, %s still prunes %s", fields, jsondoc.Text(widened), lost)
				}
			}
		})
	}
}
