package managed

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Object is a stored object with the sets of its managers. Those stand in for a schema:
// they show which lists are merged item by item, and by what keys.
type Object struct {
	doc jsondoc.Doc
	// entries starts with that of our applies, which may be empty.
	entries []entry
}

// entry is one of metadata.managedFields.
type entry struct {
	header, set jsondoc.Doc
}

func (e entry) applies() bool { return e.header["operation"] == "Apply" }

// Parse reads the JSON of an object, with its managed fields, as one manager sees it.
func Parse(manager, text string) *Object {
	o := &Object{doc: jsondoc.Parse(text)}
	own := jsondoc.Doc{"manager": manager, "operation": "Apply", "apiVersion": o.doc["apiVersion"], "fieldsType": "FieldsV1"}
	o.entries = []entry{{own, jsondoc.Doc{}}}
	metadata := jsondoc.Child(o.doc, "metadata")
	all, _ := metadata["managedFields"].([]any)
	delete(metadata, "managedFields")
	for _, item := range all {
		header, _ := item.(jsondoc.Doc)
		if e := (entry{header, respelled(jsondoc.Child(header, "fieldsV1"))}); header["manager"] == manager && e.applies() && header["subresource"] == nil {
			o.entries[0] = e
		} else {
			o.entries = append(o.entries, e)
		}
	}
	return o
}

// In gives a stored object of which no other manager is known.
func (s Set) In(stored jsondoc.Doc) *Object {
	return &Object{stored, []entry{{set: respelled(jsondoc.Parse(string(s)))}}}
}

// respelled writes the keys of items as itemName does.
func respelled(set jsondoc.Doc) jsondoc.Doc {
	out := make(jsondoc.Doc, len(set))
	for name := range set {
		child := respelled(jsondoc.Child(set, name))
		if key, isKey := strings.CutPrefix(name, "k:"); isKey {
			name = "k:" + jsondoc.Text(jsondoc.Parse(key))
		}
		out[name] = child
	}
	return out
}

// Field is a field, or an item of a list, in a stored object. The nil one is the object.
type Field struct {
	parent *Field
	depth  int
	// step is its key or position in the object, and name that in a set.
	step, name string
}

// path names an item by its position in the object.
func (f *Field) path() fieldpath.Path { return f.way(func(f *Field) string { return f.step }) }

// place is the way to the field in a set.
func (f *Field) place() []string { return f.way(func(f *Field) string { return f.name }) }

func (f *Field) way(label func(*Field) string) (labels []string) {
	for ; f != nil; f = f.parent {
		labels = append(labels, label(f))
	}
	slices.Reverse(labels)
	return labels
}

// is reports whether two fields have the same place.
func (f *Field) is(other *Field) bool {
	for f != nil && other != nil && f.depth == other.depth && f.name == other.name {
		f, other = f.parent, other.parent
	}
	return f == nil && other == nil
}

// Paths names some fields for a message.
func Paths(fields []*Field) (paths fieldpath.Tally) {
	for _, f := range fields {
		paths.Add(f.path)
	}
	return paths
}

// node is a Field with its value in the object and in a manifest. Either may be nil.
type node struct {
	*Field
	stored, declared any
	// sets holds the part of each entry's set that is about the field, or nil.
	sets []jsondoc.Doc
}

// root leaves out metadata and status, where people and controllers keep their own things.
func (o *Object) root(manifest jsondoc.Doc) node {
	shared := jsondoc.Doc{"metadata": nil, "status": nil}
	n := node{stored: jsondoc.Merge(o.doc, shared), declared: jsondoc.Merge(manifest, shared)}
	for _, e := range o.entries {
		n.sets = append(n.sets, e.set)
	}
	return n
}

func (n node) child(step, name string, stored, declared any) node {
	child := node{&Field{parent: n.Field, step: step, name: name}, stored, declared, make([]jsondoc.Doc, len(n.sets))}
	if n.Field != nil {
		child.depth = n.depth + 1
	}
	for i, set := range n.sets {
		child.sets[i] = jsondoc.Child(set, name)
	}
	return child
}

func (n node) field(key string) node {
	stored, _ := n.stored.(jsondoc.Doc)
	declared, _ := n.declared.(jsondoc.Doc)
	return n.child(key, "f:"+key, stored[key], declared[key])
}

func (n node) isOurs() bool { return n.sets[0] != nil }

// others lists the other entries that have the field, or something in it.
func (n node) others() (entries []int) {
	for i, set := range n.sets {
		if i > 0 && set != nil {
			entries = append(entries, i)
		}
	}
	return entries
}

// keys names the fields that tell a list's items apart. It is nil for a list that is
// replaced whole.
func (n node) keys() []string {
	for _, set := range n.sets {
		for name := range set {
			if key, isKey := strings.CutPrefix(name, "k:"); isKey {
				return slices.Collect(maps.Keys(jsondoc.Parse(key)))
			}
		}
	}
	return nil
}

