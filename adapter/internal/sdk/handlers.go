package sdk

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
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

type cleanUpState struct{ done bool }

// OnDelete registers a clean-up. It also runs for an object whose deletion began
// under the SDK's operator, and which so cannot get this operator's finalizer.
func (f Finalizers) OnDelete(kind *handler.Kind[unstructured.Unstructured], id string, cleanUp func(context.Context, *Request) error) {
	finalize := func(ctx context.Context, r *Request) (any, error) {
		// If the SDK's finalizer has the name of the operator's, both handlers are called.
		if state := handler.Memo[cleanUpState](r); !state.done {
			if err := cleanUp(ctx, r); err != nil {
				return nil, err
			}
			state.done = true
		}
		f.Remove(r)
		return nil, nil
	}
	kind.OnDelete(id, finalize)
	kind.OnDelete(id+"-inherited", finalize, handler.NoFinalizer(), handler.When(f.holds), handler.After(id))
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
