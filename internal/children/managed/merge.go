package managed

import (
	"maps"
	"slices"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// MergePatch lays a manifest over the object without the server's help, so it takes
// lists with repeated keys. With prune, it also removes what our manager has written,
// by any means, and the manifest lacks.
func (o *Object) MergePatch(doc jsondoc.Doc, prune bool) jsondoc.Doc {
	var ours jsondoc.Doc
	for _, e := range o.entries {
		if prune && e.header["manager"] == o.entries[0].header["manager"] && e.header["subresource"] == nil {
			ours = jsondoc.Merge(ours, e.set)
		}
	}
	return mergePatch(o.doc, overlay(o.doc, doc, ours).(jsondoc.Doc))
}

// overlay returns what becomes of a stored value; nil for nothing. ours is the set of
// the parts to remove unless they are declared. An empty one stands for the whole value.
func overlay(stored, declared any, ours jsondoc.Doc) any {
	switch {
	case ours == nil && declared == nil:
		return stored
	case ours != nil && len(ours) == 0:
		return declared
	}
	switch stored := stored.(type) {
	case jsondoc.Doc:
		if fields, isObject := declared.(jsondoc.Doc); isObject || declared == nil {
			return orNil(overlayFields(stored, fields, ours), declared)
		}
	case []any:
		items, isList := declared.([]any)
		if key := itemKeyOf(slices.Concat(stored, items)); key != "" && (isList || declared == nil) {
			return orNil(overlayItems(stored, items, key, ours), declared)
		}
	}
	if ours == nil && stored != nil && manifest.Differences(declared, stored).Count == 0 {
		return stored
	}
	return declared
}

// orNil drops what is left empty, unless it is declared.
func orNil[T jsondoc.Doc | []any](left T, declared any) any {
	if len(left) == 0 {
		return declared
	}
	return left
}

func overlayFields(stored, declared, ours jsondoc.Doc) jsondoc.Doc {
	fields := maps.Clone(stored)
	maps.Copy(fields, declared)
	for key, value := range stored {
		if declared[key] == nil && (names.IsKey(key) || ours == nil) {
			continue
		}
		if fields[key] = overlay(value, declared[key], jsondoc.Child(ours, "f:"+key)); fields[key] == nil {
			delete(fields, key)
		}
	}
	return fields
}

// itemKeys are the fields by which Metacontroller pairs the items of lists, best first.
var itemKeys = []string{"containerPort", "port", "mountPath", "name", "uid", "ip", "path"}

// itemKeyOf is the best of them that all items have, or "".
func itemKeyOf(items []any) string {
	for _, key := range itemKeys {
		if !slices.ContainsFunc(items, func(item any) bool { return fieldOf(item, key) == nil }) {
			return key
		}
	}
	return ""
}

// overlayItems keeps the stored order, and appends what is new. Items with one key are paired in turn.
func overlayItems(stored, declared []any, key string, ours jsondoc.Doc) (items []any) {
	keyOf := func(item any) string { return jsondoc.Text(fieldOf(item, key)) }
	waiting, paired := map[string][]int{}, make([]bool, len(declared))
	for i, item := range declared {
		waiting[keyOf(item)] = append(waiting[keyOf(item)], i)
	}
	keys := node{sets: []jsondoc.Doc{ours}}.keys()
	for _, item := range stored {
		name, _, _ := itemName(item, keys)
		if turn := waiting[keyOf(item)]; len(turn) > 0 {
			waiting[keyOf(item)], paired[turn[0]] = turn[1:], true
			items = append(items, overlay(item, declared[turn[0]], jsondoc.Child(ours, name)))
		} else if ours[name] == nil {
			items = append(items, item)
		}
	}
	for i, item := range declared {
		if !paired[i] {
			items = append(items, item)
		}
	}
	return items
}
