package edit

import (
	"maps"
	"reflect"
	"slices"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// variations give, for each kind of scalar, another value in place of a stored one.
// All booleans are turned round, since a conversion may negate one.
var variations = []struct {
	zero any
	vary func(stored any) any
}{
	{false, func(stored any) any {
		if value, isBool := stored.(bool); isBool {
			return !value
		}
		return stored
	}},
	{int64(0), replacing(int64(0), int64(1))},
	{"", replacing("", "1")},
}

func replacing(zero, other any) func(any) any {
	return func(stored any) any {
		if stored == zero {
			return other
		}
		return stored
	}
}

// withDerivedZeros adds to a converted object the zeros that the function carried to
// a field of another name, where the type omits them and the server would fill in a
// default. Such a field looks like one that the function never set. So the function
// is run on a variation of the source: a field that then has a value is derived from it.
func withDerivedZeros(c *registry.Conversion, doc, start jsondoc.Doc, to *node, converted jsondoc.Doc, needsZero func(fieldpath.Path, any) bool) jsondoc.Doc {
	for _, variation := range variations {
		varied := mapScalars(doc, variation.vary).(jsondoc.Doc)
		if varied["metadata"] = doc["metadata"]; jsondoc.Equal(varied, doc) {
			continue
		}
		// With to in place of a variation's result, fill finds every field that could matter.
		z := &zeroFiller{zero: variation.zero, needsZero: needsZero, isDerived: func(*node) bool { return true }}
		if _, found := z.fill(to, to, converted); !found {
			continue
		}
		if trees, err := runConversion(c, varied, start); err == nil { // the function may refuse a variation
			z.isDerived = func(inVariation *node) bool { return !inVariation.omitted }
			if filled, found := z.fill(to, trees.to, converted); found {
				converted = filled.(jsondoc.Doc)
			}
		}
	}
	return converted
}

func mapScalars(value any, change func(any) any) any {
	switch value := value.(type) {
	case jsondoc.Doc:
		doc := make(jsondoc.Doc, len(value))
		for key, field := range value {
			doc[key] = mapScalars(field, change)
		}
		return doc
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapScalars(item, change)
		}
		return list
	}
	return change(value)
}

// zeroFiller writes one kind of zero where it is omitted, needed and derived.
type zeroFiller struct {
	zero      any
	needsZero func(fieldpath.Path, any) bool
	isDerived func(inVariation *node) bool
	path      fieldpath.Path
}

// fill returns a copy of the JSON that was written for a node, with the zeros, if there are any.
func (z *zeroFiller) fill(n, inVariation *node, written any) (filled any, found bool) {
	switch {
	case inVariation == nil, len(z.path) == 1 && z.path[0] == "metadata":
		return nil, false
	case n.isLeaf():
		return z.zero, n.omitted && written == nil && n.value == z.zero && z.isDerived(inVariation) && z.needsZero(z.path, z.zero)
	case n.isList():
		list, _ := written.([]any)
		if len(list) != len(n.items) || len(list) != len(inVariation.items) {
			return nil, false
		}
		list = slices.Clone(list)
		for i, item := range n.items {
			if value, changed := z.fill(item, inVariation.items[i], list[i]); changed {
				list[i], found = value, true
			}
		}
		return list, found
	}
	doc := jsondoc.Doc{}
	if fields, isObject := written.(jsondoc.Doc); isObject {
		maps.Copy(doc, fields)
	} else if written != nil || n.kind != reflect.Struct {
		return nil, false
	}
	for key, field := range n.fields {
		z.path = append(z.path, key)
		if value, changed := z.fill(field, inVariation.fields[key], doc[key]); changed {
			doc[key], found = value, true
		}
		z.path = z.path[:len(z.path)-1]
	}
	return doc, found
}
