package ansible

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

// dependents gives an owner to the objects that one run creates, and collects the
// owner's objects as that run last saw them.
type dependents struct {
	watch  *watch
	owner  *unstructured.Unstructured
	client client.Client

	mu   sync.Mutex
	seen map[types.UID]*unstructured.Unstructured
}

func (w *watch) newDependents(r *sdk.Request) *dependents {
	return &dependents{watch: w, owner: r.Object.DeepCopy(), client: r.Client, seen: map[types.UID]*unstructured.Unstructured{}}
}

func (d *dependents) claim(o *unstructured.Unstructured, replaces bool) {
	switch {
	case replaces: // it may be anyone's
	case sdk.CanRefer(o, d.owner):
		sdk.Refer(o, d.owner, false)
	default:
		sdk.Mention(o, d.owner)
	}
}

func (d *dependents) observe(ctx context.Context, o *unstructured.Unstructured, fate kubeproxy.Fate) error {
	if fate == kubeproxy.CreatedByApply {
		if err := d.claimLate(ctx, o); err != nil {
			return fmt.Errorf("give %s %s its owner: %w", o.GetKind(), o.GetName(), err)
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case o.GroupVersionKind().Group == metav1.GroupName: // a table, or metadata alone
	case fate != kubeproxy.Deleted && sdk.Belongs(o, d.owner) && d.watch.follows(o, d.owner):
		d.seen[o.GetUID()] = o
	default:
		delete(d.seen, o.GetUID())
	}
	return nil
}

// claimLate is for server-side apply, where only the reply tells that the object is new.
func (d *dependents) claimLate(ctx context.Context, o *unstructured.Unstructured) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		if err := d.client.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
			return err
		}
		before := o.DeepCopy()
		d.claim(o, false)
		return d.client.Patch(ctx, o, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	}))
}

func (d *dependents) all() []*unstructured.Unstructured {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.seen))
}

func (w *watch) follows(o, owner *unstructured.Unstructured) bool {
	return sdk.On(w.WatchDependentResources) &&
		(w.WatchClusterScopedResources || o.GetNamespace() != "" || owner.GetNamespace() == "") &&
		!slices.Contains(w.Blacklist, sdk.Kind(o.GroupVersionKind()))
}
