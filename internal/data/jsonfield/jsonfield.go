// Package jsonfield describes Go types as encoding/json sees them.
package jsonfield

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Layout is a struct's fields, its embedded structs' included.
type Layout struct {
	Fields []Field
	// Blank holds `_` and flattened fields, whose tags describe the struct.
	Blank      []reflect.StructField
	Unexported []reflect.StructField
}

// Field is a field that has a key in JSON. Its Index leads through embedded structs.
type Field struct {
	reflect.StructField
	Key string
	// Quoted is set if the ",string" option applies.
	Quoted bool

	tagged bool // with its key
}

// layouts holds a Layout for each reflect.Type.
var layouts sync.Map

// Of returns the Layout of a struct type. Callers share it.
func Of(t reflect.Type) Layout {
	if known, ok := layouts.Load(t); ok {
		return known.(Layout)
	}
	var l Layout
	l.gather([]reflect.Type{t}, nil)
	all := l.Fields
	l.Fields = nil
	for i, f := range all {
		hidden := false
		for j, other := range all {
			hidden = hidden || i != j && other.Key == f.Key && !f.beats(other)
		}
		if !hidden {
			l.Fields = append(l.Fields, f)
		}
	}
	layouts.Store(t, l)
	return l
}

// beats settles a clash of keys: the shallower field wins, then the tagged
// one. On a tie both are left out.
func (f Field) beats(other Field) bool {
	return len(f.Index) < len(other.Index) || len(f.Index) == len(other.Index) && f.tagged && !other.tagged
}

// gather adds the fields of the last struct in chain, which the others embed at index.
func (l *Layout) gather(chain []reflect.Type, index []int) {
	for f := range chain[len(chain)-1].Fields() {
		f.Index = slices.Concat(index, f.Index)
		tag := f.Tag.Get("json")
		key, options, _ := strings.Cut(tag, ",")
		if strings.ContainsFunc(key, invalidInKey) {
			key = ""
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case f.Name == "_":
			l.Blank = append(l.Blank, f)
		case tag == "-":
		case !f.IsExported() && !embedsStruct:
			l.Unexported = append(l.Unexported, f)
		case embedsStruct && key == "":
			if !slices.Contains(chain, inner) {
				l.Blank = append(l.Blank, f)
				l.gather(append(slices.Clip(chain), inner), f.Index)
			}
		default:
			l.Fields = append(l.Fields, Field{
				StructField: f, Key: cmp.Or(key, f.Name), tagged: key != "",
				Quoted: IsScalar(inner) && !HasJSONMethods(inner) && slices.Contains(strings.Split(options, ","), "string"),
			})
		}
	}
}

// invalidInKey reports whether r makes encoding/json ignore a tag's key.
func invalidInKey(r rune) bool {
	isSign := r >= ' ' && r <= '~' && !strings.ContainsRune("\"'`\\", r)
	return !isSign && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

// IsScalar reports whether t's kind is that of a boolean, a real number or a string.
func IsScalar(t reflect.Type) bool {
	return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Float64 || t.Kind() == reflect.String
}

// HasJSONMethods reports whether t encodes or decodes itself as JSON.
func HasJSONMethods(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[json.Unmarshaler](t)
}

// HasTextMethods reports whether t encodes or decodes itself as text.
func HasTextMethods(t reflect.Type) bool {
	return implements[encoding.TextMarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

// EncodesItself reports whether t's JSON comes from a method, and not from its fields.
func EncodesItself(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}
