package edit

import (
	"hash/maphash"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// node is a JSON value, with what its Go form adds to it. There is a tree of them
// for the stored object, for the Go value before the user's function ran ("was"),
// and for that value afterwards ("now").
type node struct {
	// value is the JSON. For an omitted field it is what the Go zero stands for.
	value   any
	omitted bool
	// keys orders fields, so that results do not depend on a map's order.
	keys   []string
	fields map[string]*node
	items  []*node
	// content is a hash of value.
	content uint64

	// goType is nil inside a type that encodes itself.
	goType reflect.Type
	// kind is that of goType, unless it encodes itself.
	kind reflect.Kind
	// listKeys is a list's listMapKeys tag.
	listKeys string
	// element is a list item's place in its Go array, which the function may write to.
	element reflect.Value
	// address is that of a string's bytes, or what a pointer, slice or map refers to.
	// Copying or moving an item keeps the addresses in it. They are only compared.
	address unsafe.Pointer
	// identity is a hash of value and the addresses of the strings in it.
	identity   uint64
	hasStrings bool

	// These are set in the tree of "was": what the node was decoded from and under
	// which key, and a node of "now" that comes from it.
	stored    *node
	storedKey string
	successor *node
	// hasUnknown is set if stored has a field, at any depth, that the Go type lacks.
	hasUnknown bool
	// origin is set in the tree of "now", unless the node is new.
	origin *node
}

func (n *node) isObject() bool { return n.fields != nil }
func (n *node) isList() bool   { return n.items != nil }

// isZero reports whether the value is null, false, 0, "" or empty.
func (n *node) isZero() bool {
	return n.content == emptyObject || n.content == emptyList || n.isLeaf() && (n.value == nil || isZeroScalar(n.value))
}

func (n *node) isLeaf() bool { return !n.isObject() && !n.isList() }

func isZeroScalar(value any) bool { return value == false || value == int64(0) || value == "" }

// same reports whether nothing tells two values apart but where they are in memory.
func same(was, now *node) bool { return was.content == now.content && was.goType == now.goType }

var seed = maphash.MakeSeed()

const emptyObject, emptyList = 1, 2

func hash[A, B comparable](a A, b B) uint64 {
	return maphash.Comparable(seed, struct {
		a A
		b B
	}{a, b})
}

// reader builds trees.
type reader struct {
	// separate gives each string an address of its own, which the empty string and
	// those of one byte would not have.
	separate bool
}

// untyped builds the tree of a JSON value that has no Go form.
func untyped(value any) *node { return reader{}.read(reflect.Value{}, value, false) }

// read builds the tree of v, which encodes as value unless it is omitted.
func (r reader) read(v reflect.Value, value any, omitted bool) *node {
	n := &node{value: value, omitted: omitted}
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		if v.Type().Elem().Size() > 0 {
			n.address = v.UnsafePointer()
		}
		v = v.Elem()
	}
	if v.IsValid() {
		if n.goType = v.Type(); omitted {
			n.value = zeroOf(v.Type())
		}
		if jsonfield.EncodesItself(v.Type()) {
			v = reflect.Value{}
		}
	}
	n.kind = v.Kind()
	switch value := n.value.(type) {
	case jsondoc.Doc:
		r.readObject(n, v, value)
	case []any:
		r.readList(n, v, value)
	default:
		n.content = hash(value, 0)
		if n.identity = n.content; v.Kind() == reflect.String {
			if r.separate && v.CanSet() {
				v.SetString(strings.Clone(v.String() + " ")[:v.Len()])
			}
			n.address, n.hasStrings = v.UnsafePointer(), true
			n.identity = hash(n.content, n.address)
		}
	}
	return n
}

