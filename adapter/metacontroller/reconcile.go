package metacontroller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/handler"
)

// echoDelay is how soon a hook is shown its own change to the parent. It paces one
// that answers differently each time.
const echoDelay = 500 * time.Millisecond

// memories holds, in one parent's memo, what each controller knows of it.
type memories struct{ byController map[*controller]*memory }

type memory struct {
	customized customized
	// said is a digest of what the hook last asked of the parent.
	said [sha256.Size]byte
}

func (c *controller) memory(r *request) *memory {
	memo := handler.Memo[memories](r)
	if memo.byController == nil {
		memo.byController = map[*controller]*memory{}
	}
	if memo.byController[c] == nil {
		memo.byController[c] = &memory{}
	}
	return memo.byController[c]
}

// reconcile is the handler. finalizing is set for a parent that is being deleted or
// has left the selectors.
func (c *controller) reconcile(ctx context.Context, r *request, p parent, finalizing bool) error {
	h := c.sync
	if finalizing {
		h = c.finalize
	}
	if h == nil {
		return nil
	}
	q, err := c.inquire(ctx, r, h, finalizing)
	if err != nil {
		return err
	}
	w, err := q.ask(ctx)
	if err == nil && c.fieldPaths != nil {
		err = c.roll(ctx, r, q, w)
	}
	if err != nil {
		return err
	}
	finalized := finalizing && w.Finalized
	if finalized {
		r.Finalized()
	}
	// A child that cannot be made, as in a namespace that is going, must not keep a finalized parent.
	if going := finalized && r.Object.GetDeletionTimestamp() != nil; !going && !collectorHasChildren(r.Object) {
		w.declare(r)
	}
	c.editParent(r, p, w.decoratorReply)
	r.ResyncAfter(c.resync)
	if w.ResyncAfterSeconds > 0 {
		r.ResyncAfter(inSeconds(w.ResyncAfterSeconds))
	}
	return nil
}

func (w *wish) declare(r *request) {
	r.Declare()
	for _, child := range w.children {
		if w.kept[child] {
			r.Keep(child)
		} else {
			r.Declare(child)
		}
	}
}

// collectorHasChildren reports whether the garbage collector is deleting or
// releasing the children, so that making them again would fight it.
func collectorHasChildren(o *object) bool {
	return o.GetDeletionTimestamp() != nil && slices.ContainsFunc(o.GetFinalizers(), func(name string) bool {
		return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
	})
}

func (c *controller) editParent(r *request, p parent, reply decoratorReply) {
	generation, before := r.Object.GetGeneration(), p.digest(r.Object)
	r.Edit(func(o *object) {
		if len(reply.Labels) > 0 {
			o.SetLabels(merge(o.GetLabels(), reply.Labels))
		}
		if len(reply.Annotations) > 0 {
			o.SetAnnotations(merge(o.GetAnnotations(), reply.Annotations))
		}
		if reply.Status != nil {
			status := k8sruntime.DeepCopyJSON(reply.Status)
			if !c.isDecorator() {
				status["observedGeneration"] = generation
			}
			o.Object["status"] = status
		}
	})
	// A handler's own edits do not call it again, but hooks count on that. Saying
	// the same twice means that the server does not keep it.
	memory, after := c.memory(r), p.digest(r.Object)
	if after != before && after != memory.said {
		r.ResyncAfter(echoDelay)
	}
	memory.said = after
}

// digest covers what a hook can change on a parent, if that is a reason to call it.
func (p parent) digest(o *object) [sha256.Size]byte {
	status := fields{}
	if stored, ok := o.Object["status"].(fields); ok && !p.IgnoreStatusChanges {
		status = k8sruntime.DeepCopyJSON(stored)
		delete(status, "observedGeneration")
	}
	text, _ := json.Marshal([]any{o.GetLabels(), shownToHooks(o).GetAnnotations(), status}) // it came from JSON
	return sha256.Sum256(text)
}

func merge(current map[string]string, changes map[string]*string) map[string]string {
	if current == nil {
		current = map[string]string{}
	}
	for key, value := range changes {
		if value == nil {
			delete(current, key)
		} else {
			current[key] = *value
		}
	}
	return current
}
