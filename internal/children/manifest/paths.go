package manifest

import (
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
	var visit func(path fieldpath.Path, value any)
	visit = func(path fieldpath.Path, value any) {
		switch value := value.(type) {
		case jsondoc.Doc:
			for key, field := range value {
				if unwanted(key, field) {
					delete(value, key)
					dropped = append(dropped, path.Child(key))
				} else {
					visit(append(path, key), field)
				}
			}
		case []any:
			for i, item := range value {
				visit(append(path, strconv.Itoa(i)), item)
			}
		}
	}
	visit(make(fieldpath.Path, 0, 16), doc)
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
	switch value := value.(type) {
	case jsondoc.Doc:
		for _, field := range value {
			if HasOrder(field) {
				return true
			}
		}
	case []any:
		if len(value) > 0 {
			_, ofObjects := value[0].(jsondoc.Doc)
			return ofObjects && len(value) > 1 || HasOrder(value[0])
		}
	}
	return false
}
