package webhook

import (
	"context"
	"time"

	"github.com/tidwall/gjson"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The API server takes a moment to notice a CRD's first conversion webhook, and passes
// one version off as another until then. Its only sign is that it calls the webhook.

const (
	// switchDelay has to do for a kind with no object to convert, or none that may be listed.
	switchDelay = time.Second
	// switchTimeout ends the wait if the call goes to another replica.
	switchTimeout = 10 * time.Second
	switchPoll    = 50 * time.Millisecond
)

func kindOf(crd *apiextensionsv1.CustomResourceDefinition) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

// NoteConversion is told of each request to convert a kind.
func (k *Keeper) NoteConversion(kind schema.GroupKind) { k.unconverted.Delete(kind) }

// awaitSwitch reads objects of the CRDs that have just got a webhook, until that has the API server call it.
func (k *Keeper) awaitSwitch(ctx context.Context) {
	began := time.Now()
	_ = wait.PollUntilContextTimeout(ctx, switchPoll, switchTimeout, true, func(ctx context.Context) (done bool, _ error) {
		done = true
		for kind, crd := range k.unconverted.Range {
			found := k.readOne(ctx, crd.(*apiextensionsv1.CustomResourceDefinition))
			if _, still := k.unconverted.Load(kind); still && (found || time.Since(began) < switchDelay) {
				done = false
			}
		}
		return done, nil
	})
	k.unconverted.Clear()
}

// readOne lists an object in the versions that it is not stored in, and reports whether it got one.
func (k *Keeper) readOne(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) bool {
	namespaces, fixed := k.Scope.Names()
	if !fixed {
		namespaces = []string{""}
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served || version.Storage {
			continue
		}
		resource, err := k.Cluster.Discover(ctx, kindOf(crd).WithVersion(version.Name))
		if err != nil {
			continue
		}
		for _, namespace := range namespaces {
			if page, err := resource.List(ctx, namespace, metav1.ListOptions{Limit: 1}); err == nil && gjson.Get(page, "items.0").Exists() {
				return true
			}
		}
	}
	return false
}
