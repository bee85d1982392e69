package write

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Layout is nil until FindLayout has succeeded.
func (w *Writer) Layout() *draft.Layout { return w.layout.Load() }

// ForgetLayout forgets what is known of the kind's schema, which may have changed.
func (w *Writer) ForgetLayout() { w.layout.Store(nil) }

// FindLayout asks the server, by a dry run on one object, since the operator may
// have no permission to read the CRD.
func (w *Writer) FindLayout(ctx context.Context, resource *kube.Resource, o *object.Object) plan.Reply {
	w.probing.Lock()
	defer w.probing.Unlock()
	if known := w.layout.Load(); known != nil {
		return plan.Reply{Layout: known}
	}
	custom := !kube.IsBuiltIn(w.Kind.GVK.Group)
	if custom {
		var err error
		if resource, err = w.Cluster.Discover(ctx, w.Kind.GVK); err != nil {
			return plan.Reply{Result: plan.Unanswered, Err: err}
		}
	}
	reply := plan.Reply{Layout: &draft.Layout{Subresource: resource.HasStatus}}
	if custom && resource.HasStatus && !w.Kind.Guest && w.Kind.Has(registry.Stored) {
		reply = w.probe(ctx, resource, o)
	}
	if reply.Result == plan.Accepted {
		w.layout.Store(reply.Layout)
	}
	return reply
}

var sampleReady = metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionFalse, Reason: names.ReasonProgressing, Message: "probe"}

func (w *Writer) probe(ctx context.Context, resource *kube.Resource, o *object.Object) plan.Reply {
	refused := plan.Reply{Result: plan.Invalid, Layout: &draft.Layout{Subresource: true}}
	for _, fields := range w.probes(o) {
		reply := w.dryRun(ctx, resource, o, kube.Patch{Key: o.Key(), Subresource: "status", Body: jsondoc.Text(jsondoc.Doc{"status": fields})})
		switch {
		case reply.Result == plan.Denied:
			refused.Result = plan.Denied
		case isRefusal(reply):
		case reply.Result == plan.Unanswered:
			reply.Err = fmt.Errorf("find out what the status of %s can hold: %w", w.Kind.GVK.Kind, reply.Err)
			return reply
		case reply.Result != plan.Accepted:
			return reply
		default:
			layout := w.layoutOf(reply.Object)
			if refused.Result == plan.Denied && !layout.Ready { // this probe may have passed only because the denial has
				return plan.Reply{Result: plan.Denied, Layout: layout}
			}
			return plan.Reply{Layout: layout}
		}
	}
	return refused
}

// probes are patches to the status, from the one that asks for most to the one that asks for least.
func (w *Writer) probes(o *object.Object) (probes []jsondoc.Doc) {
	ledgerAlone := status.Fields{names.StatusField: jsondoc.Doc{string(w.Kind.Operator): "probe"}}
	withGeneration := status.Fields(jsondoc.Merge(ledgerAlone, jsondoc.Doc{"observedGeneration": int64(1)}))
	everything := status.Fields(jsondoc.Merge(withGeneration, nil))
	_ = everything.SetCondition(sampleReady, 1, time.Now()) // it is a valid condition
	for _, fields := range []status.Fields{everything, withGeneration, ledgerAlone} {
		// Clearing the object's own fields makes any object give the same answer, but
		// a validation rule may forbid it.
		if probes = append(probes, draft.Overlay(status.Diff(o.Status(), nil), fields)); len(o.Status()) > 0 {
			probes = append(probes, fields)
		}
	}
	return probes
}

func (w *Writer) layoutOf(probed *object.Object) *draft.Layout {
	kept := status.Fields(probed.Status())
	ready, _ := kept.Condition(names.ReadyType)
	return &draft.Layout{
		Subresource: true, Ledger: probed.Ledgers(w.Kind.Operator).Status != "", ObservedGeneration: kept["observedGeneration"] != nil,
		Ready:               ready.Reason == sampleReady.Reason && ready.Message == sampleReady.Message && !ready.LastTransitionTime.IsZero(),
		ConditionGeneration: ready.ObservedGeneration != 0,
	}
}
