package family

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// isTied reports whether an object is the parent's child, with nothing missing from the tie.
func (c *Call) isTied(m *member) bool {
	return m.parent == c.parent.Object.UID && m.controller != "" && m.Label(c.families.marks.parent) == string(m.parent)
}

// checkClaim says why the parent may not have an existing object as its child.
func (c *Call) checkClaim(ctx context.Context, w *wanted, m *member) error {
	ours := m.parent == c.parent.Object.UID
	switch {
	case ours && m.controller != "":
		return nil
	case m.controller != "":
		return fmt.Errorf("%s already exists and belongs to %s (UID %s): give the child another name, or delete that object", w.ref, m.controller, m.parent)
	case !ours && !w.rules.AdoptByName:
		selector, err := c.adoptionSelector(w.rules)
		if err != nil {
			return err
		}
		if selector == nil || w.distant || !selector.Matches(labels.Set(m.Labels())) {
			return fmt.Errorf("%s already exists and does not belong to this %s: give the child another name, delete that object, or take it over with %s",
				w.ref, c.parent.Kind.GVK.Kind, ownsCall(w.resource.Kind, ", handler.Adopt()"))
		}
	}
	return c.checkParentStays(ctx)
}

// checkParentStays asks the server, since the garbage collector would delete an
// object that was adopted by a parent which only our cache still has.
func (c *Call) checkParentStays(ctx context.Context) error {
	resource, err := c.families.resource(ctx, c.parent.Kind.GVK)
	if err != nil {
		return err
	}
	live, err := c.families.get(ctx, resource, c.parent.Object.Key())
	if err == nil && (live == nil || live.UID != c.parent.Object.UID || live.Deleting) {
		err = fmt.Errorf("%s is being deleted, so it adopts nothing", c.parentRef())
	}
	return err
}

// adoptionSelector is nil if the kind is not adopted by selector.
func (c *Call) adoptionSelector(rules *registry.Child) (selector labels.Selector, err error) {
	if rules.AdoptMatching == nil {
		return nil, nil
	}
	// The handler may have changed its own copy.
	parent, err := c.parent.Handler.Codec.Decode(c.parent.Object.JSON())
	if err != nil {
		return nil, err
	}
	defer registry.Recover("the AdoptMatching function", &err)
	return rules.AdoptMatching(parent)
}

// adopt ties an object to the parent and changes nothing else.
func (c *Call) adopt(ctx context.Context, resource *kube.Resource, m *member, distant bool) (*member, error) {
	marks := c.families.marks
	annotations := jsondoc.Doc{}
	if m.parent != c.parent.Object.UID {
		annotations[marks.declaredBy], annotations[marks.applied] = nil, nil
	}
	metadata := jsondoc.Doc{"labels": jsondoc.Doc{marks.parent: string(c.parent.Object.UID)}, "annotations": annotations}
	if distant {
		annotations[marks.distant] = c.parentRef().String()
	} else {
		metadata["ownerReferences"] = append(c.otherOwners(m), c.ownerReference())
	}
	if distant {
		if err := c.parent.HoldFinalizer(); err != nil {
			return nil, err
		}
	}
	return c.patchMetadata(ctx, resource, m, metadata)
}

// release undoes every tie between a child and the parent.
func (c *Call) release(ctx context.Context, resource *kube.Resource, m *member) error {
	marks := c.families.marks
	_, err := c.patchMetadata(ctx, resource, m, jsondoc.Doc{
		"labels":          jsondoc.Doc{marks.parent: nil},
		"annotations":     jsondoc.Doc{marks.distant: nil, marks.declaredBy: nil, marks.applied: nil},
		"ownerReferences": c.otherOwners(m),
	})
	return err
}

func (c *Call) otherOwners(m *member) []metav1.OwnerReference {
	return slices.DeleteFunc(m.owners(), func(o metav1.OwnerReference) bool { return o.UID == c.parent.Object.UID })
}
