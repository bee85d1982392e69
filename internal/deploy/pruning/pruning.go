// Package pruning finds the stored values that a new schema would have the API server
// drop, and widens the schema so that it keeps them.
package pruning

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

type props = apiextensionsv1.JSONSchemaProps

// A Field is a place in a schema. Unlike a fieldpath.Path, it leads through lists and maps.
type Field []step

// step is a key, or else items or values.
type step struct {
	key  string
	each string
}

var (
	items  = step{each: "[]"}
	values = step{each: ".*"}
)

func (f Field) child(s step) Field { return append(slices.Clip(f), s) }

// String gives a text such as spec.users[].quotas.*.limit.
func (f Field) String() string {
	var text strings.Builder
	for _, s := range f {
		key := fieldpath.Path{s.key}.String()
		switch {
		case s.each != "":
			key = s.each
		case key[0] != '[':
			key = "." + key
		}
		text.WriteString(key)
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Schema is the schema of one version of a CRD, in the forms that the API server's code takes.
type Schema struct {
	Internal   *apiextensions.JSONSchemaProps
	Structural *structuralschema.Structural
}

// NewSchema converts a schema.
func NewSchema(schema *props) (s Schema, err error) {
	s.Internal = &apiextensions.JSONSchemaProps{}
	if err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, s.Internal, nil); err == nil {
		s.Structural, err = structuralschema.NewStructural(s.Internal)
	}
	if err != nil {
		return s, fmt.Errorf("read a schema: %w", err)
	}
	return s, nil
}

// Prune does to an object what the API server would, and returns each field that has lost a value.
func (s Schema) Prune(doc jsondoc.Doc) (fields []Field) {
	before, lost := runtime.DeepCopyJSON(doc), map[string]Field{}
	pruning.Prune(doc, s.Structural, true)
	findLost(before, doc, s.Structural, nil, lost)
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		fields = append(fields, lost[name])
	}
	return fields
}

// findLost compares two values, since the paths that upstream reports cannot be parsed.
func findLost(before, after any, schema *structuralschema.Structural, at Field, lost map[string]Field) {
	if schema == nil {
		schema = &structuralschema.Structural{}
	}
	switch before := before.(type) {
	case []any:
		for i, item := range before {
			findLost(item, after.([]any)[i], schema.Items, at.child(items), lost)
		}
	case jsondoc.Doc:
		for key, value := range before {
			left, kept := after.(jsondoc.Doc)[key]
			switch field, declared := schema.Properties[key]; {
			case value == nil:
			case !kept:
				lost[at.child(step{key: key}).String()] = at.child(step{key: key})
			case declared:
				findLost(value, left, &field, at.child(step{key: key}), lost)
			case schema.AdditionalProperties != nil:
				findLost(value, left, schema.AdditionalProperties.Structural, at.child(values), lost)
			}
		}
	}
}
