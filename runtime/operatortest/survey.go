package operatortest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// survey is the present state of every object that the test or the operator wrote to.
type survey struct {
	// The objects that are gone have only a kind and a name.
	present, gone []*unstructured.Unstructured
}

func (e *Env) blank(target kubepath.Target) (*unstructured.Unstructured, error) {
	kind, err := e.cluster.mapper.KindFor(target.Resource)
	return kit.Object{Kind: kind, Key: types.NamespacedName{Namespace: target.Namespace, Name: target.Name}}.With(nil), err
}

func (e *Env) survey() (s survey) {
	e.T.Helper()
	targets := e.journal.writtenObjects()
	slices.SortFunc(targets, func(a, b kubepath.Target) int { return cmp.Compare(a.Short()+a.Namespace, b.Short()+b.Namespace) })
	lists := map[kubepath.Target][]unstructured.Unstructured{}
	for _, target := range targets {
		object, err := e.blank(target)
		e.must(err)
		collection := kubepath.Target{Resource: target.Resource, Namespace: target.Namespace}
		if _, listed := lists[collection]; !listed && e.owns(target.Namespace) {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(object.GroupVersionKind())
			e.must(client.IgnoreNotFound(e.Client.List(e.ctx, list, client.InNamespace(target.Namespace))))
			lists[collection] = list.Items
		}
		if !e.owns(target.Namespace) {
			e.must(client.IgnoreNotFound(e.Client.Get(e.ctx, client.ObjectKeyFromObject(object), object)))
		} else if at := slices.IndexFunc(lists[collection], func(item unstructured.Unstructured) bool { return item.GetName() == target.Name }); at >= 0 {
			object = &lists[collection][at]
		}
		if object.GetUID() == "" {
			s.gone = append(s.gone, object)
		} else {
			s.present = append(s.present, object)
		}
	}
	return s
}

// handled returns the kind whose handlers see the object, or nil.
func (e *Env) handled(object *unstructured.Unstructured) *registry.Kind {
	for _, kind := range e.model.Registry.Kinds {
		if len(kind.Handlers) > 0 && kind.GVK.GroupKind() == object.GroupVersionKind().GroupKind() &&
			(object.GetNamespace() == "" || e.owns(object.GetNamespace())) {
			return kind
		}
	}
	return nil
}

// unsettled says what the operator has yet to deal with, or is nil. With mayWait, it
// passes over the handlers that wait.
func (e *Env) unsettled(s survey, mayWait bool) error {
	running := e.process.Load().Engine()
	if running == nil {
		return errors.New("the operator is not running")
	}
	problems, all, isDone := []error{running.Hindrance()}, slices.Concat(s.present, s.gone), running.Settled
	if mayWait {
		isDone = running.Patient
	}
	// News of one object makes work for another, so it is asked for first.
	for _, object := range all {
		key := client.ObjectKeyFromObject(object)
		if !running.HasHeard(object.GroupVersionKind().GroupKind(), key, object.GetResourceVersion(), object.GetLabels()) {
			problems = append(problems, fmt.Errorf("news of %s %s is on its way", object.GetKind(), object.GetName()))
		}
	}
	for _, object := range all {
		kind := e.handled(object)
		if kind == nil {
			continue
		}
		version, set := object.GetResourceVersion(), labels.Set(object.GetLabels())
		if kind.Selector != nil && !kind.Selector.Matches(set) && !set.Has(e.model.Name.Held()) {
			version = "" // out of the operator's sight, as if it were gone
		}
		if !isDone(kind.GVK, client.ObjectKeyFromObject(object), version) {
			problems = append(problems, fmt.Errorf("%s %s has work left", kind.GVK.Kind, object.GetName()))
		}
	}
	return errors.Join(problems...)
}

// garbage names an object that the garbage collector has yet to delete, or is nil.
func (e *Env) garbage(s survey) error {
	isGone := func(owner metav1.OwnerReference, namespace string) bool {
		isNamed := func(o *unstructured.Unstructured) bool {
			return o.GroupVersionKind().GroupKind() == schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() &&
				o.GetName() == owner.Name && (o.GetNamespace() == namespace || o.GetNamespace() == "")
		}
		return slices.ContainsFunc(slices.Concat(s.gone, s.present), func(o *unstructured.Unstructured) bool { return isNamed(o) && o.GetUID() != owner.UID })
	}
	for _, object := range s.present {
		for _, owner := range object.GetOwnerReferences() {
			if e.cluster.CollectsGarbage() && object.GetDeletionTimestamp() == nil && isGone(owner, object.GetNamespace()) {
				return fmt.Errorf("%s %s has outlived its owner", object.GetKind(), object.GetName())
			}
		}
	}
	return nil
}
