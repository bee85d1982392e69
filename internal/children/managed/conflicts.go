package managed

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// maxSuspects bounds the dry runs spent on one step of a search that may be hopeless.
const maxSuspects = 8

// Judge gives the paths, as the server writes them, at which it would refuse an object
// if a merge patch were sent: one for each reason.
type Judge func(patch jsondoc.Doc) (faults []string, err error)

// Conflicts finds the undeclared fields that make the object invalid once a manifest is
// merged into it, such as the other half of a one-of. It tries the removal of those
// nearest to each fault, and finds none unless the object is then valid.
func (o *Object) Conflicts(manifest jsondoc.Doc, judge Judge) (conflicts []*Field, err error) {
	try := func(removed []*Field) (*Object, []string, error) {
		merged := o.root(manifest).merged(removed).(jsondoc.Doc)
		faults, err := judge(mergePatch(o.root(nil).stored.(jsondoc.Doc), merged))
		return &Object{merged, o.entries}, faults, err
	}
	merged, faults, err := try(nil)
search:
	for len(faults) > 0 && err == nil {
		for _, suspect := range merged.suspects(manifest, faults) {
			next, left, err := try(append(conflicts, suspect))
			if err != nil {
				return nil, err
			}
			if len(left) < len(faults) {
				merged, faults, conflicts = next, left, append(conflicts, suspect)
				continue search
			}
		}
		return nil, nil
	}
	return conflicts, err
}

// merged is about what an apply would make of a node, less some fields; nil for nothing.
// It need not be exact, since only dry runs see it.
func (n node) merged(removed []*Field) any {
	if n.declared == nil && n.isOurs() && len(n.others()) == 0 ||
		slices.ContainsFunc(removed, n.is) {
		return nil
	}
	if _, isObject := n.stored.(jsondoc.Doc); isObject {
		declared, _ := n.declared.(jsondoc.Doc)
		fields := jsondoc.Merge(declared, nil)
		for _, child := range n.children() {
			if value := child.merged(removed); value != nil {
				fields[child.step] = value
			}
		}
		return fields
	}
	if n.keys() == nil {
		if n.declared != nil {
			return n.declared
		}
		return n.stored
	}
	declared, _ := n.declared.([]any)
	list := slices.Clone(declared)
	items, positions := n.items()
	for i, item := range items {
		if value := item.merged(removed); positions[i] >= 0 {
			list[positions[i]] = value
		} else if value != nil {
			list = append(list, value)
		}
	}
	return list
}

func mergePatch(from, to jsondoc.Doc) jsondoc.Doc {
	patch := maps.Clone(to)
	for key, old := range from {
		oldFields, wasObject := old.(jsondoc.Doc)
		if fields, isObject := to[key].(jsondoc.Doc); wasObject && isObject {
			patch[key] = mergePatch(oldFields, fields)
		} else {
			patch[key] = to[key]
		}
	}
	return patch
}

// suspects lists the undeclared fields nearest to the faults, and among equals those that
// someone has set before defaults. Within one, only a faulty item can go by itself: a
// sidecar may lose its mount of a volume that is gone.
func (o *Object) suspects(manifest jsondoc.Doc, faults []string) (suspects []*Field) {
	type ranked struct {
		*Field
		nearness, managers int
	}
	var all []ranked
	var visit func(n node, near nearness, inUndeclared bool)
	visit = func(n node, near nearness, inUndeclared bool) {
		if n.declared == nil {
			scaled := slices.ContainsFunc(n.others(), func(i int) bool { return o.entries[i].header["subresource"] != nil })
			if isItem := strings.HasPrefix(n.name, "k:"); !scaled && (!inUndeclared || isItem && near.ahead != nil) {
				all = append(all, ranked{n.Field, near.shared, min(len(n.others()), 1)})
			}
		}
		if !n.isReplacedWhole() {
			for _, child := range n.children() {
				visit(child, near.after(child.step), n.declared == nil)
			}
		}
	}
	visit(o.root(manifest), nearness{ahead: waysTo(faults)}, false)
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(b.nearness-a.nearness, b.managers-a.managers) })
	for _, r := range all[:min(len(all), maxSuspects)] {
		suspects = append(suspects, r.Field)
	}
	return suspects
}

// ways is a tree of paths.
type ways map[string]ways

func waysTo(faults []string) ways {
	all := ways{}
	for _, fault := range faults {
		at := all
		for _, step := range steps(fault) {
			if at[step] == nil {
				at[step] = ways{}
			}
			at = at[step]
		}
	}
	return all
}

func steps(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

// nearness is how near a field is to the faults.
type nearness struct {
	// shared is the most steps that its path shares with a fault's.
	shared int
	// ahead is nil unless that is all of them.
	ahead ways
}

func (n nearness) after(key string) nearness {
	for _, step := range steps(key) {
		if n.ahead = n.ahead[step]; n.ahead != nil {
			n.shared++
		}
	}
	return n
}
