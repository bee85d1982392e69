package writer

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/status"
)

// layout is what a kind's status can hold of ours.
type layout struct {
	resource *kube.Resource
	// ledger is set if the ledger goes in status. The others count only then.
	ledger              bool
	observedGeneration  bool
	ready               bool
	conditionGeneration bool
	// refused is set if the server took no probe, which may be down to that one object.
	refused bool
}

func fullLayout(resource *kube.Resource) *layout {
	return &layout{resource: resource, ledger: true, observedGeneration: true, ready: true, conditionGeneration: true}
}

// forObject keeps a refused probe from moving a ledger that is in status already.
func (l *layout) forObject(ledgerInStatus bool) *layout {
	if l != nil && l.refused && ledgerInStatus {
		return fullLayout(l.resource)
	}
	return l
}

// Reset forgets what is known of the kind's schema, which may have changed.
func (w *Writer) Reset() { w.layout.Store(nil) }

// guessLayout returns the layout if it is known, and otherwise the one that an
// object's ledger suggests. That spares a restart with nothing to do any request.
func (w *Writer) guessLayout(ledgerInStatus bool) (l *layout, known bool) {
	if l := w.layout.Load(); l != nil {
		return l.forObject(ledgerInStatus), true
	}
	if ledgerInStatus && !w.Kind.Guest {
		return fullLayout(nil), false
	}
	return nil, false
}

// findLayout asks the server, by a dry run on one object, since the operator may
// have no permission to read the CRD.
func (w *Writer) findLayout(ctx context.Context, o *object.Object) (*layout, error) {
	if l := w.layout.Load(); l != nil {
		return l, nil
	}
	w.probing.Lock()
	defer w.probing.Unlock()
	if l := w.layout.Load(); l != nil {
		return l, nil
	}
	l := &layout{resource: w.Resource()}
	if l.resource == nil {
		return nil, &kube.NotServedError{Kind: w.Kind.GVK}
	}
	if !kube.IsBuiltIn(w.Kind.GVK.Group) {
		var err error
		if l.resource, err = w.Cluster.Discover(ctx, w.Kind.GVK); err != nil {
			return nil, err
		}
		if l.resource.HasStatus && !w.Kind.Guest && w.Kind.Has(plan.Stored) {
			if err := w.probe(ctx, o, l); err != nil {
				return nil, err
			}
		}
	}
	w.layout.Store(l)
	return l, nil
}

func (w *Writer) probe(ctx context.Context, o *object.Object, l *layout) error {
	operator := w.Parser.Operator
	ledgerAlone := status.Fields{names.StatusField: jsondoc.Doc{string(operator): "probe"}}
	withGeneration := status.Fields(jsondoc.Merge(ledgerAlone, jsondoc.Doc{"observedGeneration": int64(1)}))
	everything := status.Fields(jsondoc.Merge(withGeneration, nil))
	sample := metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionFalse, Reason: names.ReasonProgressing, Message: "probe"}
	if err := everything.SetCondition(sample, 1, w.Now()); err != nil {
		return err
	}
	var probes []jsondoc.Doc
	for _, fields := range []status.Fields{everything, withGeneration, ledgerAlone} {
		// Clearing the object's own fields makes any object give the same answer, but
		// a validation rule may forbid it.
		if probes = append(probes, overlay(status.Diff(o.Status(), nil), fields)); len(o.Status()) > 0 {
			probes = append(probes, fields)
		}
	}
	for _, fields := range probes {
		patch := jsondoc.Doc{"status": fields}
		reply, err := l.resource.Patch(ctx, kube.Patch{Key: o.Key(), Subresource: "status", Body: jsondoc.Text(patch), DryRun: true}, w.Parser)
		switch {
		case kube.IsRefusal(err):
			continue
		case err != nil:
			return fmt.Errorf("find out what the status of %s can hold: %w", w.Kind.GVK.Kind, err)
		}
		kept := status.Fields(reply.Status())
		ready, _ := kept.Condition(names.ReadyType)
		l.ledger, l.observedGeneration = reply.Ledgers(operator).Status != "", kept["observedGeneration"] != nil
		l.ready = ready.Reason == sample.Reason && ready.Message == sample.Message && !ready.LastTransitionTime.IsZero()
		l.conditionGeneration = ready.ObservedGeneration != 0
		return nil
	}
	l.refused = true
	return nil
}

// overlay joins two merge patches. Unlike jsondoc.Merge it keeps their nulls.
func overlay(patch, more jsondoc.Doc) jsondoc.Doc {
	if patch == nil {
		patch = jsondoc.Doc{}
	}
	for key, value := range more {
		if nested, isObject := value.(jsondoc.Doc); isObject {
			value = overlay(jsondoc.Child(patch, key), nested)
		}
		patch[key] = value
	}
	return patch
}
