package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

const (
	// triggerDelay is how long a trigger for another replica waits for more of a burst.
	triggerDelay = 250 * time.Millisecond
	// lastTriggers is how long a stop waits for those that are unsent.
	lastTriggers = 2 * time.Second
)

// triggers carries triggers to the replica that handles their objects, by an annotation.
type triggers struct {
	start sync.Once
	queue workqueue.TypedRateLimitingInterface[item]
	// unsent holds the items in the queue, which drops those that wait when it is shut down.
	unsent sync.Map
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
		e.triggers.unsent.Store(item{k, key}, true)
		e.triggers.open().AddAfter(item{k, key}, triggerDelay)
	}
	return nil
}

// sendTriggers runs until ctx ends. Then it tries each that is left once more, since
// the object's own replica goes on, and would never hear of it.
func (e *Engine) sendTriggers(ctx context.Context) {
	queue := e.triggers.open()
	defer context.AfterFunc(ctx, queue.ShutDown)()
	for it, closed := queue.Get(); !closed; it, closed = queue.Get() {
		e.triggers.unsent.Delete(it)
		if err := e.sendTrigger(ctx, it); err == nil {
			queue.Forget(it)
		} else {
			if e.triggers.unsent.Store(it, true); queue.NumRequeues(it) == 0 && ctx.Err() == nil {
				it.kind.objectLog(it.key).Error(err, "Cannot pass a trigger on; trying again")
			}
			queue.AddRateLimited(it)
		}
		queue.Done(it)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastTriggers)
	defer cancel()
	for it := range e.triggers.unsent.Range {
		if err := e.sendTrigger(last, it.(item)); err != nil {
			it.(item).kind.objectLog(it.(item).key).Error(err, "Cannot pass a trigger on before stopping")
		}
	}
}

func (e *Engine) sendTrigger(ctx context.Context, it item) error {
	resource := it.kind.resource()
	if resource == nil {
		return &kube.NotServedError{Kind: it.kind.GVK}
	}
	parser := object.Parser{Operator: e.Name, Kind: it.kind.GVK}
	text, err := resource.Get(ctx, it.key)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	o, err := parser.Parse(text)
	if err != nil {
		return err
	}
	if !it.kind.IsTakenUp(o) {
		it.kind.objectLog(it.key).V(1).Info("A trigger is not passed on, since no handler matches the object")
		return nil
	}
	// The UID makes it fail on a namesake, which is then looked at in its turn.
	patch := jsondoc.Doc{"metadata": jsondoc.Doc{"uid": string(o.UID), "annotations": jsondoc.Doc{e.Name.Trigger(): uuid.NewString()}}}
	_, err = resource.Patch(ctx, kube.Patch{Key: it.key, Body: jsondoc.Text(patch)}, parser)
	return client.IgnoreNotFound(err)
}
