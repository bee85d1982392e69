package children

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	intact := len(w.lost(standing, m)) == 0
	if len(w.zeros) == 0 {
		return intact, nil
	}
	// A child that reads as its zeros say needs no schema.
	stored := m.applied.In(m.Doc())
	if intact && stored.Contradictions(w.standing(w.zeros.AddTo(w.manifest.Object))) == stored.Contradictions(standing) {
		return true, nil
	}
	doc, err := c.families.withZeros(ctx, w, schemaAge)
	return err == nil && len(w.lost(w.standing(doc), m)) == 0, err
}

// lost names the fields of a manifest that others have changed since it was applied.
func (w *wanted) lost(applied jsondoc.Doc, m *member) []fieldpath.Path {
	if kube.IsBuiltIn(w.kind.Group) {
		return m.applied.Lost(applied, nil)
	}
	return m.applied.Lost(applied, m.Doc())
}

// misordered names the lists of a child whose declared items are in another order.
func (w *wanted) misordered(m *member) []fieldpath.Path {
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
