package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

// triggerDelay is how long a trigger for another replica waits for more of a burst.
const triggerDelay = 250 * time.Millisecond

// triggers carries triggers to the replica that handles their objects, by an annotation.
type triggers struct {
	start sync.Once
	queue workqueue.TypedRateLimitingInterface[item]
}

func (t *triggers) open() workqueue.TypedRateLimitingInterface[item] {
	t.start.Do(func() {
		t.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[item](triggerDelay, 10*time.Second))
	})
	return t.queue
}

// Trigger has an object's sync handlers called and its waits ended.
func (e *Engine) Trigger(gvk schema.GroupVersionKind, key types.NamespacedName) error {
	k := e.kind(gvk)
	if k == nil || len(k.Handlers) == 0 {
		return errors.New("the kind has no handler to call")
	}
	switch resource := k.resource(); {
	case key.Name == "" || resource != nil && resource.Namespaced && key.Namespace == "":
		return errors.New("name the object, and its namespace if the kind has them")
	case len(content.IsPathSegmentName(key.Name))+len(content.IsPathSegmentName(key.Namespace)) > 0:
		return errors.New("no object can have that name")
	case resource != nil && !resource.Namespaced:
		key.Namespace = ""
	case !e.Scope.Contains(key.Namespace):
		return fmt.Errorf("the operator does not serve namespace %q", key.Namespace)
	}
	// An object that its replica does not know yet has its handlers called when it arrives.
	if working := e.queue.Load() != nil && !e.isStopping(); !working || !k.cache.TellName(key, plan.Triggered{}) && e.Sharded {
		e.triggers.open().AddAfter(item{k, key}, triggerDelay)
	}
	return nil
}

// sendTriggers runs until ctx ends.
func (e *Engine) sendTriggers(ctx context.Context) {
	queue := e.triggers.open()
	defer context.AfterFunc(ctx, queue.ShutDown)()
	for it, closed := queue.Get(); !closed; it, closed = queue.Get() {
		var err error = &kube.NotServedError{Kind: it.kind.GVK}
		if resource := it.kind.resource(); resource != nil {
			patch := jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{e.Name.Trigger(): uuid.NewString()}}}
			_, err = resource.Patch(ctx, kube.Patch{Key: it.key, Body: jsondoc.Text(patch)}, object.Parser{Operator: e.Name, Kind: it.kind.GVK})
		}
		if err == nil || apierrors.IsNotFound(err) || ctx.Err() != nil {
			queue.Forget(it)
		} else {
			if queue.NumRequeues(it) == 0 {
				it.kind.objectLog(it.key).Error(err, "Cannot pass a trigger on; trying again")
			}
			queue.AddRateLimited(it)
		}
		queue.Done(it)
	}
}
