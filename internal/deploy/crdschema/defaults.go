package crdschema

import (
	"reflect"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// FillDefaults does to doc, which is value as JSON, what the default tags of value's
// type would have a server do. A zero field counts as missing, since in Go that is how
// one is left out.
func FillDefaults(doc jsondoc.Doc, value any) {
	if schema, err := Schema(reflect.TypeOf(value)); err == nil { // a type that can have no CRD has no defaults
		fillDefaults(doc, reflect.ValueOf(value), schema)
	}
}

// fillDefaults has no value for the parts of doc that are defaults themselves.
func fillDefaults(doc any, value reflect.Value, schema *props) {
	value = reflect.Indirect(value)
	switch doc := doc.(type) {
	case jsondoc.Doc:
		for key, field := range schema.Properties {
			given := member(value, key)
			if field.Default != nil && (doc[key] == nil || given.IsValid() && given.IsZero()) {
				doc[key], given = jsondoc.ParseValue(string(field.Default.Raw)), reflect.Value{}
			}
			fillDefaults(doc[key], given, &field)
		}
		if values := schema.AdditionalProperties; values != nil && values.Schema != nil {
			for key, item := range doc {
				fillDefaults(item, member(value, key), values.Schema)
			}
		}
	case []any:
		for i, item := range doc {
			var given reflect.Value
			if (value.Kind() == reflect.Slice || value.Kind() == reflect.Array) && i < value.Len() {
				given = value.Index(i)
			}
			if schema.Items != nil {
				fillDefaults(item, given, schema.Items.Schema)
			}
		}
	}
}

// member is what a struct or a map has under a JSON key, or the zero Value.
func member(value reflect.Value, key string) (found reflect.Value) {
	switch {
	case value.Kind() == reflect.Map && value.Type().Key().Kind() == reflect.String:
		return value.MapIndex(reflect.ValueOf(key).Convert(value.Type().Key()))
	case value.Kind() == reflect.Struct:
		fields := jsonfield.Of(value.Type()).Fields
		if at := slices.IndexFunc(fields, func(f jsonfield.Field) bool { return f.Key == key }); at >= 0 {
			found, _ = value.FieldByIndexErr(fields[at].Index) // it may be behind a nil pointer
		}
	}
	return found
}
