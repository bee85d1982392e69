package kit

import (
	"context"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/status"
)

// Object names an object in the cluster, which need not exist. Its methods ask the
// API server, and end the test on an error.
type Object struct {
	T      testing.TB
	Ctx    context.Context
	Client client.Client
	Kind   schema.GroupVersionKind
	Key    types.NamespacedName
}

// String is like "Database test-00001/orders".
func (o Object) String() string {
	if o.Key.Namespace == "" {
		return o.Kind.Kind + " " + o.Key.Name
	}
	return o.Kind.Kind + " " + o.Key.String()
}

// With gives fields, which may be nil, the object's kind and name.
func (o Object) With(fields jsondoc.Doc) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(o.Kind)
	object.SetNamespace(o.Key.Namespace)
	object.SetName(o.Key.Name)
	return object
}

// Must ends the test on an error from doing verb to the object.
func (o Object) Must(verb string, err error) {
	o.T.Helper()
	if err != nil {
		o.T.Fatalf("%s %s: %v", verb, o, err)
	}
}

func (o Object) mergePatch(text string) client.Patch {
	o.T.Helper()
	docs, err := yamldoc.Documents([]byte(text))
	if err == nil && len(docs) != 1 {
		err = fmt.Errorf("it has %d documents: give one", len(docs))
	}
	o.Must("read the patch for", err)
	return client.RawPatch(types.MergePatchType, docs[0])
}

// Patch sends a merge patch, written as YAML.
func (o Object) Patch(patch string) {
	o.T.Helper()
	o.Must("patch", o.Client.Patch(o.Ctx, o.With(nil), o.mergePatch(patch)))
}

// PatchStatus is Patch for the status subresource.
func (o Object) PatchStatus(patch string) {
	o.T.Helper()
	o.Must("patch the status of", o.Client.Status().Patch(o.Ctx, o.With(nil), o.mergePatch(patch)))
}

// Delete asks for the object's deletion, and does not wait for it.
func (o Object) Delete() {
	o.T.Helper()
	o.Must("delete", o.Client.Delete(o.Ctx, o.With(nil), client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Read returns nil if the object does not exist.
func (o Object) Read() *unstructured.Unstructured {
	o.T.Helper()
	object := o.With(nil)
	err := o.Client.Get(o.Ctx, o.Key, object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	o.Must("get", err)
	return object
}

// Field returns the value at a path: a string as it is, anything else as JSON, and
// "" if the field or the object is absent.
func (o Object) Field(path string) string {
	o.T.Helper()
	parsed, err := fieldpath.Parse(path)
	o.Must("read a field of", err)
	object := o.Read()
	if object == nil {
		return ""
	}
	value, found := parsed.Get(object.Object)
	if text, isText := value.(string); isText || !found {
		return text
	}
	return jsondoc.Text(value)
}

// Condition returns one of the object's conditions, which is zero if it is absent.
func (o Object) Condition(conditionType string) (condition metav1.Condition) {
	o.T.Helper()
	if object := o.Read(); object != nil {
		condition, _ = status.Fields(jsondoc.Child(object.Object, "status")).Condition(conditionType)
	}
	return condition
}
