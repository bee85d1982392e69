package manifest

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Differences lists what a manifest has at a path and a stored object lacks there. It
// knows no schema, so a value that the server has merely rewritten counts too.
func Differences(path fieldpath.Path, value, stored any) []fieldpath.Path {
	return differences(nil, path, value, stored)
}

func differences(found []fieldpath.Path, path fieldpath.Path, value, stored any) []fieldpath.Path {
	switch value := value.(type) {
	case jsondoc.Doc:
		fields, _ := stored.(jsondoc.Doc)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = differences(found, path.Child(key), value[key], fields[key])
		}
		return found
	case []any:
		if items, _ := stored.([]any); len(items) >= len(value) {
			for i, item := range value {
				found = differences(found, path.Child(strconv.Itoa(i)), item, items[i])
			}
			return found
		}
	}
	if jsondoc.Equal(value, stored) {
		return found
	}
	return append(found, path)
}
