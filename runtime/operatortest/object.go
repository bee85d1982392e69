package operatortest

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

// Object names an object in the cluster, which need not exist. Each of its methods
// asks the API server.
type Object struct {
	env  *Env
	kind schema.GroupVersionKind
	key  types.NamespacedName
}

// Object names an object in the test's namespace, or a cluster-scoped one.
func (e *Env) Object(apiVersion, kind, name string) Object {
	e.T.Helper()
	return Object{e, schema.FromAPIVersionAndKind(apiVersion, kind), types.NamespacedName{Name: name}}.In("")
}

// In names the same object in another of the test's namespaces. See [Env.OtherNamespace].
func (o Object) In(namespace string) Object {
	o.env.T.Helper()
	namespaced, err := o.env.Client.IsObjectNamespaced(o.inCluster().With(nil))
	if err != nil {
		o.env.T.Fatalf("%s: %v: if the kind has a CRD, pass it to operatortest.Main", o, err)
	}
	if namespaced {
		o.key.Namespace = o.env.realNamespace(namespace)
	}
	return o
}

// ApplyFile is [Env.ApplyYAML] for a file.
func (e *Env) ApplyFile(path string) []Object {
	e.T.Helper()
	data, err := os.ReadFile(path)
	e.must(err)
	return e.applyAll(path, data)
}

// ApplyYAML is [Env.Apply] for each object of a manifest, in order.
func (e *Env) ApplyYAML(manifest string) []Object {
	e.T.Helper()
	return e.applyAll("the manifest", []byte(manifest))
}

func (e *Env) applyAll(source string, data []byte) (applied []Object) {
	e.T.Helper()
	objects, err := yamldoc.Objects(data)
	if err != nil {
		e.T.Fatalf("read %s: %v", source, err)
	}
	if len(objects) == 0 {
		e.T.Fatalf("%s holds no object", source)
	}
	for _, object := range objects {
		applied = append(applied, e.Apply(object))
	}
	return applied
}

// Apply creates or updates an object by server-side apply. It takes a pointer to a
// built-in type, to a type in the operator's scheme, to a struct that was given to
// handler.For, or to an Unstructured. Namespaces, whether the object is in one or is
// one, become the test's own as in [Env.OtherNamespace].
func (e *Env) Apply(object metav1.Object) Object {
	e.T.Helper()
	body, err := toUnstructured(object, e.model.Registry, e.Client.Scheme())
	e.must(err)
	if body.GetAPIVersion() == "v1" && body.GetKind() == "Namespace" {
		body.SetName(e.realNamespace(body.GetName()))
	}
	o := e.Object(body.GetAPIVersion(), body.GetKind(), body.GetName()).In(body.GetNamespace())
	body.SetNamespace(o.key.Namespace)
	e.OtherNamespace(o.key.Namespace)
	body.SetManagedFields(nil) // the object may have been read from the cluster
	body.SetResourceVersion("")
	o.inCluster().Must("apply", e.Client.Apply(e.ctx, client.ApplyConfigurationFromUnstructured(body), client.ForceOwnership))
	return o
}

func toUnstructured(object metav1.Object, registered *registry.Registry, scheme *k8sruntime.Scheme) (*unstructured.Unstructured, error) {
	doc, err := jsondoc.From(object)
	if err != nil {
		return nil, err
	}
	converted := &unstructured.Unstructured{Object: doc}
	if converted.GetKind() == "" {
		kind, err := kindOf(object, registered, scheme)
		if err != nil {
			return nil, err
		}
		converted.SetGroupVersionKind(kind)
	}
	return converted, nil
}

func kindOf(object metav1.Object, registered *registry.Registry, scheme *k8sruntime.Scheme) (schema.GroupVersionKind, error) {
	if typed, ok := object.(k8sruntime.Object); ok {
		if kinds, _, err := scheme.ObjectKinds(typed); err == nil {
			return kinds[0], nil
		}
	}
	var kinds []schema.GroupVersionKind
	for _, kind := range registered.Kinds {
		if reflect.PointerTo(kind.Codec.Type) == reflect.TypeOf(object) {
			kinds = append(kinds, kind.GVK)
		}
	}
	if len(kinds) != 1 {
		return schema.GroupVersionKind{}, fmt.Errorf("the operator uses %T for %d kinds: set its apiVersion and kind, or write it as YAML", object, len(kinds))
	}
	return kinds[0], nil
}

// String is like "Database test-00001/orders".
func (o Object) String() string { return o.inCluster().String() }

func (o Object) inCluster() kit.Object {
	return kit.Object{T: o.env.T, Ctx: o.env.ctx, Client: o.env.Client, Kind: o.kind, Key: o.key}
}

// Patch sends a merge patch, written as YAML: "spec: {size: 2G}".
func (o Object) Patch(patch string) {
	o.env.T.Helper()
	o.inCluster().Patch(patch)
}

// PatchStatus is Patch for the status subresource: "status: {readyReplicas: 1}".
// With it a test plays the controllers that the cluster lacks.
func (o Object) PatchStatus(patch string) {
	o.env.T.Helper()
	o.inCluster().PatchStatus(patch)
}

// Delete asks for the object's deletion, and does not wait for it.
func (o Object) Delete() {
	o.env.T.Helper()
	o.inCluster().Delete()
}

// Exists reports whether the object exists.
func (o Object) Exists() bool {
	o.env.T.Helper()
	return o.inCluster().Read() != nil
}

// Get replaces the value of into by the object, which must exist.
func (o Object) Get(into metav1.Object) {
	o.env.T.Helper()
	object := o.inCluster().With(nil)
	o.inCluster().Must("get", o.env.Client.Get(o.env.ctx, o.key, object))
	reflect.ValueOf(into).Elem().SetZero()
	o.inCluster().Must("decode", json.Unmarshal([]byte(jsondoc.Text(object.Object)), into))
}

// Field returns the value at a path such as "status.provision.size": a string as it
// is, anything else as JSON, and "" if the field or the object is absent.
func (o Object) Field(path string) string {
	o.env.T.Helper()
	return o.inCluster().Field(path)
}

// Condition returns one of the object's conditions, which is zero if it is absent.
func (o Object) Condition(conditionType string) metav1.Condition {
	o.env.T.Helper()
	return o.inCluster().Condition(conditionType)
}