// itemName is an item's name in a set. It is not complete if the server must fill in a key.
func itemName(item any, keys []string) (name string, key jsondoc.Doc, complete bool) {
	fields, _ := item.(jsondoc.Doc)
	key = jsondoc.Doc{}
	for _, k := range keys {
		if value, present := fields[k]; present {
			key[k] = value
		} else if k == "protocol" { // the one key with a default in the built-in kinds
			key[k] = "TCP"
		}
	}
	return "k:" + jsondoc.Text(key), key, len(key) == len(keys)
}

// items pairs the stored items of a list with the declared ones. For each it also
// gives the position of that one, or -1.
func (n node) items() (items []node, positions []int) {
	stored, _ := n.stored.([]any)
	declared, _ := n.declared.([]any)
	keys, byName, inStored := n.keys(), map[string]int{}, finder{items: stored}
	for i, item := range declared {
		name, key, complete := itemName(item, keys)
		if !complete {
			name, _, _ = itemName(inStored.first(key), keys)
		}
		byName[name] = i
	}
	for i, item := range stored {
		name, _, _ := itemName(item, keys)
		at, isDeclared := byName[name]
		if keys == nil {
			at, isDeclared = i, i < len(declared)
		}
		if isDeclared {
			items, positions = append(items, n.child(strconv.Itoa(i), name, item, declared[at])), append(positions, at)
		} else {
			items, positions = append(items, n.child(strconv.Itoa(i), name, item, nil)), append(positions, -1)
		}
	}
	return items, positions
}

// children are the stored fields of an object, or the stored items of a list.
func (n node) children() (children []node) {
	fields, isObject := n.stored.(jsondoc.Doc)
	if !isObject {
		children, _ = n.items()
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		children = append(children, n.field(key))
	}
	return children
}

// isReplacedWhole reports whether the node is a list whose items cannot be managed apart.
func (n node) isReplacedWhole() bool {
	_, isList := n.stored.([]any)
	return isList && n.keys() == nil
}

// walk calls visit with each node, and goes into those for which it returns true.
func (n node) walk(visit func(node) bool) {
	if visit(n) {
		for _, child := range n.children() {
			child.walk(visit)
		}
	}
}

// Misordered lists the lists whose declared items are stored in another order. No set
// shows that, and an apply puts it right.
func (o *Object) Misordered(manifest jsondoc.Doc) (lists []*Field) {
	o.root(manifest).walk(func(n node) bool {
		if declared, _ := n.declared.([]any); len(declared) > 1 {
			if _, positions := n.items(); !slices.IsSorted(slices.DeleteFunc(positions, func(at int) bool { return at < 0 })) {
				lists = append(lists, n.Field)
			}
		}
		return n.declared != nil && !n.isReplacedWhole()
	})
	return lists
}

// Filled lists the lists that are declared empty, have items, and are not ours. Our set
// cannot tell whether that is drift: it never has an empty list that others may add to.
// So with others' sets at hand, byHand says whether someone has replaced one whole.
func (o *Object) Filled(manifest jsondoc.Doc) (lists []*Field, byHand bool) {
	o.root(manifest).walk(func(n node) bool {
		stored, _ := n.stored.([]any)
		if declared, isList := n.declared.([]any); isList && len(declared) == 0 && len(stored) > 0 && !n.isOurs() {
			lists = append(lists, n.Field)
			byHand = byHand || o.isByHand(n) && len(n.sets[n.others()[0]]) == 0
		}
		return n.declared != nil && !n.isReplacedWhole()
	})
	return lists, byHand
}

// Contradictions counts the single values of a manifest for which the object has another.
func (o *Object) Contradictions(manifest jsondoc.Doc) (count int) {
	root := o.root(manifest)
	root.stored, root.declared = o.doc, manifest
	root.walk(func(n node) bool {
		switch n.declared.(type) {
		case nil:
			return false
		case jsondoc.Doc, []any:
		default:
			if !jsondoc.Equal(n.declared, n.stored) {
				count++
			}
		}
		return true
	})
	return count
}

// HandOver returns the object's metadata.managedFields with some fields made ours
// alone. An apply that lacks them then removes them, in the same write as its changes.
func (o *Object) HandOver(fields []*Field) (entries []any) {
	for i, e := range o.entries {
		set := jsondoc.Copy(e.set)
		for _, f := range fields {
			if i == 0 {
				include(set, f.place())
			} else {
				exclude(set, f.place())
			}
		}
		if header := maps.Clone(e.header); len(set) > 0 {
			header["fieldsV1"] = set
			entries = append(entries, header)
		}
	}
	return entries
}

// In a set, {} is a field itself, and "." is the field among those within it.
func include(set jsondoc.Doc, place []string) {
	child := jsondoc.Child(set, place[0])
	if child == nil {
		child = jsondoc.Doc{}
		set[place[0]] = child
	} else if len(child) == 0 || len(place) == 1 {
		child["."] = jsondoc.Doc{}
	}
	if len(place) > 1 {
		include(child, place[1:])
	}
}

func exclude(set jsondoc.Doc, place []string) {
	if child := jsondoc.Child(set, place[0]); len(place) > 1 {
		if len(child) == 0 {
			return
		}
		if exclude(child, place[1:]); len(child) > 0 {
			return
		}
	}
	delete(set, place[0])
}
