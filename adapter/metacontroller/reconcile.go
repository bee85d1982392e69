package metacontroller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/finalizer"
	"github.com/gopf-dev/gopf/handler"
)

// echoDelay is how soon a hook is shown its own change to the parent. It paces one
// that answers differently each time.
const echoDelay = 500 * time.Millisecond

type question struct {
	Controller  json.RawMessage `json:"controller"`
	Parent      *object         `json:"parent,omitzero"`
	Children    objectMap       `json:"children,omitzero"`
	Object      *object         `json:"object,omitzero"`
	Attachments objectMap       `json:"attachments,omitzero"`
	Related     objectMap       `json:"related"`
	Finalizing  bool            `json:"finalizing"`
}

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

func (c *controller) holds(o *object) bool { return slices.Contains(o.GetFinalizers(), c.finalizer()) }

func (c *controller) release(o *object) {
	o.SetFinalizers(finalizer.Without(o.GetFinalizers(), c.finalizer()))
}

// reconcile is the handler. finalizing is set for a parent that is being deleted or
// has left the selectors.
func (c *controller) reconcile(ctx context.Context, r *request, p parent, finalizing bool) error {
	if err := c.fixFinalizer(ctx, r); err != nil {
		return err
	}
	h := c.sync
	if finalizing {
		h = c.finalize
	}
	if h == nil {
		return nil
	}
	reply, err := c.ask(ctx, r, h, finalizing)
	if err != nil {
		return err
	}
	desired, err := c.desire(r.Object, reply.Attachments)
	if err != nil {
		return h.failure(err)
	}
	if !collectorHasChildren(r.Object) {
		r.Declare(desired...)
	}
	c.editParent(r, p, reply)
	if finalizing && reply.Finalized {
		// The status goes first, since the object may go with its finalizer.
		if err := r.Save(ctx); err != nil {
			return err
		}
		r.Edit(c.release)
	}
	r.ResyncAfter(c.resync)
	if reply.ResyncAfterSeconds > 0 {
		r.ResyncAfter(inSeconds(reply.ResyncAfterSeconds))
	}
	return nil
}

// fixFinalizer stores the finalizer, before any hook is called, if there is a
// finalize hook, and otherwise removes it.
func (c *controller) fixFinalizer(ctx context.Context, r *request) error {
	switch wanted := c.finalize != nil; {
	case wanted == c.holds(r.Object):
		return nil
	case wanted:
		r.Edit(func(o *object) { o.SetFinalizers(finalizer.With(o.GetFinalizers(), c.finalizer())) })
		return r.Save(ctx)
	}
	r.Edit(c.release)
	return nil
}

// ask calls a sync or finalize hook. A decorator's reply can say all that a
// composite's can, so it stands for both.
func (c *controller) ask(ctx context.Context, r *request, h *hook, finalizing bool) (decoratorReply, error) {
	children, err := c.observe(ctx, r, h)
	if err != nil {
		return decoratorReply{}, err
	}
	q := question{Controller: c.text, Finalizing: finalizing}
	if q.Related, err = c.related(ctx, r, h); err != nil {
		return decoratorReply{}, err
	}
	if c.isDecorator() {
		q.Object, q.Attachments = r.Object, children
		return call[decoratorReply](ctx, h, r, q)
	}
	q.Parent, q.Children = r.Object, children
	reply, err := call[compositeReply](ctx, h, r, q)
	if reply.Status == nil {
		reply.Status = fields{}
	}
	return decoratorReply{Status: reply.Status, Attachments: reply.Children, ResyncAfterSeconds: reply.ResyncAfterSeconds, Finalized: reply.Finalized}, err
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
	text, _ := json.Marshal([]any{o.GetLabels(), o.GetAnnotations(), status}) // it came from JSON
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
