package sdk

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These annotations name an owner where no owner reference may.
const (
	ownerName = "operator-sdk/primary-resource"
	ownerKind = "operator-sdk/primary-resource-type"
)

// CanRefer reports whether Kubernetes allows an owner reference from o to owner.
func CanRefer(o, owner *unstructured.Unstructured) bool {
	return owner.GetNamespace() == "" || owner.GetNamespace() == o.GetNamespace()
}

// Refer adds an owner reference to o, unless it has one. It is a controller
// reference if that is asked for and o has no other.
func Refer(o, owner *unstructured.Unstructured, controller bool) {
	if refers(o, owner) {
		return
	}
	reference := metav1.NewControllerRef(owner, owner.GroupVersionKind())
	if !controller || metav1.GetControllerOf(o) != nil {
		reference.Controller, reference.BlockOwnerDeletion = nil, nil
	}
	o.SetOwnerReferences(append(o.GetOwnerReferences(), *reference))
}

func refers(o, owner *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
}

// Mention names the owner in o's annotations, which the garbage collector does not read.
func Mention(o, owner *unstructured.Unstructured) {
	for key, value := range mentionOf(owner) {
		Mark(o, "annotations", key, value)
	}
}

func mentionOf(owner *unstructured.Unstructured) map[string]string {
	return map[string]string{
		ownerName: owner.GetNamespace() + "/" + owner.GetName(),
		ownerKind: owner.GroupVersionKind().GroupKind().String(),
	}
}

// Belongs reports whether o refers to the owner or mentions it.
func Belongs(o, owner *unstructured.Unstructured) bool {
	has, wanted := o.GetAnnotations(), mentionOf(owner)
	return refers(o, owner) || has[ownerName] == wanted[ownerName] && has[ownerKind] == wanted[ownerKind]
}

// Mark sets one of the "labels" or "annotations". Unlike SetLabels, it keeps values
// that are not strings, so that the server reports them.
func Mark(o *unstructured.Unstructured, section, key, value string) {
	if found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", section); found == nil {
		unstructured.RemoveNestedField(o.Object, "metadata", section)
	}
	_ = unstructured.SetNestedField(o.Object, value, "metadata", section, key) // the server refuses other shapes
}
