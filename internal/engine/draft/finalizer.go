package draft

import (
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/finalizer"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// HasFinalizer reports whether the stored object carries our finalizer.
func (d *Draft) HasFinalizer() bool {
	finalizers := d.base.Finalizers()
	return slices.Contains(finalizers, d.kind.Operator.Finalizer()) || d.StandIn != "" && slices.Contains(finalizers, d.StandIn)
}

// LacksHeldLabel reports whether the object could leave the selector unseen while
// it has our finalizer.
func (d *Draft) LacksHeldLabel() bool {
	return d.kind.Selector != nil && d.HasFinalizer() && d.base.Label(d.kind.Operator.Held()) == ""
}

// HasOtherFinalizers reports whether the object will outlast our finalizer.
func (d *Draft) HasOtherFinalizers() bool { return len(d.otherFinalizers()) > 0 }

func (d *Draft) otherFinalizers() []string {
	return finalizer.Without(finalizer.Without(d.base.Finalizers(), d.kind.Operator.Finalizer()), d.StandIn)
}

// FinalizerRequest adds or removes our finalizer, in place of any stand-in. more is a
// patch to go in the same write, or nil. l may be nil for a removal.
func (d *Draft) FinalizerRequest(l *Layout, wanted bool, more jsondoc.Doc) (*Request, error) {
	operator := d.kind.Operator
	metadata := jsondoc.Doc{"finalizers": d.otherFinalizers()}
	switch {
	case wanted && d.base.Deleting: // none can be added now, so the one there stays
		delete(metadata, "finalizers")
	case wanted:
		metadata["finalizers"] = finalizer.With(finalizer.Without(d.base.Finalizers(), d.StandIn), operator.Finalizer())
	}
	switch {
	case wanted && d.kind.Selector != nil:
		metadata["labels"] = jsondoc.Doc{operator.Held(): "true"}
	case d.base.Label(operator.Held()) != "":
		metadata["labels"] = jsondoc.Doc{operator.Held(): nil}
	}
	r := &Request{Base: d.base, Patch: Overlay(jsondoc.Doc{"metadata": metadata}, more)}
	r.verify = func() error {
		if d.HasFinalizer() == wanted && !d.LacksHeldLabel() {
			return nil
		}
		return fmt.Errorf("the API server did not keep a change to the finalizer %s or the label %s: exempt them from the admission policy that changes them",
			operator.Finalizer(), operator.Held())
	}
	switch {
	case !wanted:
	case l == nil:
		return nil, ErrLayoutNeeded
	case !l.Ledger && d.Changes() == 0 && d.texts.Status == "": // a ledger that is an annotation can go along
		encoded, err := d.encodeLedger(l)
		if err != nil {
			return nil, err
		}
		if encoded != nil {
			d.addLedger(r, encoded)
		}
	}
	return r, nil
}
