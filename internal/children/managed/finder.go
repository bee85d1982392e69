package managed

import (
	"maps"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// finder looks up the items of a list by the values of some of their fields.
type finder struct {
	items []any
	// indexes has one for each choice of fields that has been asked for.
	indexes map[string]map[string][]int
}

// find gives the positions of the items that have all the fields of key.
func (f *finder) find(key jsondoc.Doc) []int {
	if len(f.items) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(key))
	choice := strings.Join(names, "\x00")
	if f.indexes[choice] == nil {
		index := map[string][]int{}
		for i, item := range f.items {
			text := jsondoc.Text(pick(item, names))
			index[text] = append(index[text], i)
		}
		if f.indexes == nil {
			f.indexes = map[string]map[string][]int{}
		}
		f.indexes[choice] = index
	}
	return f.indexes[choice][jsondoc.Text(key)]
}

// first is the first item that find gives, or nil.
func (f *finder) first(key jsondoc.Doc) any {
	if found := f.find(key); len(found) > 0 {
		return f.items[found[0]]
	}
	return nil
}

// pick is those of the named fields that an item has.
func pick(item any, names []string) jsondoc.Doc {
	picked := jsondoc.Doc{}
	for _, name := range names {
		if value := fieldOf(item, name); value != nil {
			picked[name] = value
		}
	}
	return picked
}

func fieldOf(item any, key string) any {
	fields, _ := item.(jsondoc.Doc)
	return fields[key]
}
