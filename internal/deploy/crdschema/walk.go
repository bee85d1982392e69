package crdschema

import (
	"fmt"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// walker turns Go types into schemas, and gathers the mistakes that it meets.
type walker struct {
	open     map[reflect.Type]bool // the types being walked, to notice recursion
	problems []error
}

// place is where in the Go type the walk is.
type place struct {
	goPath string // such as Database.Spec.Size
	root   bool
	// inPlainList is true below a list whose items have no key, where the
	// server cannot tell which old value a new one replaces.
	inPlainList bool
	// keyed is true for the type of a field that is tagged as a map list.
	keyed bool
}

func (p place) field(name string) place {
	return place{goPath: p.goPath + "." + name, inPlainList: p.inPlainList}
}

// node is a schema, and the immutable fields in it that no rule yet protects
// from removal.
type node struct {
	props
	immutable []fieldpath.Path
}

func (w *walker) reportf(at place, format string, args ...any) {
	w.problems = append(w.problems, fmt.Errorf("%s: %s", at.goPath, fmt.Sprintf(format, args...)))
}

func (w *walker) typeNode(t reflect.Type, at place) node {
	t = indirect(t)
	if schema, known := knownSchema(t); known {
		return node{props: schema}
	}
	if w.open[t] {
		// A structural schema has no references, so checking ends where a type recurs.
		if t.Kind() == reflect.Struct || t.Kind() == reflect.Map {
			return node{props: anyObject()}
		}
		return node{props: anyValue()}
	}
	w.open[t] = true
	defer delete(w.open, t)

	switch t.Kind() {
	case reflect.Struct:
		return w.structNode(t, at)
	case reflect.Slice, reflect.Array:
		return node{props: w.listSchema(t, at)}
	case reflect.Map:
		return node{props: w.mapSchema(t, at)}
	}
	schema, ok := scalarSchema(t)
	if !ok {
		w.reportf(at, "JSON cannot be decoded into %s: use another type, or tag the field `json:\"-\"`", t)
	}
	return node{props: schema}
}

func (w *walker) listSchema(t reflect.Type, at place) props {
	item := place{goPath: at.goPath + "[]", inPlainList: at.inPlainList || !at.keyed}
	list := listOf(w.typeNode(t.Elem(), item).anchored())
	if t.Kind() == reflect.Array {
		list.MaxItems = new(int64(t.Len()))
	}
	return list
}

func (w *walker) mapSchema(t reflect.Type, at place) props {
	if key := reflect.Zero(t.Key()); key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !jsonfield.HasTextMethods(t.Key()) {
		w.reportf(at, "JSON has no map keys of type %s: use string keys", t.Key())
	}
	values := w.typeNode(t.Elem(), place{goPath: at.goPath + "[]", inPlainList: at.inPlainList}).anchored()
	if isUntyped(values) {
		return anyObject()
	}
	return mapOf(values)
}

func (w *walker) structNode(t reflect.Type, at place) node {
	object := node{props: props{Type: "object", Properties: map[string]props{}}}
	if at.root {
		object.Properties = map[string]props{"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"}}
	}
	layout := jsonfield.Of(t)
	for _, f := range layout.Fields {
		fieldAt := at.field(f.Name)
		tags := w.readTags(f.Tag, fieldAt)
		if _, standard := object.Properties[f.Key]; !standard {
			w.addField(&object, f, tags, at)
		} else if len(tags) > 0 {
			w.reportf(fieldAt, "the server owns the schema of %s: move the tags to a `_ struct{}` field, where they apply to the whole object", f.Key)
		}
	}
	for _, f := range layout.Blank {
		fieldAt := at.field(f.Name)
		w.applyStructTags(&object.props, w.readTags(f.Tag, fieldAt), fieldAt)
	}
	for _, f := range layout.Unexported {
		if fieldAt := at.field(f.Name); len(w.readTags(f.Tag, fieldAt)) > 0 {
			w.reportf(fieldAt, "JSON skips an unexported field, so its tags do nothing: export it")
		}
	}
	slices.Sort(object.Required)
	return object
}

func (w *walker) addField(object *node, f jsonfield.Field, tags tagSet, parent place) {
	at := parent.field(f.Name)
	_, at.keyed = tags["listMapKeys"]
	goType := f.Type
	if f.Quoted {
		goType = reflect.TypeFor[string]()
	}
	child := w.typeNode(goType, at)
	w.applyTags(&child.props, goType, tags, at)

	// The server looks inside a struct only if it is there. A Go struct value
	// always is, so its defaults, and the spec's required fields, should hold too.
	isValue := f.Type.Kind() == reflect.Struct
	specNeeded := parent.root && f.Key == "spec" && isValue && len(child.Required) > 0
	if w.flag(tags, "required", at) || specNeeded {
		object.Required = append(object.Required, f.Key)
	} else if isValue && wantsEmptyDefault(child.props) {
		child.Default = &apiextensionsv1.JSON{Raw: []byte("{}")}
	}

	if w.flag(tags, "immutable", at) {
		w.makeImmutable(&child, at)
	}
	if _, reachable := celName(f.Key); !reachable && len(child.immutable) > 0 {
		w.reportf(at, "CEL cannot name the key %q, so nothing in it can be immutable: use letters, digits and _ . - /, with no digit first", f.Key)
	}
	for _, path := range child.immutable {
		object.immutable = append(object.immutable, append(fieldpath.Path{f.Key}, path...))
	}
	object.Properties[f.Key] = child.props
}

// wantsEmptyDefault reports whether s has defaults inside and is sure to accept {}.
func wantsEmptyDefault(s props) bool {
	if s.Default != nil || len(s.Required) > 0 || len(s.XValidations) > 0 || s.MinProperties != nil {
		return false
	}
	for _, field := range s.Properties {
		if field.Default != nil {
			return true
		}
	}
	return false
}

// indirect strips pointers. It stops at a pointer type that points to itself.
func indirect(t reflect.Type) reflect.Type {
	var seen []reflect.Type
	for t.Kind() == reflect.Pointer && !slices.Contains(seen, t) {
		seen, t = append(seen, t), t.Elem()
	}
	return t
}
