package sdk

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
	for key, value := range MentionOf(owner) {
		Mark(o, "annotations", key, value)
	}
}

// MentionOf returns the annotations that Mention sets.
func MentionOf(owner *unstructured.Unstructured) map[string]string {
	return map[string]string{
		ownerName: owner.GetNamespace() + "/" + owner.GetName(),
		ownerKind: owner.GroupVersionKind().GroupKind().String(),
	}
}

// ClaimLate reads o again, and stores what claim makes of it. It is for server-side
// apply, where only the reply tells that the object is new.
func ClaimLate(ctx context.Context, c client.Client, o *unstructured.Unstructured, claim func()) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := c.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		before := o.DeepCopy()
		claim()
		return c.Patch(ctx, o, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("give %s %s its owner: %w", o.GetKind(), o.GetName(), err)
	}
	return nil
}

// Owner returns the kind and name of o's controller, or else of the owner that it
// mentions. Both are empty if it has neither.
func Owner(o metav1.Object) (kind schema.GroupKind, name string) {
	if controller := metav1.GetControllerOf(o); controller != nil {
		return schema.FromAPIVersionAndKind(controller.APIVersion, controller.Kind).GroupKind(), controller.Name
	}
	_, name, _ = strings.Cut(o.GetAnnotations()[ownerName], "/")
	return schema.ParseGroupKind(o.GetAnnotations()[ownerKind]), name
}

// Belongs reports whether o refers to the owner or mentions it.
func Belongs(o, owner *unstructured.Unstructured) bool {
	has, wanted := o.GetAnnotations(), MentionOf(owner)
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
