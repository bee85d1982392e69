// Package edit takes a stored object through a user's Go type and back, so that
// only what the user's function changed is different. All else stays as stored:
// zeros that the type omits, spellings such as 1h, and fields that it does not know.
package edit

import (
	"reflect"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Patch runs change on the decoded form of stored, and returns what it did as a
// merge patch, which shares values with stored.
func Patch(stored jsondoc.Doc, codec *registry.Codec, change func(decoded any)) (patch jsondoc.Doc, err error) {
	decoded, was, err := decode(stored, codec)
	if err != nil {
		return nil, err
	}
	defer registry.Recover("the function given to Edit", &err)
	change(decoded)
	changed, err := encode(was, decoded, codec, byMemory)
	if err != nil {
		return nil, err
	}
	return status.Diff(stored, changed), nil
}

// decode returns a *T and its tree.
func decode(stored jsondoc.Doc, codec *registry.Codec) (decoded any, was *node, err error) {
	if decoded, err = codec.Decode(jsondoc.Text(stored)); err != nil {
		return nil, nil, err
	}
	if was, err = (reader{separate: true}).tree(decoded, codec); err != nil {
		return nil, nil, err
	}
	was.bind(untyped(stored), false)
	return decoded, was, nil
}

// encode returns the document to store for a *T that comes from was.
func encode(was *node, decoded any, codec *registry.Codec, by evidence) (jsondoc.Doc, error) {
	now, err := reader{}.tree(decoded, codec)
	if err != nil {
		return nil, err
	}
	return (&rebuilder{evidence: by, needsZero: zeroRule(codec)}).rebuild(was, now)
}

func (r reader) tree(decoded any, codec *registry.Codec) (*node, error) {
	doc, err := codec.Encode(decoded)
	if err != nil {
		return nil, err
	}
	return r.read(reflect.ValueOf(decoded), doc, false), nil
}

// zeroRule says where leaving a field out would not make it zero: the kind's CRD
// has a default for it, or requires it. For a kind whose CRD is not known, that is
// assumed of booleans and numbers.
func zeroRule(codec *registry.Codec) func(fieldpath.Path, any) bool {
	lookUp := sync.OnceValue(codec.Schema)
	return func(path fieldpath.Path, zero any) bool {
		schema := lookUp()
		if schema == nil {
			return zero == false || zero == int64(0)
		}
		required := false
		for _, key := range path {
			for schema.Items != nil && schema.Items.Schema != nil {
				schema = schema.Items.Schema
			}
			required = slices.Contains(schema.Required, key)
			if schema = fieldSchema(schema, key); schema == nil {
				return false
			}
		}
		return required || schema.Default != nil
	}
}

func fieldSchema(object *apiextensionsv1.JSONSchemaProps, key string) *apiextensionsv1.JSONSchemaProps {
	if field, declared := object.Properties[key]; declared {
		return &field
	}
	if object.AdditionalProperties != nil {
		return object.AdditionalProperties.Schema
	}
	return nil
}
