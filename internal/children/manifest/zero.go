package manifest

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// Zeros are the fields that were left out of a typed child for being zero, though
// its type does not mark them omitempty. Only the server's schema tells which of them
// must be sent.
type Zeros []zero

// zero is one of them, or a field or item on the way to some.
type zero struct {
	// key names an item of a list by its position.
	key     string
	dropped bool
	// value is nil for a nil pointer, slice or map.
	value any
	inner Zeros
}

// through adds the way to some zeros, if there are any.
func (zs Zeros) through(key string, inner Zeros) Zeros {
	if len(inner) == 0 {
		return zs
	}
	return append(zs, zero{key: key, inner: inner})
}

// dropZeros removes from encoded the struct fields that are zero in value. Items
// of lists and maps stay, as does a pointer to zero: someone had to put them there.
func dropZeros(value reflect.Value, encoded any) (dropped Zeros) {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !mayHaveFields(encoded) || !value.IsValid() || shapeOf(value.Type()).encodesItself {
		return nil
	}
	switch encoded := encoded.(type) {
	case []any:
		if (value.Kind() == reflect.Slice || value.Kind() == reflect.Array) && value.Len() == len(encoded) {
			for i, item := range encoded {
				dropped = dropped.through(strconv.Itoa(i), dropZeros(value.Index(i), item))
			}
		}
	case jsondoc.Doc:
		if value.Kind() == reflect.Struct {
			return dropZeroFields(value, encoded)
		}
		if value.Kind() == reflect.Map && value.Type().Key().Kind() == reflect.String && !jsonfield.IsScalar(value.Type().Elem()) {
			for key, item := range value.Seq2() {
				dropped = dropped.through(key.String(), dropZeros(item, encoded[key.String()]))
			}
		}
	}
	return dropped
}

func mayHaveFields(encoded any) bool {
	switch encoded.(type) {
	case []any, jsondoc.Doc:
		return true
	}
	return false
}

func dropZeroFields(value reflect.Value, doc jsondoc.Doc) (dropped Zeros) {
	for _, field := range shapeOf(value.Type()).fields {
		fieldValue, name, omits := value.Field(field.index), field.key, field.omits
		if name == "" {
			dropped = append(dropped, dropZeros(fieldValue, doc)...)
			continue
		}
		encoded, present := doc[name]
		isNil := (fieldValue.Kind() == reflect.Slice || fieldValue.Kind() == reflect.Map) && fieldValue.IsNil() // a dressed struct has lost its nulls
		if !present && (omits || !isNil) {
			continue
		}
		inner := dropZeros(fieldValue, encoded)
		if !fieldValue.IsZero() || !isZeroOf(fieldValue.Type(), encoded) {
			dropped = dropped.through(name, inner)
			continue
		}
		delete(doc, name)
		// encoding/json ignores omitempty on a struct, such as a Duration.
		if len(inner) > 0 || !omits {
			dropped = append(dropped, zero{name, true, encoded, inner})
		}
	}
	return dropped
}

// isZeroOf guards what was set on a dressed struct's copy rather than on the struct.
func isZeroOf(t reflect.Type, encoded any) bool {
	if doc, isObject := encoded.(jsondoc.Doc); isObject && len(doc) == 0 {
		return true
	}
	zero, err := jsondoc.Value(reflect.New(t).Interface())
	return err == nil && jsondoc.Equal(zero, encoded)
}

// Outside leaves out the zeros in one top-level field.
func (zs Zeros) Outside(field string) Zeros {
	return slices.DeleteFunc(zs, func(z zero) bool { return z.key == field })
}

// AddTo returns a manifest with the zeros put back. It changes neither.
func (zs Zeros) AddTo(doc jsondoc.Doc) jsondoc.Doc {
	if len(zs) > 0 {
		doc = deepCopy(doc)
		zs.putIn(doc)
	}
	return doc
}

func (zs Zeros) putIn(value any) {
	for _, z := range zs {
		if parent, isObject := value.(jsondoc.Doc); isObject && z.dropped && z.value != nil {
			parent[z.key] = deepCopy(z.value)
		}
		z.inner.putIn(at(value, fieldpath.Path{z.key}))
	}
}
