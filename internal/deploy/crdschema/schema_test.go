package crdschema_test

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
)

// kindWith makes a kind's type at run time, as go vet refuses bad tags in source.
func kindWith(fields ...reflect.StructField) reflect.Type {
	return reflect.StructOf(append(fields, field[metav1.ObjectMeta]("Meta", `json:"metadata"`)))
}

func field[T any](name string, tag reflect.StructTag) reflect.StructField {
	return reflect.StructField{Name: name, Type: reflect.TypeFor[T](), Tag: tag}
}

type (
	left  struct{ Tie, Deep, OnlyLeft, Named string }
	Right struct {
		*Right
		Tie   string
		Other string `json:"Named"`
	}
)

func TestFieldsAreThoseOfEncodingJSON(t *testing.T) {
	t.Parallel()
	spec := struct {
		left
		*Right
		Deep    int
		Skipped string `json:"-"`
		Options left   `json:",omitempty"`
		hidden  string
	}{Right: &Right{}, hidden: "x"}
	encoded, err := json.Marshal(spec)
	must(t, err)
	schema, err := crdschema.Schema(kindWith(reflect.StructField{Name: "Spec", Type: reflect.TypeOf(spec)}))
	must(t, err)
	fields := schema.Properties["Spec"].Properties
	if got, want := slices.Sorted(maps.Keys(fields)), slices.Sorted(maps.Keys(parse(t, string(encoded)))); !slices.Equal(got, want) {
		t.Errorf("got the fields %v, want %v", got, want)
	}
	if fields["Deep"].Type != "integer" {
		t.Error("an embedded field hid an outer one")
	}
}

func TestMistakesNameTheFieldAndTheFix(t *testing.T) {
	t.Parallel()
	type (
		item   struct{ Name string }
		frozen struct {
			Name string `immutable:"true"`
		}
		needy struct {
			Phase string `json:"phase" required:"true"`
		}
		clash struct {
			Ledger string `json:"gopf"`
		}
		private struct {
			size int `min:"1"` //nolint:unused // Only its tag matters.
		}
		loop *loop
	)
	var all []reflect.StructField
	for _, c := range []struct {
		field reflect.StructField
		want  string
	}{
		{field[string]("Flag", `required:"yes"`), `write "true"`},
		{field[string]("Escape", `pattern:"\d"`), `each backslash as \\`},
		{field[string]("Comma", `min:"1",max:"2"`+" x"), "malformed"},
		{field[string]("Miss", `maxLength:"2"`), "use max"},
		{field[string]("Regexp", `pattern:"("`), "regexp syntax"},
		{field[string]("Format", `format:"url"`), "uri"},
		{field[string]("Length", `min:"-1"`), "0 or more"},
		{field[string]("Unlisted", `enum:"a,b" default:"c"`), "not in the enum"},
		{field[string]("Twice", `rule:"a" rule:"b"`), "rule2"},
		{field[string]("Orphan", `message2:"a"`), "add rule2"},
		{field[string]("NotList", `listType:"set"`), "only a list"},
		{field[string]("Key", `json:"a b" immutable:"true"`), "CEL cannot name"},
		{field[int]("Word", `default:"many"`), "not a JSON integer"},
		{field[int]("Crossed", `min:"3" max:"2"`), "no less than 3"},
		{field[int]("Low", `min:"3" default:"2"`), "outside min and max"},
		{field[int]("Pattern", `pattern:"a"`), "only strings"},
		{field[uint8]("Wide", `enum:"1,300"`), "does not fit uint8"},
		{field[bool]("Bool", `max:"1"`), "use a rule"},
		{field[metav1.Duration]("Duration", `min:"1"`), "use a rule"},
		{field[resource.Quantity]("Quantity", `default:"lots"`), "does not fit"},
		{field[any]("Any", `rule:"true"`), "no fixed type"},
		{field[item]("Typo", `default:"{\"nme\":\"a\"}"`), `no field "nme"`},
		{field[[]item]("Set", `listType:"set"`), "use map"},
		{field[[]item]("Keyless", `listType:"map"`), "needs keys"},
		{field[[]item]("WrongKey", `listMapKeys:"id"`), `"id"`},
		{field[[]frozen]("Plain", ""), "keyed list"},
		{field[chan int]("Chan", ""), `json:"-"`},
		{field[loop]("Loop", ""), `json:"-"`},
		{field[map[item]int]("Map", ""), "string keys"},
		{field[private]("Private", ""), "export it"},
		{field[string]("Kind", `json:"kind" enum:"A"`), "`_ struct{}`"},
		{field[string]("Status", `json:"status"`), "make it a struct"},
		{field[item]("Status", `json:"status" immutable:"true"`), "cannot be immutable"},
		{field[needy]("Status", `json:"status"`), "status.phase cannot be required"},
		{field[clash]("Status", `json:"status"`), "map[string]string"},
	} {
		_, err := crdschema.Schema(kindWith(c.field))
		wantError(t, c.field.Name, err, "struct."+c.field.Name)
		wantError(t, c.field.Name, err, c.want)
		if c.field.Name != "Status" {
			all = append(all, c.field)
		}
	}
	_, err := crdschema.Schema(kindWith(all...))
	for _, f := range all {
		wantError(t, "all together", err, "struct."+f.Name)
	}
}

func TestTypesThatAreNoKind(t *testing.T) {
	t.Parallel()
	type untagged struct{ metav1.ObjectMeta }
	for _, goType := range []reflect.Type{reflect.TypeFor[int](), reflect.TypeFor[untagged](), reflect.TypeFor[unstructured.Unstructured]()} {
		_, err := crdschema.Schema(goType)
		wantError(t, goType.String(), err, `json:"metadata"`)
	}
}

func TestBuildReportsEveryMistake(t *testing.T) {
	t.Parallel()
	_, err := crdschema.Build(crdschema.Kind{Group: "example", Kind: "My Kind", ShortNames: []string{"MK"}, Versions: []crdschema.Version{
		{Name: "v1"},
		{Name: "v1", Type: reflect.TypeFor[Listed](), Columns: []crdschema.Column{
			{Name: "A", Path: "spec.cuont"}, {Name: "a", Path: "spec.count"}, {Name: "B", Path: "spec.items[0]"},
		}},
	}})
	for _, want := range []string{
		`group "example"`, `kind "My Kind"`, `short name "MK"`, "declared twice", "mark exactly one",
		"needs a Go type", "no field spec.cuont", "used twice", "whole list",
	} {
		wantError(t, "Build", err, want)
	}
}

func TestOutputIsStableAndDescribed(t *testing.T) {
	t.Parallel()
	first := build[Tagged](t)
	if got := first.Spec.Versions[0].Schema.OpenAPIV3Schema.Description; got != "A kind with every tag." {
		t.Errorf("the description is %q", got)
	}
	for range 20 {
		if !reflect.DeepEqual(first, build[Tagged](t)) {
			t.Fatal("two builds differ")
		}
	}
}

func TestPlural(t *testing.T) {
	t.Parallel()
	for kind, want := range map[string]string{
		"Database": "databases", "NetworkPolicy": "networkpolicies", "Gateway": "gateways", "Ingress": "ingresses",
		"Sandbox": "sandboxes", "Mesh": "meshes", "Redis": "redises", "Prometheus": "prometheuses", "DNS": "dnses",
		"Settings": "settings", "Analysis": "analyses", "SearchIndex": "searchindices", "Slice": "slices", "VM": "vms", "": "",
	} {
		if got := crdschema.Plural(kind); got != want {
			t.Errorf("Plural(%q) = %q, want %q", kind, got, want)
		}
	}
}
