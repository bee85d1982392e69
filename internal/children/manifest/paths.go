package manifest

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

func deepCopy[V any](value V) V { return runtime.DeepCopyJSONValue(value).(V) }

// at returns the value at a path that names items of lists by their positions, or nil.
func at(value any, path fieldpath.Path) any {
	for _, key := range path {
		switch parent := value.(type) {
		case jsondoc.Doc:
			value = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

// Without returns a manifest less some fields, and less the objects that held nothing
// else. It does not change doc.
func Without(doc jsondoc.Doc, paths []fieldpath.Path) jsondoc.Doc {
	if len(paths) > 0 {
		doc = jsondoc.Copy(doc)
	}
	for _, path := range paths {
		for _, found := path.Get(doc); found && len(path) > 0; {
			path.Delete(doc)
			path = path[:len(path)-1]
			parent, _ := at(doc, path).(jsondoc.Doc)
			found = len(parent) == 0
		}
	}
	return doc
}

// WithStored returns a manifest with the values that a stored object has at some
// paths, and whether it has any. It does not change doc.
func WithStored(doc, stored jsondoc.Doc, paths []fieldpath.Path) (_ jsondoc.Doc, found bool) {
	doc = deepCopy(doc)
	for _, path := range paths {
		value, known := at(stored, path), len(path)-1
		for at(doc, path[:known]) == nil {
			known--
		}
		if parent, isObject := at(doc, path[:known]).(jsondoc.Doc); isObject && value != nil {
			path[known:].Set(parent, value)
			found = true
		}
	}
	return doc, found
}

// ListOn returns the list that a path would lead into, or nil.
func ListOn(doc jsondoc.Doc, path fieldpath.Path) fieldpath.Path {
	for end := range path {
		if _, isList := at(doc, path[:end]).([]any); isList {
			return path[:end]
		}
	}
	return nil
}

// DropKeys removes from doc, at any depth, the keys that unwanted accepts, and returns their paths.
func DropKeys(doc jsondoc.Doc, unwanted func(key string, value any) bool) (dropped []fieldpath.Path) {
	var cursor fieldpath.Cursor
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case jsondoc.Doc:
			for key, field := range value {
				if cursor.Enter(key); unwanted(key, field) {
					delete(value, key)
					dropped = append(dropped, slices.Clone(cursor.Path()))
				} else {
					visit(field)
				}
				cursor.Leave()
			}
		case []any:
			for i, item := range value {
				cursor.Enter(strconv.Itoa(i))
				visit(item)
				cursor.Leave()
			}
		}
	}
	visit(doc)
	return dropped
}

// DropEmptied removes each object that is left empty above one of the paths, if it is
// labels, annotations or metadata: for those, empty and absent mean the same. It
// returns the paths of what it removed.
func DropEmptied(doc jsondoc.Doc, paths []fieldpath.Path) (dropped []fieldpath.Path) {
	for _, path := range paths {
		if path = path[:len(path)-1]; len(path) == 0 {
			continue
		}
		parent, _ := at(doc, path[:len(path)-1]).(jsondoc.Doc)
		name := path[len(path)-1]
		if fields, isObject := parent[name].(jsondoc.Doc); isObject && len(fields) == 0 && (name == "labels" || name == "annotations" || name == "metadata") {
			delete(parent, name)
			dropped = append(dropped, path)
		}
	}
	return dropped
}

// HasOrder reports whether a value has a list of several objects in it.
func HasOrder(value any) bool {
	return hasList(value, func(items []any) bool {
		if len(items) < 2 {
			return false
		}
		_, ofObjects := items[0].(jsondoc.Doc)
		return ofObjects
	})
}

// HasEmptyList reports whether a value has an empty list in it.
func HasEmptyList(value any) bool {
	return hasList(value, func(items []any) bool { return len(items) == 0 })
}

func hasList(value any, accepts func([]any) bool) bool {
	switch value := value.(type) {
	case jsondoc.Doc:
		for _, field := range value {
			if hasList(field, accepts) {
				return true
			}
		}
	case []any:
		return accepts(value) || slices.ContainsFunc(value, func(item any) bool { return hasList(item, accepts) })
	}
	return false
}
