package snapshot

import (
	"iter"
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// sameValue is jsondoc.Equal, except that a field that is null equals an absent one.
func sameValue(a, b any) bool {
	switch a := a.(type) {
	case jsondoc.Doc:
		b, isObject := b.(jsondoc.Doc)
		for key, field := range a {
			if !sameValue(field, b[key]) {
				return false
			}
		}
		for key, field := range b {
			if _, compared := a[key]; !compared && field != nil {
				return false
			}
		}
		return isObject
	case []any:
		b, isList := b.([]any)
		return isList && slices.EqualFunc(a, b, sameValue)
	}
	return jsondoc.Equal(a, b)
}

// A respelling gives a value that is the same as the one at a path but for its nulls.
type respelling func(at fieldpath.Path, value any) any

// respellings are what can be tried against a digest, which does not show where its
// nulls were: no nulls at all, and those of Kubernetes before 1.34, which sent
// creationTimestamp: null in the metadata of every template.
var respellings = []respelling{
	func(at fieldpath.Path, value any) any {
		return mapObjects(at, value, func(_ fieldpath.Path, fields jsondoc.Doc) {
			maps.DeleteFunc(fields, func(_ string, field any) bool { return field == nil })
		})
	},
	func(at fieldpath.Path, value any) any {
		return mapObjects(at, value, func(path fieldpath.Path, fields jsondoc.Doc) {
			if len(path) > 1 && path[len(path)-1] == "metadata" && fields["creationTimestamp"] == nil {
				fields["creationTimestamp"] = nil
			}
		})
	},
}

// mapObjects copies a value, and lets change edit each object in the copy. Paths skip lists.
func mapObjects(at fieldpath.Path, value any, change func(fieldpath.Path, jsondoc.Doc)) any {
	path := slices.Clone(at)
	var walk func(any) any
	walk = func(value any) any {
		switch value := value.(type) {
		case jsondoc.Doc:
			fields := make(jsondoc.Doc, len(value))
			for key, field := range value {
				path = append(path, key)
				fields[key] = walk(field)
				path = path[:len(path)-1]
			}
			change(path, fields)
			return fields
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = walk(item)
			}
			return items
		}
		return value
	}
	return walk(value)
}

// Spellings yields a plain State, and then the same as other versions of Kubernetes
// would have sent it. A stored Fingerprint that matches any of them is of this state.
func (s State) Spellings() iter.Seq[State] {
	return func(yield func(State) bool) {
		if !yield(s) {
			return
		}
		for _, respell := range respellings {
			other, extra := s, jsondoc.Parse(s.Extra)
			for text, value := range extra {
				path, _ := fieldpath.Parse(text) // Take wrote it
				extra[text] = respell(path, value)
			}
			other.Essence, other.Extra = jsondoc.Text(respell(nil, jsondoc.Parse(s.Essence))), extraText(extra)
			if !yield(other) {
				return
			}
		}
	}
}
