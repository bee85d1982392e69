package crdschema

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// Keeps reports whether the server stores the field at path of an object with
// the given root schema, rather than pruning it. It says nothing of the fields
// below path. With no schema, nothing is pruned.
func Keeps(schema *apiextensionsv1.JSONSchemaProps, path fieldpath.Path) bool {
	if schema == nil {
		return true
	}
	for i, key := range path {
		if i == 0 || schema.XEmbeddedResource {
			switch key {
			case "apiVersion", "kind":
				return true
			case "metadata":
				// Whatever the schema says, this is decoded as an ObjectMeta.
				return i+1 == len(path) || slices.ContainsFunc(jsonfield.Of(objectMetaType).Fields,
					func(f jsonfield.Field) bool { return f.Key == path[i+1] })
			}
		}
		child, declared := childSchema(schema, key)
		if !declared {
			return keepsUnknown(schema)
		}
		schema = child
	}
	return true
}

// schemaAt returns the schema of a field, or nil if it is not declared.
func schemaAt(schema *props, path fieldpath.Path) *props {
	for _, key := range path {
		var declared bool
		if schema, declared = childSchema(schema, key); !declared {
			return nil
		}
	}
	return schema
}

// childSchema returns the schema that s gives to key, by name or as a map's value.
func childSchema(s *props, key string) (*props, bool) {
	if field, found := s.Properties[key]; found {
		return &field, true
	}
	switch values := s.AdditionalProperties; {
	case values == nil:
		return nil, false
	case values.Schema == nil:
		// "additionalProperties: true" keeps the key, but no field inside it.
		return &props{}, true
	default:
		return values.Schema, true
	}
}

func keepsUnknown(s *props) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
}
