// Package edit turns a change to a user's struct into a merge patch that keeps
// the fields which the struct does not know.
package edit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Patch runs change on the decoded form of stored, and returns what it did.
func Patch(stored jsondoc.Doc, codec *registry.Codec, change func(decoded any)) (patch jsondoc.Doc, err error) {
	decoded, err := codec.Decode(jsondoc.Text(stored))
	if err != nil {
		return nil, err
	}
	before, err := codec.Encode(decoded)
	if err != nil {
		return nil, err
	}
	defer registry.Recover("the function given to Edit", &err)
	change(decoded)
	after, err := codec.Encode(decoded)
	if err != nil {
		return nil, err
	}
	return between(nil, stored, before, after)
}

// between is the patch to stored for a struct that went from before to after.
func between(path fieldpath.Path, stored, before, after jsondoc.Doc) (jsondoc.Doc, error) {
	patch := jsondoc.Doc{}
	for key := range before {
		if _, kept := after[key]; !kept {
			after[key] = nil
		}
	}
	for key, now := range after {
		was := before[key]
		if jsondoc.Equal(was, now) {
			continue
		}
		storedKey := spelling(stored, before, key)
		value, err := changed(path.Child(storedKey), stored[storedKey], was, now)
		if err != nil {
			return nil, err
		}
		if nested, isObject := value.(jsondoc.Doc); !isObject || len(nested) > 0 || stored[storedKey] == nil {
			patch[storedKey] = value
		}
	}
	return patch, nil
}

func changed(path fieldpath.Path, stored, was, now any) (any, error) {
	switch stored := stored.(type) {
	case jsondoc.Doc:
		known, _ := was.(jsondoc.Doc)
		if fields, isObject := now.(jsondoc.Doc); isObject {
			return between(path, stored, known, fields)
		}
		if now == nil && hasUnknown(stored, was) {
			return between(path, stored, known, jsondoc.Doc{})
		}
	case []any:
		known, _ := was.([]any)
		if items, isList := now.([]any); isList && hasUnknown(stored, was) {
			return keepingUnknown(path, stored, known, items)
		}
	case nil:
		// Zero values that the struct had all along are not part of the change.
		known, wasObject := was.(jsondoc.Doc)
		if fields, isObject := now.(jsondoc.Doc); isObject && wasObject {
			return between(path, nil, known, fields)
		}
	}
	return now, nil
}

// spelling finds the stored key for a field that encoding/json matched whatever its case.
func spelling(stored, before jsondoc.Doc, key string) string {
	_, exact := stored[key]
	if _, isField := before[key]; exact || !isField {
		return key
	}
	for candidate := range stored {
		if _, claimed := before[candidate]; !claimed && strings.EqualFold(candidate, key) {
			return candidate
		}
	}
	return key
}

// keepingUnknown rebuilds a list from the stored form of each untouched item. A
// changed item cannot be told from a new one, so one with unknown fields may
// only be missing from a list that has nothing new in it.
func keepingUnknown(path fieldpath.Path, stored, before, after []any) ([]any, error) {
	rebuilt, used, added := slices.Clone(after), make([]bool, len(stored)), false
	for i, item := range after {
		found := false
		for j := range min(len(before), len(stored)) {
			if !used[j] && jsondoc.Equal(before[j], item) {
				rebuilt[i], used[j], found = stored[j], true, true
				break
			}
		}
		added = added || !found
	}
	for j, item := range stored {
		if added && !used[j] && (j >= len(before) || hasUnknown(item, before[j])) {
			return nil, fmt.Errorf("changing item %d of %s would drop fields that the Go type does not know: add them to the type, or use unstructured.Unstructured", j, path)
		}
	}
	return rebuilt, nil
}

// hasUnknown reports whether stored holds anything that did not survive decoding.
// Empty values do not count, since omitempty drops those of known fields too.
func hasUnknown(stored, known any) bool {
	switch stored := stored.(type) {
	case jsondoc.Doc:
		fields, _ := known.(jsondoc.Doc)
		for key, value := range stored {
			if hasUnknown(value, fields[spellingIn(fields, key)]) {
				return true
			}
		}
		return false
	case []any:
		items, _ := known.([]any)
		for i, item := range stored {
			if i >= len(items) || hasUnknown(item, items[i]) {
				return true
			}
		}
		return false
	}
	return known == nil && stored != nil && stored != "" && stored != false && stored != int64(0)
}

func spellingIn(fields jsondoc.Doc, key string) string {
	if _, exact := fields[key]; !exact {
		for candidate := range fields {
			if strings.EqualFold(candidate, key) {
				return candidate
			}
		}
	}
	return key
}
