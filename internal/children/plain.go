package children

import (
	"context"
	"errors"
	"hash/maphash"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// This file is for handlers with PlainChildren, which were written for a toolkit that
// makes children with a plain create. Server-side apply refuses some of what that
// accepts: an unknown field, or two items of a list with one key. Such a child is
// created, and from then on changed by merge patches.

func (c *Call) isPlain(m *member) bool {
	return m != nil && c.parent.Handler.PlainChildren && m.Annotation(c.families.marks.plain) != ""
}

// needsPlainWrite goes by the message, since the server gives this refusal no reason.
func (c *Call) needsPlainWrite(err error) bool {
	return err != nil && c.parent.Handler.PlainChildren && strings.Contains(err.Error(), "failed to create typed patch object")
}

func (c *Call) markedPlain(content jsondoc.Doc) jsondoc.Doc {
	return jsondoc.Merge(content, jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{c.families.marks.plain: "true"}}})
}

// withPatch calls send with the patch that writes content over one version of a child:
// an apply or, where that cannot be and the child exists, a merge patch.
func (c *Call) withPatch(ctx context.Context, w *wanted, content jsondoc.Doc, over *member, send func(client.Patch, ...client.PatchOption) error) error {
	if !c.isPlain(over) {
		if err := send(applyPatch(content, over), client.ForceOwnership); over == nil || !c.needsPlainWrite(err) {
			return err
		}
	}
	text, err := w.resource.Get(ctx, w.key) // the cache lacks the managed fields
	if apierrors.IsNotFound(err) {
		return w.conflict(err)
	} else if err != nil {
		return err
	}
	patch := managed.Parse(string(c.families.options.Operator), text).MergePatch(c.markedPlain(content), !c.isCurrent(w, over))
	jsondoc.Child(patch, "metadata")["resourceVersion"] = over.ResourceVersion
	return send(client.RawPatch(types.MergePatchType, []byte(jsondoc.Text(patch))), client.FieldValidation(metav1.FieldValidationIgnore))
}

func (w *wanted) conflict(cause error) error {
	return apierrors.NewConflict(schema.GroupResource{Group: w.kind.Group, Resource: w.resource.Plural}, w.key.Name, cause)
}

// create makes a child where there is no object. Anything else is a conflict.
func (c *Call) create(ctx context.Context, w *wanted, content jsondoc.Doc) (stored *member, err error) {
	finish := c.beginWrite(w.resource.Kind, w.key)
	defer func() { finish(ownWrite{stored: stored}) }()
	reply := &unstructured.Unstructured{Object: jsondoc.Copy(content)}
	switch err := c.families.options.Client.Create(ctx, reply, client.FieldOwner(c.families.options.Operator)); {
	case apierrors.IsAlreadyExists(err):
		return nil, w.conflict(err)
	case err != nil:
		return nil, c.explain(err, "create", "create", w.resource, w.key)
	}
	return c.families.parse(w.resource.Kind, jsondoc.Text(reply.Object))
}

// isPlainMet is isMet for a plain child that was made from w. Only the server can tell
// drift from a field that it drops, so it is asked once for each content.
func (c *Call) isPlainMet(ctx context.Context, w *wanted, m *member) (bool, error) {
	content := maphash.Comparable(seed, [2]string{w.digest, m.Essence()})
	c.families.mu.Lock()
	known := c.follower.confirmed[w.ref] == content
	c.families.mu.Unlock()
	if known || w.differences(m).Count == 0 {
		return true, nil
	}
	if changes, err := c.wouldChange(ctx, w, m); changes || err != nil {
		return false, err
	}
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	if c.follower.confirmed == nil {
		c.follower.confirmed = map[ref]uint64{}
	}
	c.follower.confirmed[w.ref] = content
	return true, nil
}

// onLiveUnlessTaken is onLive, but passes over an object that is not the parent's. The
// handler is called again when that changes, which may be right after it is read.
func (c *Call) onLiveUnlessTaken(ctx context.Context, w *wanted, act func(live *member) error) error {
	c.families.children[w.rules].get(c.follower, w.key)
	err := c.onLive(ctx, w, act)
	if _, taken := errors.AsType[takenError](err); !taken {
		return err
	}
	c.families.options.Log.Info("A child is not made, since another object has its name", "parent", c.parentRef().String(), "child", w.String())
	return nil
}

// splitByOwned parts the children of the kinds that the handler owns from the others.
func (c *Call) splitByOwned(declared []declaration) (owned, others []declaration) {
	owned = declared[:0:0] // nil only if nothing was declared
	for _, m := range declared {
		if c.parent.Handler.Child(m.GroupVersionKind().GroupKind()) != nil {
			owned = append(owned, m)
		} else {
			others = append(others, m)
		}
	}
	return owned, others
}

// createUnowned makes a child of a kind that the handler does not own, unless its name is
// taken. Nothing watches, updates or deletes it, but for the garbage collector.
func (c *Call) createUnowned(ctx context.Context, m *manifest.Manifest) error {
	w, err := c.want(ctx, m)
	if err != nil {
		return err
	}
	// The permission to create may be the only one.
	if live, _ := c.families.get(ctx, w.resource, w.key); live != nil {
		return nil
	}
	w.mark("annotations", c.families.marks.declaredBy, c.parent.Handler.ID)
	if _, err = c.create(ctx, w, w.manifest.Object); err == nil || apierrors.IsConflict(err) {
		return nil
	}
	return c.families.hideSecrets(w, err)
}
