// Package managed finds drift from an object's managed fields.
//
// Comparing values cannot: the server adds defaults and rewrites quantities, and
// only a schema tells a list that others may add to from one that is ours whole.
// But whoever changes or removes a field that we applied takes it out of our set.
// So an object is as we applied it exactly if the set still covers the manifest.
package managed

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/fieldpath"
	"github.com/gopf-dev/gopf/internal/jsondoc"
)

// Set is the fields that one manager has applied, in the server's FieldsV1 format.
type Set string

// AppliedBy picks a manager's Set from the JSON of an object.
func AppliedBy(manager, object string) Set {
	for _, entry := range gjson.Get(object, "metadata.managedFields").Array() {
		if entry.Get("manager").Str == manager && entry.Get("operation").Str == "Apply" && entry.Get("subresource").Str == "" {
			return Set(strings.Clone(entry.Get("fieldsV1").Raw))
		}
	}
	return ""
}

// untracked are the fields that have no manager.
var untracked = jsondoc.Doc{"apiVersion": nil, "kind": nil, "metadata": jsondoc.Doc{"name": nil, "namespace": nil}}

// Lost lists the fields of a manifest that the set does not cover, in order. An
// item of a list is named by its position in the manifest.
func (s Set) Lost(manifest jsondoc.Doc) []fieldpath.Path {
	return lostFields(nil, nil, jsondoc.Merge(manifest, untracked), jsondoc.Parse(string(s)))
}

func lostFields(found []fieldpath.Path, path fieldpath.Path, fields, set jsondoc.Doc) []fieldpath.Path {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		found = lost(found, path.Child(key), fields[key], jsondoc.Child(set, "f:"+key))
	}
	return found
}

func lost(found []fieldpath.Path, path fieldpath.Path, value any, set jsondoc.Doc) []fieldpath.Path {
	if set != nil && len(set) == 0 {
		return found // ours whole
	}
	switch value := value.(type) {
	case jsondoc.Doc:
		if len(value) > 0 {
			return lostFields(found, path, value, set)
		}
		return found
	case []any:
		for i, item := range value {
			at, itemSet := path.Child(strconv.Itoa(i)), findItem(item, set)
			if fields, isObject := item.(jsondoc.Doc); isObject && itemSet != nil {
				found = lostFields(found, at, fields, itemSet)
			} else if itemSet == nil {
				found = append(found, at)
			}
		}
		return found
	}
	return append(found, path)
}

// findItem returns the part of a list's set that is about one item, or nil. A key
// may have fields that the server filled in, such as a port's protocol.
func findItem(item any, set jsondoc.Doc) jsondoc.Doc {
	fields, _ := item.(jsondoc.Doc)
	for name := range set {
		if text, isValue := strings.CutPrefix(name, "v:"); isValue && jsondoc.Equal(jsondoc.ParseValue(text), item) {
			return jsondoc.Child(set, name)
		}
		if text, isKey := strings.CutPrefix(name, "k:"); isKey && hasKey(fields, jsondoc.Parse(text), jsondoc.Child(set, name)) {
			return jsondoc.Child(set, name)
		}
	}
	return nil
}

func hasKey(fields, key, set jsondoc.Doc) bool {
	for name, value := range key {
		given, present := fields[name]
		if _, applied := set["f:"+name]; present && !jsondoc.Equal(given, value) || !present && applied {
			return false
		}
	}
	return true
}
