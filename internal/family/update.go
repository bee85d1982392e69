package family

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/registry"
)

// converge does for one declared child all but a step of a rollout. It trusts the
// cache until the server says otherwise.
func (c *Call) converge(ctx context.Context, w *wanted) error {
	cached := c.families.children[w.rules].get(nil, w.key)
	if cached == nil || c.isTied(cached) && c.isDeclarer(cached) {
		if err := c.convergeFrom(ctx, w, cached); !apierrors.IsConflict(err) {
			return err
		}
	}
	return c.onLive(ctx, w, func(live *member) error { return c.convergeFrom(ctx, w, live) })
}

func (c *Call) convergeFrom(ctx context.Context, w *wanted, m *member) (err error) {
	if m == nil {
		_, err = c.apply(ctx, w, nil)
		return err
	}
	if err := c.checkDeclarer(w, m); err != nil {
		return err
	}
	switch outdated := c.isOutdated(w, m); {
	case m.Deleting:
		return c.awaitDeletion(w, m)
	case c.isMet(w, m):
	case w.rules.Strategy == registry.OnDelete, outdated && w.rules.Rolling:
		if !c.isTied(m) || !c.isDeclarer(m) {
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
	if m.parent != c.parent.Object.UID || m.Annotation(c.families.marks.applied) == "" {
		return len(w.differences(m)) > 0
	}
	return !c.isCurrent(w, m)
}

// checkDeclarer refuses a child that another handler is still in charge of.
func (c *Call) checkDeclarer(w *wanted, m *member) error {
	other := c.parent.Kind.Handler(c.declarer(m))
	if other == nil || other == c.parent.Handler || other.Cause != registry.Sync || other.Child(w.kind) == nil {
		return nil
	}
	matches, err := other.Filter.Matches(c.parent.Object, other.Codec)
	if matches {
		return fmt.Errorf("%s is declared by the handler %q too: declare it in one", w.ref, other.ID)
	}
	return err
}

// update applies the kind's strategy to an outdated child.
func (c *Call) update(ctx context.Context, w *wanted, m *member) (*member, error) {
	if w.rules.Strategy != registry.Recreate {
		return c.apply(ctx, w, m)
	}
	if err := c.checkBrake(w, m); err != nil {
		return nil, err
	}
	if err := c.checkCreatable(ctx, w); err != nil {
		return nil, err
	}
	c.noteCause(w, m)
	left, err := c.remove(ctx, w.resource, m)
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
