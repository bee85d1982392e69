package sdk

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/status"
)

// Finalizers are those that the SDK's operator would have put on an object.
type Finalizers []string

func (f Finalizers) holds(o *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.GetFinalizers(), f.has)
}

func (f Finalizers) has(name string) bool { return slices.Contains(f, name) }

// Remove takes them off the object. In a sync handler, the operator's own is stored by then.
func (f Finalizers) Remove(r *Request) {
	if f.holds(r.Object) {
		r.Edit(func(o *unstructured.Unstructured) { o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), f.has)) })
	}
}

// Handlers are the work for a watch's objects.
type Handlers struct {
	// SyncID and DeleteID are stored in ledgers.
	SyncID, DeleteID string
	Sync             handler.Func[unstructured.Unstructured]
	// Delete may be nil. It also runs for an object whose deletion began under the SDK's
	// operator, and which so has one of Finalizers and cannot get this operator's.
	Delete     func(context.Context, *Request) error
	Finalizers Finalizers
	Options    []handler.Option
	// SyncTraits are for Sync alone.
	SyncTraits []adapt.Trait
}

// Register adds a watch's handlers, whose calls may take any time. All versions of a kind
// are the same objects, so the kind is opened in that of its first watch.
func (w *Watch) Register(op handler.Registry, h Handlers) {
	kind, selects := w.versions[0].GVK(), handler.Selector
	if len(w.versions) > 1 {
		selects = handler.Labels
	}
	if !w.selector.Empty() {
		h.Options = append(h.Options, selects(w.selector.String()))
	}
	if w != w.versions[0] {
		h.SyncID, h.DeleteID = h.SyncID+"-"+w.Version, h.DeleteID+"-"+w.Version
	}
	inheritedID := h.DeleteID + "-inherited"
	adapt.From(op, w.Section.Place("kind"), func() {
		objects := handler.For[unstructured.Unstructured](op, kind.GroupVersion().String(), kind.Kind, h.Options...)
		objects.OnSync(h.SyncID, h.Sync)
		if h.Delete != nil {
			objects.OnDelete(h.DeleteID, h.finalize)
			objects.OnDelete(inheritedID, h.finalize, handler.NoFinalizer(), handler.When(h.Finalizers.holds), handler.After(h.DeleteID))
		}
	})
	adapt.Give(op, kind, h.SyncID, h.SyncTraits...)
	for _, id := range []string{h.SyncID, h.DeleteID, inheritedID} {
		adapt.Give(op, kind, id, adapt.NoTimeout, adapt.RunsProgram)
	}
}

// cleanedUp holds the ids of the delete handlers that are done with an object.
type cleanedUp []string

func (h Handlers) finalize(ctx context.Context, r *Request) (any, error) {
	// If the SDK's finalizer has the name of the operator's, both handlers are called.
	if done := handler.Memo[cleanedUp](r); !slices.Contains(*done, h.DeleteID) {
		if err := h.Delete(ctx, r); err != nil {
			return nil, err
		}
		*done = append(*done, h.DeleteID)
	}
	h.Finalizers.Remove(r)
	return nil, nil
}

// EditStatus changes the object's status.
func EditStatus(r *Request, change func(status.Fields)) {
	r.Edit(func(o *unstructured.Unstructured) {
		fields, _ := o.Object["status"].(map[string]any)
		if fields == nil {
			fields = map[string]any{}
		}
		if change(fields); len(fields) > 0 {
			o.Object["status"] = fields
		}
	})
}
