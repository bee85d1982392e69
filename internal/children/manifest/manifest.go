// Package manifest turns the objects that handlers build into what server-side
// apply should be sent: only the fields that the author meant to set.
package manifest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// serverMetadata is what a copy of a stored object has, and a manifest must not.
var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "selfLink",
}

// Manifest is a child as its author gave it.
type Manifest struct {
	*unstructured.Unstructured
	Zeros Zeros
}

// Read returns the manifest of child, which shares no memory with it.
func Read(child client.Object, scheme *runtime.Scheme) (*Manifest, error) {
	if value := reflect.ValueOf(child); child == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil, errors.New("a child is nil: leave it out")
	}
	kind, err := kindOf(child, scheme)
	if err != nil {
		return nil, err
	}
	doc, zeros, err := encode(child)
	if err != nil {
		return nil, fmt.Errorf("%s %q cannot be encoded: %w", kind.Kind, child.GetName(), err)
	}
	dropNulls(doc)
	for _, key := range serverMetadata {
		delete(jsondoc.Child(doc, "metadata"), key)
	}
	m := &unstructured.Unstructured{Object: doc}
	m.SetGroupVersionKind(kind)
	if m.GetName() == "" {
		return nil, fmt.Errorf("a %s has no metadata.name: give it one that is the same on every call (generateName cannot be applied)", kind.Kind)
	}
	for _, key := range []string{"labels", "annotations"} {
		if _, _, err := unstructured.NestedStringMap(doc, "metadata", key); err != nil {
			return nil, fmt.Errorf("%s %q: metadata.%s must hold only strings: in YAML, quote numbers and booleans", kind.Kind, m.GetName(), key)
		}
	}
	if kind.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		err = foldStringData(m)
	}
	return &Manifest{m, zeros.Outside("metadata")}, err
}

func kindOf(child client.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if kind := child.GetObjectKind().GroupVersionKind(); kind.Kind != "" && kind.Version != "" {
		return kind, nil
	}
	kind, err := apiutil.GVKForObject(child, scheme)
	if err != nil {
		return kind, fmt.Errorf("the kind of the child %q (%T) is unknown: set its apiVersion and kind, or add its type with runtime.WithScheme", child.GetName(), child)
	}
	return kind, nil
}

func encode(child client.Object) (doc jsondoc.Doc, zeros Zeros, err error) {
	defer registry.Recover("MarshalJSON", &err)
	var typed, source any = child, child
	switch child := child.(type) {
	case *registry.Plain:
		if child.Err != nil {
			return nil, nil, child.Err
		}
		typed, source = child.Value, child.Object
	case runtime.Unstructured:
		doc, err = jsondoc.From(child.UnstructuredContent())
		return doc, nil, err
	}
	if doc, err = jsondoc.From(source); err == nil {
		zeros = dropZeros(reflect.ValueOf(typed), doc)
	}
	return doc, zeros, err
}

func dropNulls(value any) {
	switch value := value.(type) {
	case jsondoc.Doc:
		for key, field := range value {
			if field == nil {
				delete(value, key)
			}
			dropNulls(field)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}

// foldStringData does the server's work for it. The server would record us as the
// manager of stringData, which it never stores, so a key could never be dropped.
func foldStringData(secret *unstructured.Unstructured) error {
	texts, _, err := unstructured.NestedStringMap(secret.Object, "stringData")
	if err != nil { // its text would show the value
		return fmt.Errorf("stringData of Secret %q must hold only strings: in YAML, quote numbers and booleans", secret.GetName())
	}
	delete(secret.Object, "stringData")
	for key, text := range texts {
		secret.Object = jsondoc.Merge(secret.Object, jsondoc.Doc{"data": jsondoc.Doc{key: base64.StdEncoding.EncodeToString([]byte(text))}})
	}
	return nil
}

// Body encodes a manifest for server-side apply. The server reads it as YAML,
// which refuses or alters some characters that JSON leaves unescaped.
func Body(doc jsondoc.Doc) []byte {
	var body strings.Builder
	for _, r := range jsondoc.Text(doc) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			fmt.Fprintf(&body, `\u%04x`, r)
		} else {
			body.WriteRune(r)
		}
	}
	return []byte(body.String())
}
