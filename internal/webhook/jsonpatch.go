package webhook

import (
	"maps"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// maxPointer is the length of a path past which an object is replaced whole. Each
// step repeats its path, so a patch could otherwise be far larger than the object.
const maxPointer = 128

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// operations restates a merge patch as a JSON patch, the only kind that admission takes.
func operations(pointer string, doc, patch jsondoc.Doc) (steps []operation) {
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		at, value := pointer+"/"+pointerEscaper.Replace(key), patch[key]
		fields, isObject := value.(jsondoc.Doc)
		switch _, exists := doc[key]; {
		case value == nil && exists:
			steps = append(steps, operation{Op: "remove", Path: at})
		case value == nil:
		case isObject && jsondoc.Child(doc, key) != nil && len(at) <= maxPointer:
			steps = append(steps, operations(at, jsondoc.Child(doc, key), fields)...)
		case isObject:
			steps = append(steps, operation{"add", at, jsondoc.Merge(jsondoc.Child(doc, key), fields)})
		default:
			steps = append(steps, operation{"add", at, value})
		}
	}
	return steps
}
