package children

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
)

// schemaAge is how old a schema may be for a look that may well lead to no write.
const schemaAge = 10 * time.Second

// isCurrent reports whether w is what was last applied to a child.
func (c *Call) isCurrent(w *wanted, m *member) bool {
	applied := m.Annotation(c.families.marks.applied)
	return applied == w.digest || slices.Contains(w.equivalents, applied)
}

// isMet reports whether applying w would change nothing, unless the order of a list.
func (c *Call) isMet(ctx context.Context, w *wanted, m *member) (bool, error) {
	if !c.isCurrent(w, m) || !c.isTied(m) || c.namesOtherVersion(m) || c.declarer(m) != w.manifest.GetAnnotations()[c.families.marks.declaredBy] {
		return false, nil
	}
	if c.isPlain(m) {
		return c.isPlainMet(ctx, w, m)
	}
	standing := w.standing(w.manifest.Object)
	intact := w.lost(standing, m).Count == 0
	if len(w.zeros) > 0 {
		// A child that reads as its zeros say needs no schema.
		stored := m.applied.In(m.Doc())
		if !intact || stored.Contradictions(w.standing(w.zeros.AddTo(w.manifest.Object))) != stored.Contradictions(standing) {
			doc, err := c.families.withZeros(ctx, w, schemaAge)
			if err != nil {
				return false, err
			}
			intact = w.lost(w.standing(doc), m).Count == 0
		}
	}
	if !intact {
		return false, nil
	}
	return c.keepsListsEmpty(ctx, w, m)
}

// keepsListsEmpty reports whether nobody has replaced a list that is declared empty,
// such as the rules of a policy that allows nothing. If one has items it reads the
// server, since the cache has only our own managed fields.
func (c *Call) keepsListsEmpty(ctx context.Context, w *wanted, m *member) (bool, error) {
	if len(w.filled(m)) == 0 {
		return true, nil
	}
	text, err := w.resource.Get(ctx, w.key)
	if apierrors.IsNotFound(err) {
		return false, w.conflict(err)
	} else if err != nil {
		return false, fmt.Errorf("read %s: %w", w.ref, err)
	}
	_, byHand := managed.Parse(string(c.families.options.Operator), text).Filled(w.standing(w.manifest.Object))
	return !byHand, nil
}

// filled names the lists of a child that are declared empty and have others' items.
func (w *wanted) filled(m *member) (lists []*managed.Field) {
	if standing := w.standing(w.manifest.Object); manifest.HasEmptyList(standing) {
		lists, _ = m.applied.In(m.Doc()).Filled(standing)
	}
	return lists
}

// lost names the fields of a manifest that others have changed since it was applied.
func (w *wanted) lost(applied jsondoc.Doc, m *member) fieldpath.Tally {
	if kube.IsBuiltIn(w.kind.Group) {
		return m.applied.Lost(applied, nil)
	}
	return m.applied.Lost(applied, m.Doc())
}

// misordered names the lists of a child whose declared items are in another order.
func (w *wanted) misordered(m *member) []*managed.Field {
	standing := w.standing(w.manifest.Object)
	if !manifest.HasOrder(standing) {
		return nil
	}
	return m.applied.In(m.Doc()).Misordered(standing)
}

// restoreOrder applies w to a child that is met, if its lists have been reordered.
// Admission may do that at every write, so an order that an apply does not change, or
// may not, is left as it is.
func (c *Call) restoreOrder(ctx context.Context, w *wanted, m *member) error {
	if len(w.misordered(m)) == 0 || c.isOrderImposed(w) {
		return nil
	}
	stored, err := c.apply(ctx, w, m)
	if err != nil && !apierrors.IsInvalid(err) {
		return err
	}
	if f := c.follower; f != nil && (err != nil || len(w.misordered(stored)) > 0) {
		c.families.mu.Lock()
		defer c.families.mu.Unlock()
		if f.imposed == nil {
			f.imposed = map[ref]string{}
		}
		f.imposed[w.ref] = w.digest
	}
	return nil
}

func (c *Call) isOrderImposed(w *wanted) bool {
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	return c.follower != nil && c.follower.imposed[w.ref] == w.digest
}
