package managed

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// maxMissing bounds the declared items that each stranger in a list is compared with.
const maxMissing = 64

// Renamed finds the items that were ours until someone edited their keys, such as a
// port's number. To the server that is one item removed and another added, which an
// apply would leave beside ours. The manifest must be the one last applied, and
// before, unless nil, the object just before our items went.
func (o *Object) Renamed(manifest, before jsondoc.Doc) (renamed []*Field) {
	// Walked in the place of a manifest, the earlier version pairs with what it had.
	var visit func(n, earlier node)
	visit = func(n, earlier node) {
		if n.declared == nil || n.isReplacedWhole() {
			return
		}
		had := earlier.children()
		if declared, _ := n.declared.([]any); len(declared) > 0 {
			renamed = append(renamed, o.renamedIn(n, had, before != nil)...)
		}
		for i, child := range n.children() {
			visit(child, had[i])
		}
	}
	visit(o.root(manifest), o.root(before))
	return renamed
}

// renamedIn is Renamed for one list. Unless one write is known to have swapped two
// items, they must be in the same place and differ only in their keys.
func (o *Object) renamedIn(list node, had []node, swapped bool) (renamed []*Field) {
	declared, keys := list.declared.([]any), list.keys()
	items, positions := list.items()
	accounted := make([]bool, len(declared))
	for _, at := range positions {
		if at >= 0 {
			accounted[at] = true
		}
	}
	var missing []int
	for at := range declared {
		if !accounted[at] {
			missing = append(missing, at)
		}
	}
	previous := -1
	for i, item := range items {
		if positions[i] >= 0 {
			previous = positions[i]
			continue
		}
		if had[i].declared != nil || !o.isByHand(item) {
			continue
		}
		candidates := missing
		if !swapped || len(missing) > maxMissing {
			candidates = []int{previous + 1}
		}
		for _, at := range candidates {
			if at == len(declared) || accounted[at] {
				continue
			}
			if same, different := likeness(declared[at], item.stored, keys); different == 0 || swapped && same > 0 {
				renamed, accounted[at], previous = append(renamed, item.Field), true, at
				break
			}
		}
	}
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

// hugeExponent is in text such as the commit 12e4567890, whose value takes minutes to work out.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

func isSameQuantity(a, b any) bool {
	parse := func(value any) (q resource.Quantity, ok bool) {
		text := jsondoc.Text(value)
		ok = value != nil && !hugeExponent.MatchString(text) && q.UnmarshalJSON([]byte(text)) == nil
		return q, ok
	}
	first, ok := parse(a)
	if !ok {
		return false
	}
	second, ok := parse(b)
	return ok && first.Equal(second)
}
