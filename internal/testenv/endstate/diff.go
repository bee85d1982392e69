package endstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
)

// add flattens a value. Empty maps and lists leave no trace, like absent ones.
func (f fields) add(n Normalizer, path fieldpath.Path, value any) {
	switch value := value.(type) {
	case jsondoc.Doc:
		for key, child := range value {
			if names.IsKey(key) { // salted with a UID
				child = "<digest>"
			}
			f.add(n, path.Child(n.Text(key)), child)
		}
	case []any:
		for i, item := range value {
			f.add(n, path.Child(strconv.Itoa(i)), item)
		}
	default:
		// Keys that differ only in a UUID share a path, and must all count.
		key, text := cmp.Or(path.String(), "value"), fmt.Sprint(value)
		if s, isText := value.(string); isText {
			text = strconv.Quote(n.Text(s))
		}
		f[key] = append(f[key], text)
		slices.Sort(f[key])
	}
}

// Diff has a line for each way in which s is not like want.
func (s State) Diff(want State) (lines []string) {
	for _, title := range keysOf(s, want) {
		got, wanted := s[title], want[title]
		if len(got) != len(wanted) {
			lines = append(lines, fmt.Sprintf("%s: found %d, want %d", title, len(got), len(wanted)))
			continue
		}
		for i := range got {
			for _, path := range keysOf(got[i], wanted[i]) {
				if !slices.Equal(got[i][path], wanted[i][path]) {
					lines = append(lines, fmt.Sprintf("%s: %s is %s, want %s", title, path, show(got[i][path]), show(wanted[i][path])))
				}
			}
		}
	}
	return lines
}

func show(values []string) string {
	switch len(values) {
	case 0:
		return "absent"
	case 1:
		return values[0]
	}
	return fmt.Sprint(values)
}

func keysOf[M ~map[string]V, V any](a, b M) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
