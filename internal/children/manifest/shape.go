package manifest

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
)

// shape is what dropZeros needs to know of a type. Reading the tags of a Pod's types
// anew for each child would cost as much as encoding it.
type shape struct {
	encodesItself bool
	fields        []field
}

type field struct {
	index int
	// key is empty for an embedded struct, whose fields count as its parent's.
	key   string
	omits bool
}

// shapes holds a *shape for each reflect.Type.
var shapes sync.Map

func shapeOf(t reflect.Type) *shape {
	if known, ok := shapes.Load(t); ok {
		return known.(*shape)
	}
	s := &shape{encodesItself: reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())}
	if t.Kind() == reflect.Struct {
		s.fields = fieldsOf(t)
	}
	shapes.Store(t, s)
	return s
}

func fieldsOf(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.Anonymous {
			key = cmp.Or(key, f.Name)
		}
		if f.IsExported() || f.Anonymous {
			fields = append(fields, field{f.Index[0], key, strings.Contains(options, "omitempty") || strings.Contains(options, "omitzero")})
		}
	}
	return fields
}
