package children

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// converge does for one declared child all but a step of a rollout. It trusts the
// cache until the server says otherwise.
func (c *Call) converge(ctx context.Context, w *wanted) error {
	s := c.families.children[w.rules]
	if err := s.checkListed(w.key.Namespace); err != nil {
		return err
	}
	cached := s.get(nil, w.key)
	if cached == nil || c.isTied(cached) && c.isDeclarer(cached) {
		if err := c.convergeFrom(ctx, w, cached); !apierrors.IsConflict(err) {
			return err
		}
	}
	onLive := c.onLive
	if c.parent.Handler.PlainChildren {
		onLive = c.onLiveUnlessTaken
	}
	return onLive(ctx, w, func(live *member) error { return c.convergeFrom(ctx, w, live) })
}

func (c *Call) convergeFrom(ctx context.Context, w *wanted, m *member) (err error) {
	if m == nil {
		_, err = c.apply(ctx, w, nil)
		return err
	}
	if handedOver, err := c.checkDeclarer(w, m); handedOver || err != nil {
		return err
	}
	outdated, err := c.needsUpdate(ctx, w, m)
	leftAlone, met := w.kept || w.rules.Strategy == registry.OnDelete || outdated && c.rolls(w.rules), false
	if err == nil && !leftAlone {
		met, err = c.isMet(ctx, w, m)
	}
	switch {
	case err != nil:
	case m.Deleting:
		return c.awaitDeletion(w, m)
	case met:
		err = c.restoreOrder(ctx, w, m)
	case leftAlone:
		if !c.isTied(m) || !c.isDeclarer(m) || c.namesOtherVersion(m) {
			_, err = c.adopt(ctx, w.resource, m, c.parent.Handler.ID)
		}
	case outdated:
		_, err = c.update(ctx, w, m)
	default: // drift, which is no reason to disturb the child if it can be undone
		if _, err = c.apply(ctx, w, m); apierrors.IsInvalid(err) && w.rules.Strategy == registry.Recreate {
			_, err = c.update(ctx, w, m)
		}
	}
	return err
}

// isOutdated reports whether a child was made from another declaration. An adopted
// one was made from none, so its values have to tell.
func (c *Call) isOutdated(w *wanted, m *member) bool {
	if c.isNeverApplied(m) {
		return w.differences(m).Count > 0
	}
	return !c.isCurrent(w, m)
}

func (c *Call) isNeverApplied(m *member) bool {
	return m.parent != c.parent.Object.UID || m.Annotation(c.families.marks.applied) == ""
}

// needsUpdate is isOutdated, but has the server confirm that where the child would be
// disturbed. An adopted child's values may only be spelled another way, like 500m for 0.5,
// and a digest may be from before a path was given to OnlyAtCreation.
func (c *Call) needsUpdate(ctx context.Context, w *wanted, m *member) (bool, error) {
	if w.kept || m.Deleting || w.rules.Strategy != registry.Recreate && !w.rules.Rolling {
		return c.isOutdated(w, m), nil
	}
	return c.confirmOutdated(ctx, w, m)
}

// UpToDate is handler.Request.UpToDate.
func (c *Call) UpToDate(ctx context.Context, child client.Object) (bool, error) {
	if c.follower == nil {
		return false, c.errNotSync("UpToDate")
	}
	w, err := c.wantObject(ctx, child)
	if err == nil {
		_, err = c.rulesFor(w.resource.Kind)
	}
	if err == nil {
		err = c.claimMatching(ctx, w.rules)
	}
	if err != nil {
		return false, err
	}
	c.looked.Store(true)
	m := c.families.children[w.rules].get(nil, w.key)
	if m == nil || m.Deleting || !c.isTied(m) {
		return false, nil
	}
	outdated, err := c.confirmOutdated(ctx, w, m)
	if err != nil {
		return false, awaitNews(err, w.rules, m)
	}
	return !outdated, nil
}

func (c *Call) confirmOutdated(ctx context.Context, w *wanted, m *member) (bool, error) {
	if outdated := c.isOutdated(w, m); !outdated || !c.isNeverApplied(m) && len(w.rules.OnlyAtCreation) == 0 {
		return outdated, nil
	}
	return c.wouldChange(ctx, w, m)
}

// wouldChange asks the server whether writing w would change more of a child than our marks.
func (c *Call) wouldChange(ctx context.Context, w *wanted, m *member) (bool, error) {
	content, err := c.content(ctx, w, m)
	if err != nil {
		return false, err
	}
	if len(w.derived(m.applied.In(m.Doc()), content)) > 0 { // a dry run would keep them
		return true, nil
	}
	reply := stub(w.resource, w.key)
	err = c.withPatch(ctx, w, content, m, func(patch client.Patch, opts ...client.PatchOption) error {
		return c.families.options.Client.Patch(ctx, reply, patch, append(opts, client.DryRunAll, client.FieldOwner(c.families.options.Operator))...)
	})
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsForbidden(err): // it cannot be changed in place
		return true, nil
	case err != nil:
		return false, c.families.hideSecrets(w, c.explain(err, "write", "create and patch", w.resource, w.key))
	}
	stored := m.Doc()
	inMetadata := manifest.Differences(w.unmarked()["metadata"], stored["metadata"]).Count > 0
	delete(stored, "metadata")
	delete(reply.Object, "metadata")
	return inMetadata || !jsondoc.Equal(stored, reply.Object), nil
}

// checkDeclarer refuses a child that another handler is still in charge of. A
// handler that is only finalizing hands it over instead.
func (c *Call) checkDeclarer(w *wanted, m *member) (handedOver bool, err error) {
	other := c.parent.Kind.Handler(c.declarer(m))
	if other == nil || other == c.parent.Handler || other.Cause != registry.Sync || other.Child(w.kind) == nil {
		return false, nil
	}
	if matches, err := other.Filter.Matches(c.parent.Object, other.Codec); !matches {
		return false, err
	}
	if h := c.parent.Handler; h.Hold != nil {
		if matches, err := h.Filter.Matches(c.parent.Object, h.Codec); !matches {
			return true, err
		}
	}
	return false, fmt.Errorf("%s is declared by the handler %q too: declare it in one", w.ref, other.ID)
}

// update applies the kind's strategy to an outdated child.
func (c *Call) update(ctx context.Context, w *wanted, m *member) (*member, error) {
	// Losing keys that should never have been there is not worth a child's life.
	if w.rules.Strategy != registry.Recreate || w.withCopied != "" && m.Annotation(c.families.marks.applied) == w.withCopied {
		return c.apply(ctx, w, m)
	}
	if err := c.checkBrake(w, m); err != nil {
		return nil, err
	}
	if err := c.checkCreatable(ctx, w); err != nil {
		return nil, err
	}
	c.noteCause(w, m)
	left, err := c.remove(ctx, w.resource, m, metav1.DeletePropagationBackground)
	switch {
	case err != nil:
		return nil, err
	case left != nil && left.UID == m.UID:
		return nil, c.awaitDeletion(w, left)
	}
	return c.apply(ctx, w, nil)
}

func (c *Call) awaitDeletion(w *wanted, m *member) error {
	if !c.isTied(m) { // no event will tell of its end
		return errStillDeleting(w)
	}
	return waitFor("%s is being deleted, and will then be made again", w.ref)
}
