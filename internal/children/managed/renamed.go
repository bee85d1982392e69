package managed

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Renamed finds the items that were ours until someone edited their keys, such as a
// port's number. To the server that is one item removed and another added, which an
// apply would leave beside ours. The manifest must be the one last applied, and
// before, unless nil, the object just before our items went.
func (o *Object) Renamed(manifest, before jsondoc.Doc) (renamed []Field) {
	// Walked in the place of a manifest, the earlier version pairs with what it had.
	had := map[string]bool{}
	o.root(before).walk(func(n node) bool {
		had[strings.Join(n.place, "\n")] = n.declared != nil
		return n.declared != nil
	})
	o.root(manifest).walk(func(n node) bool {
		declared, _ := n.declared.([]any)
		if n.isReplacedWhole() || len(declared) == 0 {
			return n.declared != nil && !n.isReplacedWhole()
		}
		items, positions := n.items()
		accounted := make([]bool, len(declared))
		for _, at := range positions {
			if at >= 0 {
				accounted[at] = true
			}
		}
		previous, keys := -1, n.keys()
		for i, item := range items {
			if positions[i] >= 0 {
				previous = positions[i]
				continue
			}
			if had[strings.Join(item.place, "\n")] || !o.isByHand(item) {
				continue
			}
			for at := range declared {
				if accounted[at] {
					continue
				}
				// Unless one write is known to have swapped the two, only the key may differ.
				same, different := likeness(declared[at], item.stored, keys)
				if before != nil && (same > 0 || different == 0) || different == 0 && at == previous+1 {
					renamed, accounted[at], previous = append(renamed, item.Field), true, at
					break
				}
			}
		}
		return true
	})
	return renamed
}

// isByHand reports whether a field comes from plain updates. What another applier has
// is declared there, and what nobody has was added at admission.
func (o *Object) isByHand(n node) bool {
	return !n.isOurs() && len(n.others()) > 0 && !o.isAppliedByOthers(n)
}

func (o *Object) isAppliedByOthers(n node) bool {
	return slices.ContainsFunc(n.others(), func(i int) bool { return o.entries[i].applies() })
}

// likeness counts the single values of a declared item, its keys aside, that a stored one has and lacks.
func likeness(declared, stored any, keys []string) (same, different int) {
	add := func(s, d int) { same, different = same+s, different+d }
	fields, _ := declared.(jsondoc.Doc)
	items, _ := declared.([]any)
	storedFields, _ := stored.(jsondoc.Doc)
	storedItems, _ := stored.([]any)
	switch {
	case len(fields) > 0:
		for key, value := range fields {
			if !slices.Contains(keys, key) {
				add(likeness(value, storedFields[key], nil))
			}
		}
		if keys != nil && fields["name"] == nil && storedFields["name"] != nil { // no default names an item
			different++
		}
	case len(items) > 0 && len(storedItems) >= len(items):
		for i, item := range items {
			add(likeness(item, storedItems[i], nil))
		}
	case stored == nil && (declared == "" || declared == false): // the server stores neither
	case fields != nil && storedFields != nil, jsondoc.Equal(declared, stored), isSameQuantity(declared, stored):
		same++
	default:
		different++
	}
	return same, different
}

func isSameQuantity(a, b any) bool {
	var first, second resource.Quantity
	return b != nil && first.UnmarshalJSON([]byte(jsondoc.Text(a))) == nil && second.UnmarshalJSON([]byte(jsondoc.Text(b))) == nil && first.Equal(second)
}
