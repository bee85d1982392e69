package children

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

// maxRaces is how often in a row a write may lose to another before the call fails.
const maxRaces = 8

// Apply is handler.Request.Apply.
func (c *Call) Apply(ctx context.Context, child client.Object) error {
	w, err := c.wantObject(ctx, child)
	if err != nil {
		return err
	}
	return c.onLive(ctx, w, func(live *member) error {
		if live != nil && live.Deleting {
			return errStillDeleting(w)
		}
		// A declared child stays its handler's, which will put it right.
		unstructured.RemoveNestedField(w.manifest.Object, "metadata", "annotations", c.families.marks.declaredBy)
		if id := c.declarer(live); id != "" {
			w.mark("annotations", c.families.marks.declaredBy, id)
		}
		if live != nil {
			if met, err := c.isMet(ctx, w, live); err != nil {
				return err
			} else if met {
				return c.restoreOrder(ctx, w, live)
			}
		}
		_, err := c.apply(ctx, w, live)
		if isImmutable(err) && w.rules.Strategy == registry.Recreate {
			return fmt.Errorf("%w; Recreate is for children that a sync handler declares, and Apply only updates in place", err)
		}
		return err
	})
}

// Ensure is handler.Request.Ensure.
func (c *Call) Ensure(ctx context.Context, child client.Object) error {
	w, err := c.wantObject(ctx, child)
	if err != nil {
		return err
	}
	return c.onLive(ctx, w, func(live *member) (err error) {
		switch {
		case live == nil:
			live, err = c.apply(ctx, w, nil)
		case live.Deleting:
			err = errStillDeleting(w)
		case !c.isTied(live) || c.namesOtherVersion(live):
			live, err = c.adopt(ctx, w.resource, live, c.declarer(live))
		}
		if err != nil {
			return err
		}
		c.concealStored(w.resource.Kind, live)
		return readInto(child, live)
	})
}

func errStillDeleting(w *wanted) error {
	return fmt.Errorf("%s is being deleted: it can be made again once it is gone", w.ref)
}

func (c *Call) wantObject(ctx context.Context, child client.Object) (*wanted, error) {
	m, err := manifest.Read(child, c.families.options.Client.Scheme())
	if err != nil {
		return nil, err
	}
	c.conceal(m.GroupVersionKind(), m.Object)
	return c.want(ctx, m)
}

// onLive calls act with what the server has under a child's name, or nil, unless
// that is not the parent's to change. It starts over if act loses a race.
func (c *Call) onLive(ctx context.Context, w *wanted, act func(live *member) error) error {
	for races := 0; ; races++ {
		live, err := c.families.get(ctx, w.resource, w.key)
		if err == nil && live != nil {
			err = c.checkClaim(ctx, w, live)
		}
		if err == nil {
			err = act(live)
		}
		if !apierrors.IsConflict(err) || races == maxRaces {
			return err
		}
	}
}

// declarer is the id of the sync handler that declared a child of this parent, or "".
func (c *Call) declarer(m *member) string {
	if m == nil || m.parent != c.parent.Object.UID {
		return ""
	}
	return m.Annotation(c.families.marks.declaredBy)
}

func readInto(child client.Object, stored *member) error {
	target, codec := any(child), &registry.Codec{Type: reflect.TypeOf(child).Elem()}
	if plain, ok := child.(*registry.Plain); ok {
		plain.Object = stored.Doc()
		target, codec = plain.Value, plain.Codec
	}
	return codec.Overwrite(target, stored.Doc())
}

// onChild calls act with a child and, each time that it loses a race, with the
// newer version, for as long as that is the same child of the same parent and handler.
func (c *Call) onChild(ctx context.Context, resource *kube.Resource, m *member, act func(*member) error) error {
	for races := 0; ; races++ {
		err := act(m)
		if !apierrors.IsConflict(err) || races == maxRaces {
			return client.IgnoreNotFound(err)
		}
		live, err := c.families.get(ctx, resource, m.Key())
		if live == nil || live.UID != m.UID || live.parent != m.parent || c.declarer(live) != c.declarer(m) {
			return err
		}
		m = live
	}
}
