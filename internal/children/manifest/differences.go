package manifest

import (
	"maps"
	"slices"
	"strconv"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Differences finds what a manifest has and a stored object lacks. It knows no schema,
// so a value that the server has merely rewritten counts too.
func Differences(value, stored any) fieldpath.Tally {
	var c Comparison
	c.Compare(value, stored)
	return c.Found
}

// Comparison is Differences as a part of a longer walk.
type Comparison struct {
	fieldpath.Cursor
	Found fieldpath.Tally
}

// Note counts the field at the cursor.
func (c *Comparison) Note() { c.Found.Add(c.Path) }

// Compare counts the differences at and below the cursor.
func (c *Comparison) Compare(value, stored any) {
	switch value := value.(type) {
	case jsondoc.Doc:
		fields, _ := stored.(jsondoc.Doc)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			c.Enter(key)
			c.Compare(value[key], fields[key])
			c.Leave()
		}
		return
	case []any:
		if items, _ := stored.([]any); len(items) >= len(value) {
			for i, item := range value {
				c.Enter(strconv.Itoa(i))
				c.Compare(item, items[i])
				c.Leave()
			}
			return
		}
	}
	if !jsondoc.Equal(value, stored) {
		c.Note()
	}
}
