// Package object holds Kubernetes objects compactly: as immutable JSON text
// without managed fields, read in place and decoded only for a call.
package object

import (
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object/names"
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
	Guess           Guess

	// fold is where in text a copy of the essence was cut from the end of the
	// ledger, or 0. A settled object would otherwise be cached twice over.
	fold     int32
	metadata span
	status   span
	// text is compressed if there is a dictionary.
	text       string
	dictionary *dictionary
	// decodedSize is 0 unless text is in the dictionary's code too.
	decodedSize int32
}

// find locates a value in an object that is not packed.
func (o *Object) find(path ...string) span {
	var value span
	switch path[0] {
	case "metadata":
		value = o.metadata
	case "status":
		value = o.status
	default:
		value = member(o.text, o.whole(), path[0])
	}
	for _, key := range path[1:] {
		value = member(o.text, value, key)
	}
	return value
}

// JSON is the whole object but for its managed fields.
func (o *Object) JSON() string {
	if o = o.Unpacked(); o.fold == 0 {
		return o.text
	}
	return o.text[:o.fold] + escaper.Replace(o.Essence()) + o.text[o.fold:]
}

// BriefJSON is JSON for a reader that ignores status.gopf, where a ledger may be cut short.
func (o *Object) BriefJSON() string {
	if o.status.start < o.fold && o.fold < o.status.end {
		return o.Unpacked().text
	}
	return o.JSON()
}

// JSONWithout is JSON for a reader that ignores one field, which is left out where that saves time.
func (o *Object) JSONWithout(path fieldpath.Path) string {
	o = o.Unpacked()
	parent, name := o.whole(), path[len(path)-1]
	if len(path) > 1 {
		parent = o.find(path[:len(path)-1]...)
	}
	for e := range entries(o.text, parent, o.metadata, o.status) {
		if e.name == name && (o.fold == 0 || e.value.start < o.fold && o.fold < e.value.end) {
			cut := e.withComma(o.text)
			return o.text[:cut.start] + o.text[cut.end:]
		}
	}
	return o.JSON()
}

// Size is about the length of JSON.
func (o *Object) Size() int { return len(o.Unpacked().text) }

// Doc decodes the whole object.
func (o *Object) Doc() jsondoc.Doc { return jsondoc.Parse(o.JSON()) }

// Status decodes the status, less every operator's ledger.
func (o *Object) Status() jsondoc.Doc {
	text := o.Unpacked().text
	for e := range entries(text, o.status) {
		if e.name == names.StatusField {
			ledgers := e.withComma(text)
			return jsondoc.Parse(text[o.status.start:ledgers.start] + text[ledgers.end:o.status.end])
		}
	}
	return jsondoc.Parse(o.status.in(text))
}

// Field is the JSON text at a path, or "" if there is nothing. It is not for
// reading ledgers.
func (o *Object) Field(path fieldpath.Path) string {
	o = o.Unpacked()
	return o.find(path...).in(o.text)
}

// Text is the string at a path, or "".
func (o *Object) Text(path ...string) string { return unquote(o.Field(path)) }

// Annotation is the value of one annotation, or "".
func (o *Object) Annotation(key string) string { return o.Text("metadata", "annotations", key) }

// Label is the value of one label, or "".
func (o *Object) Label(key string) string { return o.Text("metadata", "labels", key) }

// Labels decodes the labels.
func (o *Object) Labels() map[string]string { return o.Unpacked().stringMap("labels") }

// Annotations decodes the annotations. A ledger among them may be cut short.
func (o *Object) Annotations() map[string]string { return o.Unpacked().stringMap("annotations") }

func (o *Object) stringMap(name string) map[string]string {
	all := o.find("metadata", name)
	if !strings.HasPrefix(all.in(o.text), "{") {
		return nil
	}
	values := map[string]string{}
	for e := range entries(o.text, all) {
		values[e.name] = unquote(e.value.in(o.text))
	}
	return values
}

// Finalizers decodes the finalizers.
func (o *Object) Finalizers() (finalizers []string) {
	if list := gjson.Parse(o.Field(fieldpath.Path{"metadata", "finalizers"})); list.IsArray() {
		list.ForEach(func(_, value gjson.Result) bool {
			finalizers = append(finalizers, value.Str)
			return true
		})
	}
	return finalizers
}

// Key names the object within its kind.
func (o *Object) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}

// Same reports whether two objects have the same content.
func (o *Object) Same(other *Object) bool {
	return o == other || o.ResourceVersion == other.ResourceVersion && o.Unpacked().text == other.Unpacked().text
}

// OlderThan reports whether o is known to precede a version of the same resource.
func (o *Object) OlderThan(version string) bool { return Precedes(o.ResourceVersion, version) }

// IsBehind reports whether o has yet to come as far as another version of its name. If
// o was read later, the server's history has gone back, whatever its version is by now.
func (o *Object) IsBehind(other *Object) bool {
	return o.OlderThan(other.ResourceVersion) || o.UID == other.UID && (o.Generation < other.Generation || other.Deleting && !o.Deleting)
}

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