// zeroOf is the JSON that decodes to a type's zero, or nil if only absence does.
func zeroOf(t reflect.Type) any {
	switch kind := t.Kind(); {
	case jsonfield.EncodesItself(t):
		return nil
	case kind == reflect.Bool:
		return false
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return ""
	case jsonfield.IsScalar(t):
		return int64(0)
	case kind == reflect.Slice:
		return []any{}
	case kind == reflect.Map, kind == reflect.Struct:
		return jsondoc.Doc{}
	}
	return nil
}

func (r reader) readObject(n *node, v reflect.Value, doc jsondoc.Doc) {
	n.fields, n.content, n.identity = make(map[string]*node, len(doc)), emptyObject, emptyObject
	add := func(key string, field *node) {
		n.keys, n.fields[key] = append(n.keys, key), field
		if !field.omitted {
			n.content += hash(key, field.content)
		}
		n.identity += hash(key, field.identity)
		n.hasStrings = n.hasStrings || field.hasStrings
	}
	if v.Kind() == reflect.Struct {
		for _, f := range jsonfield.Of(v.Type()).Fields {
			goValue, _ := v.FieldByIndexErr(f.Index) // none behind a nil embedded pointer
			if f.Quoted {
				goValue = reflect.Value{}
			}
			value, present := doc[f.Key]
			field := r.read(goValue, value, !present)
			field.listKeys = f.Tag.Get("listMapKeys")
			add(f.Key, field)
		}
		return
	}
	if v.Kind() == reflect.Map {
		n.address = v.UnsafePointer()
	}
	typed := v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String
	for _, key := range slices.Sorted(maps.Keys(doc)) {
		var goKey, entry reflect.Value
		if typed {
			goKey = reflect.ValueOf(key).Convert(v.Type().Key())
			entry = v.MapIndex(goKey)
		}
		if !r.separate || !entry.IsValid() {
			add(key, r.read(entry, doc[key], false))
			continue
		}
		settable := reflect.New(entry.Type()).Elem()
		settable.Set(entry)
		add(key, r.read(settable, doc[key], false))
		v.SetMapIndex(goKey, settable)
	}
}

func (r reader) readList(n *node, v reflect.Value, list []any) {
	n.items, n.content, n.identity = make([]*node, len(list)), emptyList, emptyList
	if v.Kind() == reflect.Slice && v.Len() > 0 {
		n.address = v.UnsafePointer()
	}
	for i, value := range list {
		var element reflect.Value
		if v.Kind() == reflect.Slice || v.Kind() == reflect.Array {
			element = v.Index(i)
		}
		item := r.read(element, value, false)
		item.element, n.items[i] = element, item
		n.content, n.identity = hash(n.content, item.content), hash(n.identity, item.identity)
		n.hasStrings = n.hasStrings || item.hasStrings
	}
}

// bind notes what each node below n was decoded from. custom is set inside a type
// that decodes itself, and so may have sorted or filtered its lists.
func (n *node) bind(stored *node, custom bool) {
	n.stored = stored
	custom = custom || n.goType != nil && jsonfield.HasJSONMethods(n.goType)
	if custom && n.isList() {
		m := newMatcher(stored.items, n.items, "")
		m.matchItems(byPosition)
		for j, i := range m.origins {
			if i != none {
				n.bindPart(n.items[j], stored.items[i], custom)
			}
		}
		return
	}
	for i := range min(len(n.items), len(stored.items)) {
		n.bindPart(n.items[i], stored.items[i], custom)
	}
	for _, key := range stored.keys {
		field := n.fields[key]
		if field == nil && n.kind == reflect.Struct { // encoding/json matches keys in any case
			if at := slices.IndexFunc(n.keys, func(own string) bool { return stored.fields[own] == nil && strings.EqualFold(own, key) }); at >= 0 {
				field = n.fields[n.keys[at]]
			}
		}
		if field == nil {
			n.hasUnknown = true
			continue
		}
		field.storedKey = key
		n.bindPart(field, stored.fields[key], custom)
	}
}

func (n *node) bindPart(part, stored *node, custom bool) {
	part.bind(stored, custom)
	n.hasUnknown = n.hasUnknown || part.hasUnknown
}
