package crdschema

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// layout is a struct's fields, its embedded structs' included, as encoding/json sees them.
type layout struct {
	fields     []jsonField
	blank      []reflect.StructField // `_` and flattened fields, whose tags describe the struct
	unexported []reflect.StructField
}

type jsonField struct {
	reflect.StructField
	name   string
	named  bool // by its tag
	quoted bool // the ",string" option applies
	depth  int  // of embedding
}

func layoutOf(t reflect.Type) layout {
	var l layout
	l.gather([]reflect.Type{t})
	all := l.fields
	l.fields = nil
	for i, f := range all {
		hidden := false
		for j, other := range all {
			hidden = hidden || i != j && other.name == f.name && !f.beats(other)
		}
		if !hidden {
			l.fields = append(l.fields, f)
		}
	}
	return l
}

// beats settles a clash of names: the shallower field wins, then the tagged
// one. On a tie both are left out.
func (f jsonField) beats(other jsonField) bool {
	return f.depth < other.depth || f.depth == other.depth && f.named && !other.named
}

// gather adds the fields of the last struct in chain, which the others embed.
func (l *layout) gather(chain []reflect.Type) {
	for f := range chain[len(chain)-1].Fields() {
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		if strings.ContainsFunc(name, invalidInName) {
			name = ""
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case f.Name == "_":
			l.blank = append(l.blank, f)
		case tag == "-":
		case !f.IsExported() && !embedsStruct:
			l.unexported = append(l.unexported, f)
		case embedsStruct && name == "":
			if !slices.Contains(chain, inner) {
				l.blank = append(l.blank, f)
				l.gather(append(slices.Clip(chain), inner))
			}
		default:
			scalar, _ := scalarSchema(inner)
			l.fields = append(l.fields, jsonField{
				StructField: f,
				name:        cmp.Or(name, f.Name),
				named:       name != "",
				quoted:      scalar.Type != "" && !isCustomJSON(inner) && slices.Contains(strings.Split(options, ","), "string"),
				depth:       len(chain),
			})
		}
	}
}

// invalidInName reports whether r makes encoding/json ignore a tag's name.
func invalidInName(r rune) bool {
	isSign := r >= ' ' && r <= '~' && !strings.ContainsRune("\"'`\\", r)
	return !isSign && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}
