// Package managed reads an object's managed fields, to find drift and the fields of
// others that an apply would wrongly leave behind.
//
// Comparing values cannot find drift: the server adds defaults and rewrites quantities,
// and only a schema tells a list that others may add to from one that is ours whole.
// But whoever changes or removes a field that we applied takes it out of our set.
// So an object is as we applied it exactly if the set still covers the manifest.
package managed

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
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

// Wrote reports whether a manager is on record, in the JSON of an object, for any of
// some fields of its metadata, each given as the way to it in a set. A copy of the
// object has the same fields, but under the name of whoever made the copy.
func Wrote(manager, object string, places ...[]string) bool {
	for _, entry := range gjson.Get(object, "metadata.managedFields").Array() {
		if entry.Get("manager").Str != manager {
			continue
		}
		for _, place := range places {
			found := entry.Get("fieldsV1.f:metadata")
			for _, name := range place {
				found = found.Get(gjson.Escape(name))
			}
			if found.Exists() {
				return true
			}
		}
	}
	return false
}

// Cedes reports whether the set has fields of the object around a path, but not the one
// at it. An apply that lacks that field then leaves it alone.
func (s Set) Cedes(path fieldpath.Path) bool {
	set := jsondoc.Parse(string(s))
	for _, key := range path[:len(path)-1] {
		set = jsondoc.Child(set, "f:"+key)
	}
	return len(set) > 0 && set["f:"+path[len(path)-1]] == nil
}

// untracked are the fields that have no manager.
var untracked = jsondoc.Doc{"apiVersion": nil, "kind": nil, "metadata": jsondoc.Doc{"name": nil, "namespace": nil}}

// Lost finds the fields of a manifest that the set does not cover, in order. An
// item of a list is named by its position in the manifest.
//
// In a custom resource, a free-form object whose fields have all been lost is written
// in the set just like an atomic one that is still ours. For those, pass the stored
// object, whose values tell the two apart; otherwise nil.
func (s Set) Lost(applied, stored jsondoc.Doc) fieldpath.Tally { return s.walk(applied, stored).Found }

// LostItem reports whether the set lacks a whole item of some list in the manifest of a built-in kind.
func (s Set) LostItem(applied jsondoc.Doc) bool { return s.walk(applied, nil).lostItem }

func (s Set) walk(applied, stored jsondoc.Doc) *walk {
	w := &walk{compare: stored != nil}
	set := jsondoc.Parse(string(s))
	set["."] = jsondoc.Doc{} // an empty set must not read as the whole object
	w.value(jsondoc.Merge(applied, untracked), stored, set)
	return w
}

type walk struct {
	manifest.Comparison
	compare, lostItem bool
}

func (w *walk) value(value, stored any, set jsondoc.Doc) {
	fields, isObject := value.(jsondoc.Doc)
	items, isList := value.([]any)
	switch {
	case set != nil && len(set) == 0: // ours whole
		if w.compare && (isObject || isList) {
			w.Compare(value, stored)
		}
	case isObject:
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			w.Enter(key)
			w.value(fields[key], fieldOf(stored, key), jsondoc.Child(set, "f:"+key))
			w.Leave()
		}
		if len(fields) == 0 && set == nil && w.Path()[0] != "metadata" { // the server keeps no empty labels
			w.Note()
		}
	case isList:
		storedItems, _ := stored.([]any)
		list, inStored := readList(set), finder{items: storedItems}
		for i, item := range items {
			w.Enter(strconv.Itoa(i))
			if key, itemSet := list.itemOf(item); itemSet != nil {
				w.value(item, inStored.first(key), itemSet)
			} else if len(list.values) == 0 || !list.values[jsondoc.Text(item)] {
				w.lostItem = true
				w.Note()
			}
			w.Leave()
		}
	default:
		w.Note()
	}
}

// listSet is the set of a list, which names each item by its value or by its key.
type listSet struct {
	values map[string]bool
	// keys and sets are in step.
	keys     finder
	sets     []jsondoc.Doc
	keyNames []string
}

func readList(set jsondoc.Doc) *listSet {
	l, names := &listSet{values: map[string]bool{}}, jsondoc.Doc{}
	for name := range set {
		if text, isValue := strings.CutPrefix(name, "v:"); isValue {
			l.values[jsondoc.Text(jsondoc.ParseValue(text))] = true
		} else if text, isKey := strings.CutPrefix(name, "k:"); isKey {
			key := jsondoc.Parse(text)
			l.keys.items, l.sets = append(l.keys.items, key), append(l.sets, jsondoc.Child(set, name))
			maps.Copy(names, key)
		}
	}
	l.keyNames = slices.Collect(maps.Keys(names))
	return l
}

// itemOf finds the part of the set that is about one item, or nil. A key may have
// fields that the server filled in, such as a port's protocol.
func (l *listSet) itemOf(item any) (key, set jsondoc.Doc) {
	given := pick(item, l.keyNames)
	for _, at := range l.keys.find(given) {
		if !slices.ContainsFunc(l.keyNames, func(name string) bool { return given[name] == nil && l.sets[at]["f:"+name] != nil }) {
			return l.keys.items[at].(jsondoc.Doc), l.sets[at]
		}
	}
	return nil, nil
}
