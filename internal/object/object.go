// Package object holds Kubernetes objects compactly: as immutable JSON text
// without managed fields, read in place and decoded only for a call.
package object

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gopf-dev/gopf/internal/fieldpath"
	"github.com/gopf-dev/gopf/internal/jsondoc"
	"github.com/gopf-dev/gopf/internal/names"
)

// Object is one version of an object. Its strings share the memory of its text,
// so clone those that outlive it.
type Object struct {
	Namespace       string
	Name            string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Deleting        bool

	// fold is where in text a copy of the essence was cut from the end of the
	// ledger, or 0. A settled object would otherwise be cached twice over.
	fold     int32
	metadata span
	status   span
	text     string
}

type span struct{ start, end int32 }

func spanOf(value gjson.Result) span {
	return span{int32(value.Index), int32(value.Index + len(value.Raw))}
}

// Parser turns the API server's JSON into Objects of one kind.
type Parser struct {
	Operator names.Operator
	Kind     schema.GroupVersionKind
	// KeepManagedFields leaves metadata.managedFields in the text.
	KeepManagedFields bool
}

// Parse reads one object. The result shares no memory with text.
func (p Parser) Parse(text string) (*Object, error) {
	var metadata gjson.Result
	typed := false
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "metadata":
			metadata = value
		case "kind":
			typed = true
		}
		return !typed || !metadata.Exists()
	})
	if !metadata.IsObject() {
		return nil, errors.New("the API server sent something that is not a Kubernetes object")
	}
	head, tail := text, ""
	if !p.KeepManagedFields {
		head, tail = withoutMember(text, metadata, "managedFields")
	}
	opening := "{"
	if !typed { // the items of built-in lists do not name their kind
		opening = `{"apiVersion":` + jsondoc.Text(p.Kind.GroupVersion().String()) + `,"kind":` + jsondoc.Text(p.Kind.Kind) + ","
	}
	_, head, _ = strings.Cut(head, "{")
	return index(opening + head + strings.TrimSpace(tail)).folded(p.Operator), nil
}

// withoutMember returns the text before and after one member of parent.
func withoutMember(text string, parent gjson.Result, name string) (head, tail string) {
	head = text
	parent.ForEach(func(key, value gjson.Result) bool {
		if key.Str != name {
			return true
		}
		head, tail = strings.TrimSpace(text[:key.Index]), strings.TrimSpace(text[value.Index+len(value.Raw):])
		var hadNext bool
		if tail, hadNext = strings.CutPrefix(tail, ","); !hadNext {
			head = strings.TrimSuffix(head, ",")
		}
		return false
	})
	return head, tail
}

func index(text string) *Object {
	o := &Object{text: text}
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "metadata":
			o.metadata = spanOf(value)
		case "status":
			o.status = spanOf(value)
		}
		return true
	})
	o.section(o.metadata).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "namespace":
			o.Namespace = value.Str
		case "name":
			o.Name = value.Str
		case "uid":
			o.UID = types.UID(value.Str)
		case "resourceVersion":
			o.ResourceVersion = value.Str
		case "generation":
			o.Generation = value.Int()
		case "deletionTimestamp":
			o.Deleting = value.Type == gjson.String
		}
		return true
	})
	return o
}

func (o *Object) section(s span) gjson.Result {
	value := gjson.Parse(o.text[s.start:s.end])
	value.Index = int(s.start)
	return value
}

// member finds a key literally; gjson's own paths give meaning to dots and stars.
func member(parent gjson.Result, name string) (found gjson.Result) {
	if !parent.IsObject() {
		return found
	}
	parent.ForEach(func(key, value gjson.Result) bool {
		if key.Str == name {
			found = value
		}
		return key.Str != name
	})
	return found
}

func (o *Object) find(path ...string) gjson.Result {
	var value gjson.Result
	switch path[0] {
	case "metadata":
		value = o.section(o.metadata)
	case "status":
		value = o.section(o.status)
	default:
		value = member(gjson.Parse(o.text), path[0])
	}
	for _, key := range path[1:] {
		value = member(value, key)
	}
	return value
}

// JSON is the whole object but for its managed fields.
func (o *Object) JSON() string {
	if o.fold == 0 {
		return o.text
	}
	return o.text[:o.fold] + escaper.Replace(o.Essence()) + o.text[o.fold:]
}

// Size is about the length of JSON.
func (o *Object) Size() int { return len(o.text) }

// Doc decodes the whole object.
func (o *Object) Doc() jsondoc.Doc { return jsondoc.Parse(o.JSON()) }

// Status decodes the status, less every operator's ledger.
func (o *Object) Status() jsondoc.Doc {
	if o.status.end == 0 {
		return jsondoc.Doc{}
	}
	text := o.text[o.status.start:o.status.end]
	head, tail := withoutMember(text, gjson.Parse(text), names.StatusField)
	return jsondoc.Parse(head + tail)
}

// Field is the JSON text at a path, or "" if there is nothing. It is not for
// reading ledgers.
func (o *Object) Field(path fieldpath.Path) string { return o.find(path...).Raw }

// Text is the string at a path, or "".
func (o *Object) Text(path ...string) string { return o.find(path...).Str }

// Annotation is the value of one annotation, or "".
func (o *Object) Annotation(key string) string { return o.Text("metadata", "annotations", key) }

// Label is the value of one label, or "".
func (o *Object) Label(key string) string { return o.Text("metadata", "labels", key) }

// Labels decodes the labels.
func (o *Object) Labels() map[string]string { return stringMap(o.find("metadata", "labels")) }

// Annotations decodes the annotations. A ledger among them may be cut short.
func (o *Object) Annotations() map[string]string { return stringMap(o.find("metadata", "annotations")) }

func stringMap(value gjson.Result) map[string]string {
	if !value.IsObject() {
		return nil
	}
	values := map[string]string{}
	value.ForEach(func(key, value gjson.Result) bool {
		values[key.Str] = value.Str
		return true
	})
	return values
}

// Finalizers decodes the finalizers.
func (o *Object) Finalizers() []string {
	var finalizers []string
	for _, value := range o.find("metadata", "finalizers").Array() {
		finalizers = append(finalizers, value.Str)
	}
	return finalizers
}

// Key names the object within its kind.
func (o *Object) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// Same reports whether two objects have the same content.
func (o *Object) Same(other *Object) bool { return o.text == other.text }

// OlderThan reports whether o is known to precede a version of the same resource.
func (o *Object) OlderThan(version string) bool { return Precedes(o.ResourceVersion, version) }

// Precedes reports whether resource version a is known to come before b.
func Precedes(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// Patched returns the object as a merge patch would leave it.
func (o *Object) Patched(patch jsondoc.Doc) *Object {
	return index(jsondoc.Text(jsondoc.Merge(o.Doc(), patch)))
}

// WithStatus returns the object as it will be once status is stored.
func (o *Object) WithStatus(status jsondoc.Doc) *Object {
	doc := o.Doc()
	merged := jsondoc.Merge(status, nil)
	if ledgers, ok := jsondoc.Child(doc, "status")[names.StatusField]; ok {
		merged[names.StatusField] = ledgers
	}
	doc["status"] = merged
	return index(jsondoc.Text(doc))
}
