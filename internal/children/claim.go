package children

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// isTied reports whether an object is the parent's child, with nothing missing from the tie.
func (c *Call) isTied(m *member) bool {
	return m.parent == c.parent.Object.UID && m.controller != "" && m.Label(c.families.marks.parent) == string(m.parent)
}

// takenError says that a child's name is that of someone else's object.
type takenError struct{ error }

func errTaken(format string, args ...any) error { return takenError{fmt.Errorf(format, args...)} }

// checkClaim says why the parent may not have an existing object as its child.
func (c *Call) checkClaim(ctx context.Context, w *wanted, m *member) error {
	// The digest is salted with the parent's UID, so it vouches for a lost label.
	ours := m.parent == c.parent.Object.UID || m.parent == "" && c.isCurrent(w, m)
	switch {
	case m.rival != "":
		return errTaken("%s already exists and belongs to %s by way of the operator %s: give the child another name or, if that operator is gone, remove the label %s",
			w.ref, m.controller, m.rival, marksOf(m.rival).parent)
	case ours && m.controller != "":
		return nil
	case c.isPredecessors(m):
		if !w.rules.AdoptByName {
			return errTaken("%s already exists and belongs to an earlier %s (UID %s): delete it, or take it back with %s",
				w.ref, m.controller, m.parent, ownsCall(w.resource.Kind, ", handler.Adopt()"))
		}
	case m.controller != "":
		return errTaken("%s already exists and belongs to %s (UID %s): give the child another name, or delete that object", w.ref, m.controller, m.parent)
	case !ours && !w.rules.AdoptByName:
		selector, err := c.adoptionSelector(w.rules)
		if err != nil {
			return err
		}
		if selector == nil || w.distant || !selector.Matches(labels.Set(m.Labels())) {
			return errTaken("%s already exists and does not belong to this %s: give the child another name, delete that object, or take it over with %s",
				w.ref, c.parent.Kind.GVK.Kind, ownsCall(w.resource.Kind, ", handler.Adopt()"))
		}
	}
	return c.checkParentStays(ctx)
}

// isPredecessors reports whether a distant child was made for an object that had the
// parent's name before it, as after a restore. That one is gone, since names are unique.
func (c *Call) isPredecessors(m *member) bool {
	own := c.parent.Kind.GVK
	hasNamesake := slices.ContainsFunc(c.families.options.Kinds, func(k *registry.Kind) bool { // the mark names no group
		return k.GVK.Kind == own.Kind && k.GVK.Group != own.Group && len(k.Handlers) > 0
	})
	return m.controller == c.parentRef().String() && !hasNamesake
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
	if selector, err = rules.AdoptMatching(parent); err == nil && selector != nil && selector.Empty() {
		return nil, fmt.Errorf("the selector for adopting is empty, so it would take every %s: name at least one label", rules.GVK.Kind)
	}
	return selector, err
}

// adopt ties an object to the parent and, unless declaredBy is empty, to a sync
// handler. It changes nothing else.
func (c *Call) adopt(ctx context.Context, resource *kube.Resource, m *member, declaredBy string) (*member, error) {
	return c.adoptWith(ctx, resource, m, declaredBy, jsondoc.Doc{})
}

// adoptWith is adopt, with a patch to other metadata in the same write.
func (c *Call) adoptWith(ctx context.Context, resource *kube.Resource, m *member, declaredBy string, metadata jsondoc.Doc) (*member, error) {
	marks := c.families.marks
	annotations := jsondoc.Doc{marks.declaredBy: nil}
	if declaredBy != "" {
		annotations[marks.declaredBy] = declaredBy
	}
	if m.parent != c.parent.Object.UID {
		annotations[marks.applied] = nil
	}
	metadata["labels"], metadata["annotations"] = jsondoc.Doc{marks.parent: string(c.parent.Object.UID)}, annotations
	if c.isDistant(m.Namespace) {
		if err := c.prepareDistant(resource, m.Key()); err != nil {
			return nil, err
		}
		annotations[marks.distant], annotations[marks.self] = c.parentRef().String(), ref{resource.Kind.GroupKind(), m.Key()}.String()
	} else {
		metadata["ownerReferences"] = append(c.otherOwners(m), c.ownerReference())
	}
	return c.patchMetadata(ctx, resource, m, metadata)
}

// claimMatching adopts the objects that match the kind's selector and have no
// controller, and releases the handler's children that do not match, once per call.
// Two of the handler's goroutines may both try: each write names its version, so one waits.
func (c *Call) claimMatching(ctx context.Context, rules *registry.Child) error {
	c.mu.Lock()
	claimed := slices.Contains(c.claimed, rules)
	c.mu.Unlock()
	if claimed || c.families.children[rules].checkServed() != nil {
		return nil
	}
	if err := c.inherit(ctx, rules); err != nil || c.parent.Object.Deleting {
		return err
	}
	selector, err := c.adoptionSelector(rules)
	if selector == nil || err != nil {
		return err
	}
	resource, err := c.families.resource(ctx, rules.GVK)
	if err != nil {
		return err
	}
	s := c.families.children[rules]
	parentStays := sync.OnceValue(func() error { return c.checkParentStays(ctx) })
	for _, m := range s.list(c.follower, c.parent.Object.Namespace, selector) {
		if m.controller != "" || m.Deleting || (ref{rules.GVK.GroupKind(), m.Key()}) == c.parentRef() {
			continue
		}
		if err := parentStays(); err != nil {
			return err
		}
		if _, err := c.adopt(ctx, resource, m, c.parent.Handler.ID); err != nil {
			return awaitNews(err, rules, m)
		}
	}
	for _, m := range c.visible(rules) {
		if c.isDeclarer(m) && !m.Deleting && !selector.Matches(labels.Set(m.Labels())) {
			if err := c.release(ctx, resource, m); err != nil {
				return awaitNews(err, rules, m)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claimed = append(c.claimed, rules)
	return nil
}

// awaitNews turns a write's proof that the cache lags into a wait, which the
// missing event will end. Going on would show the handler the wrong children.
func awaitNews(err error, rules *registry.Child, m *member) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return &registry.WaitError{Delay: time.Second, Message: fmt.Sprintf("%s has just changed", ref{rules.GVK.GroupKind(), m.Key()})}
	}
	return err
}

// release undoes every tie between a child and the parent.
func (c *Call) release(ctx context.Context, resource *kube.Resource, m *member) error {
	marks := c.families.marks
	_, err := c.patchMetadata(ctx, resource, m, jsondoc.Doc{
		"labels":          jsondoc.Doc{marks.parent: nil},
		"annotations":     jsondoc.Doc{marks.distant: nil, marks.declaredBy: nil, marks.applied: nil, marks.self: nil, marks.cascade: nil, marks.plain: nil},
		"ownerReferences": c.otherOwners(m),
	})
	return err
}

func (c *Call) otherOwners(m *member) []metav1.OwnerReference {
	return slices.DeleteFunc(m.owners(), func(o metav1.OwnerReference) bool { return o.UID == c.parent.Object.UID })
}
