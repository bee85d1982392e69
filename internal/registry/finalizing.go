package registry

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// holdSuffix makes a hold's id from its sync handler's. It is stored in ledgers.
const holdSuffix = "/finalize"

// addFinalizing completes what the options Finalizes and ReplacesFinalizer began.
func (k *Kind) addFinalizing(h *Handler) {
	if h.Hold != nil {
		*h.Hold = Handler{ID: h.ID + holdSuffix, Cause: Delete, Source: h.Source, Codec: h.Codec, Filter: h.Filter, HoldFor: h}
		for _, id := range h.Formerly {
			h.Hold.Formerly = append(h.Hold.Formerly, id+holdSuffix)
		}
		k.Handlers = append(k.Handlers, h.Hold)
	}
	if len(h.Filter.Replaced) > 0 && h.Func != nil {
		h.Func = h.replacingFinalizers(h.Func)
	}
}

// replacingFinalizers removes an earlier operator's finalizers once ours stands in
// for them. None can be added during a deletion, so there they stay to the end.
func (h *Handler) replacingFinalizers(fn func(context.Context, *Call) (any, error)) func(context.Context, *Call) (any, error) {
	remove := func(decoded any) {
		o := decoded.(metav1.Object)
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(name string) bool { return slices.Contains(h.Filter.Replaced, name) }))
	}
	return func(ctx context.Context, call *Call) (any, error) {
		switch o := call.Object.(metav1.Object); {
		case !h.Filter.replacesAny(o.GetFinalizers()):
			return fn(ctx, call)
		case h.Hold != nil && o.GetDeletionTimestamp() != nil:
			call.OnSuccess = func() {
				if call.Finalized {
					call.Session.Edit(call.Object, remove)
				}
			}
			return fn(ctx, call)
		}
		// The ledger must say that the hold is owed before the only other sign of it goes.
		if err := call.Session.Save(ctx); err != nil {
			return nil, err
		}
		call.Session.Edit(call.Object, remove)
		return fn(ctx, call)
	}
}

func (f *Filter) replacesAny(finalizers []string) bool {
	return slices.ContainsFunc(finalizers, func(name string) bool { return slices.Contains(f.Replaced, name) })
}

func finalizersOf(subject Subject) (finalizers []string) {
	if text := subject.Field(fieldpath.Path{"metadata", "finalizers"}); text != "" {
		_ = json.Unmarshal([]byte(text), &finalizers) // the server has validated them
	}
	return finalizers
}

// ReplacerOf finds the handler that replaces an earlier operator's finalizer, or returns nil.
func (k *Kind) ReplacerOf(finalizer string) *Handler {
	for _, h := range k.Handlers {
		if slices.Contains(h.Filter.Replaced, finalizer) {
			return h
		}
	}
	return nil
}

// DelaysDeletion reports whether a deleted object stays while the handler is
// unfinished. held says that the object has the operator's own finalizer.
func (h *Handler) DelaysDeletion(held bool, subject Subject) bool {
	return held && h.HoldsFinalizer() || h.Hold != nil && (held || h.Filter.replacesAny(finalizersOf(subject)))
}
