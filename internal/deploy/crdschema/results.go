package crdschema

import (
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// Result is a value of a known type that the operator keeps in status.
type Result struct {
	// Path is relative to status.
	Path fieldpath.Path
	Type reflect.Type
}

// Schema is that of an object with nothing but the result. It leaves mistakes to [Schema].
func (r Result) Schema() *apiextensionsv1.JSONSchemaProps {
	return new((&walker{open: map[reflect.Type]bool{}}).resultSchema(r))
}

func (w *walker) resultSchema(r Result) props {
	schema := w.typeNode(r.Type, place{goPath: r.Type.String()}).anchored()
	for _, key := range slices.Backward(append(fieldpath.Path{"status"}, r.Path...)) {
		schema = props{Type: "object", XPreserveUnknownFields: new(true), Properties: map[string]props{key: schema}}
	}
	return schema
}

// addFields gives a schema the fields of another that it lacks. Where they differ, it stays as it is.
func addFields(to, from props) props {
	switch {
	case to.Type != from.Type || to.AdditionalProperties != nil:
	case to.Items != nil && from.Items != nil:
		to.Items.Schema = new(addFields(*to.Items.Schema, *from.Items.Schema))
	default:
		for key, field := range from.Properties {
			if declared, found := to.Properties[key]; found {
				field = addFields(declared, field)
			} else if to.Properties == nil {
				to.Properties = map[string]props{}
			}
			to.Properties[key] = field
		}
	}
	return to
}
