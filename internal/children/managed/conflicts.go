package managed

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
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
func (o *Object) Conflicts(manifest jsondoc.Doc, judge Judge) (conflicts []Field, err error) {
	try := func(removed []Field) (*Object, []string, error) {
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
func (n node) merged(removed []Field) any {
	if n.declared == nil && n.isOurs() && len(n.others()) == 0 ||
		slices.ContainsFunc(removed, func(f Field) bool { return slices.Equal(f.place, n.place) }) {
		return nil
	}
	if _, isObject := n.stored.(jsondoc.Doc); isObject {
		declared, _ := n.declared.(jsondoc.Doc)
		fields := jsondoc.Merge(declared, nil)
		for _, child := range n.children() {
			if value := child.merged(removed); value != nil {
				fields[child.Path[len(n.Path)]] = value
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
func (o *Object) suspects(manifest jsondoc.Doc, faults []string) (suspects []Field) {
	type ranked struct {
		Field
		nearness, managers int
	}
	var all []ranked
	var visit func(n node, inUndeclared bool)
	visit = func(n node, inUndeclared bool) {
		if n.declared == nil {
			shared, onFault := nearness(n.Path, faults)
			scaled := slices.ContainsFunc(n.others(), func(i int) bool { return o.entries[i].header["subresource"] != nil })
			if isItem := strings.HasPrefix(n.place[len(n.place)-1], "k:"); !scaled && (!inUndeclared || isItem && onFault) {
				all = append(all, ranked{n.Field, shared, min(len(n.others()), 1)})
			}
		}
		if !n.isReplacedWhole() {
			for _, child := range n.children() {
				visit(child, n.declared == nil)
			}
		}
	}
	visit(o.root(manifest), false)
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(b.nearness-a.nearness, b.managers-a.managers) })
	for _, r := range all[:min(len(all), maxSuspects)] {
		suspects = append(suspects, r.Field)
	}
	return suspects
}

// nearness is the most steps that a path shares with a fault's, and whether that is all of them.
func nearness(path fieldpath.Path, faults []string) (most int, onFault bool) {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	}
	steps := split(strings.Join(path, "."))
	for _, fault := range faults {
		shared := 0
		for way := split(fault); shared < min(len(way), len(steps)) && way[shared] == steps[shared]; {
			shared++
		}
		most = max(most, shared)
	}
	return most, most == len(steps)
}
