package ansible

import (
	"context"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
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

func (w *watch) newDependents(ctx context.Context, r *sdk.Request) (*dependents, error) {
	owner, err := w.View(ctx, r)
	return &dependents{watch: w, owner: owner, client: r.Client, seen: map[types.UID]*unstructured.Unstructured{}}, err
}

func (d *dependents) claim(o *unstructured.Unstructured, replaces bool) {
	switch {
	case replaces: // it may be anyone's
	case d.watch.options.NoOwners:
	case sdk.CanRefer(o, d.owner):
		sdk.Refer(o, d.owner, false)
	default:
		sdk.Mention(o, d.owner)
	}
}

func (d *dependents) observe(ctx context.Context, o *unstructured.Unstructured, fate kubeproxy.Fate) error {
	if fate == kubeproxy.CreatedByApply && !d.watch.options.NoOwners {
		if err := sdk.ClaimLate(ctx, d.client, o, func() { d.claim(o, false) }); err != nil {
			return err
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
