package children

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// cascade is how one parent's deletion is to treat its children. The only sign of
// that is a finalizer, which the garbage collector removes within moments.
type cascade struct {
	parent types.UID
	policy metav1.DeletionPropagation
	// noted is set once the distant children have it in a mark.
	noted bool
}

func cascadeOf(parent *object.Object) cascade {
	switch {
	case !parent.Deleting:
	case slices.Contains(parent.Finalizers(), metav1.FinalizerOrphanDependents):
		return cascade{parent: parent.UID, policy: metav1.DeletePropagationOrphan}
	case slices.Contains(parent.Finalizers(), metav1.FinalizerDeleteDependents):
		return cascade{parent: parent.UID, policy: metav1.DeletePropagationForeground}
	}
	return cascade{}
}

// Notice must see every watch event of a parent.
func (f *Families) Notice(kind *registry.Kind, parent *object.Object) {
	seen := cascadeOf(parent)
	if seen.policy == "" || !slices.Contains(parent.Finalizers(), f.options.Operator.Finalizer()) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	name := ref{kind.GVK.GroupKind(), parent.Key()}
	if known := f.cascades[name]; known.parent != seen.parent || known.policy != seen.policy {
		f.cascades[name] = seen
	}
}

// ForgetCascade drops what Notice has kept of a parent that another replica has seen off.
func (f *Families) ForgetCascade(kind *registry.Kind, parent *object.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if name := (ref{kind.GVK.GroupKind(), parent.Key()}); f.cascades[name].parent == parent.UID {
		delete(f.cascades, name)
	}
}

// seenCascade is zero if this process has seen no sign of one.
func (c *Call) seenCascade() cascade {
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	if seen := c.families.cascades[c.parentRef()]; seen.parent == c.parent.Object.UID {
		return seen
	}
	return cascadeOf(c.parent.Object)
}

// NoteCascade marks the distant children with the cascade that was seen, so that a
// restart before the clean-up does not lose it. If that fails, the next call tries again.
func (c *Call) NoteCascade(ctx context.Context) {
	seen := c.seenCascade()
	if seen.policy == "" || seen.noted {
		return
	}
	distant, _, err := c.findDistant(ctx)
	var outcome tally
	outcome.add(err)
	for _, child := range distant {
		outcome.add(c.onChild(ctx, child.resource, child.member, func(m *member) (err error) {
			if c.notedCascade(m) != seen.policy {
				mark := jsondoc.Doc{c.families.marks.cascade: string(seen.parent) + " " + string(seen.policy)}
				_, err = c.patchMetadata(ctx, child.resource, m, jsondoc.Doc{"annotations": mark})
			}
			return err
		}))
	}
	if err := outcome.err(); err != nil {
		c.families.options.Log.Error(err, "Cannot note on the children how their parent is being deleted", "parent", c.parentRef().String())
		return
	}
	c.families.mu.Lock()
	defer c.families.mu.Unlock()
	if c.families.cascades[c.parentRef()] == seen {
		seen.noted = true
		c.families.cascades[c.parentRef()] = seen
	}
}

func (c *Call) notedCascade(m *member) metav1.DeletionPropagation {
	parent, policy, _ := strings.Cut(m.Annotation(c.families.marks.cascade), " ")
	if parent != string(c.parent.Object.UID) {
		return ""
	}
	return metav1.DeletionPropagation(policy)
}
