package manifest

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

var marshaler = reflect.TypeFor[json.Marshaler]()

// dropZeros removes from encoded the struct fields that are zero in value. Items
// of lists and maps stay, as does a pointer to zero: someone had to put them there.
func dropZeros(value reflect.Value, encoded any) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !value.IsValid() || encodesItself(value.Type()) {
		return
	}
	switch encoded := encoded.(type) {
	case []any:
		if (value.Kind() == reflect.Slice || value.Kind() == reflect.Array) && value.Len() == len(encoded) {
			for i, item := range encoded {
				dropZeros(value.Index(i), item)
			}
		}
	case jsondoc.Doc:
		if value.Kind() == reflect.Struct {
			dropZeroFields(value, encoded)
		} else if value.Kind() == reflect.Map && value.Type().Key().Kind() == reflect.String {
			for key, item := range value.Seq2() {
				dropZeros(item, encoded[key.String()])
			}
		}
	}
}

func dropZeroFields(value reflect.Value, doc jsondoc.Doc) {
	for i := range value.NumField() {
		field, fieldValue := value.Type().Field(i), value.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			dropZeros(fieldValue, doc)
			continue
		}
		if name == "" {
			name = field.Name
		}
		encoded, present := doc[name]
		if !present || !field.IsExported() && !field.Anonymous {
			continue
		}
		dropZeros(fieldValue, encoded)
		if fieldValue.IsZero() && isZeroOf(field.Type, encoded) {
			delete(doc, name)
		}
	}
}

// isZeroOf guards what was set on a dressed struct's copy rather than on the struct.
func isZeroOf(t reflect.Type, encoded any) bool {
	if doc, isObject := encoded.(jsondoc.Doc); isObject && len(doc) == 0 {
		return true
	}
	zero, err := jsondoc.Value(reflect.New(t).Interface())
	return err == nil && jsondoc.Equal(zero, encoded)
}

func encodesItself(t reflect.Type) bool { return reflect.PointerTo(t).Implements(marshaler) }
