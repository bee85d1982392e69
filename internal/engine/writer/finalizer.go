package writer

import (
	"context"
	"fmt"
	"slices"

	"github.com/gopf-dev/gopf/finalizer"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
)

// HasFinalizer reports whether the stored object carries our finalizer.
func (d *Draft) HasFinalizer() bool {
	finalizers := d.base.Finalizers()
	return slices.Contains(finalizers, d.writer.Parser.Operator.Finalizer()) || d.StandIn != "" && slices.Contains(finalizers, d.StandIn)
}

// LacksHeldLabel reports whether the object could leave the selector unseen while
// it has our finalizer.
func (d *Draft) LacksHeldLabel() bool {
	return d.writer.Kind.Selector != nil && d.HasFinalizer() && d.base.Label(d.writer.Parser.Operator.Held()) == ""
}

// HasOtherFinalizers reports whether the object will outlast our finalizer.
func (d *Draft) HasOtherFinalizers() bool { return len(d.otherFinalizers()) > 0 }

func (d *Draft) otherFinalizers() []string {
	return finalizer.Without(finalizer.Without(d.base.Finalizers(), d.writer.Parser.Operator.Finalizer()), d.StandIn)
}

// SetFinalizer adds or removes our finalizer, in place of any stand-in. more is a
// patch to go in the same write, or nil.
func (d *Draft) SetFinalizer(ctx context.Context, wanted bool, more jsondoc.Doc) error {
	l, err := d.layout(ctx)
	if err != nil {
		return err
	}
	operator := d.writer.Parser.Operator
	metadata := jsondoc.Doc{"finalizers": d.otherFinalizers()}
	switch {
	case wanted && d.base.Deleting: // none can be added now, so the one there stays
		delete(metadata, "finalizers")
	case wanted:
		metadata["finalizers"] = finalizer.With(finalizer.Without(d.base.Finalizers(), d.StandIn), operator.Finalizer())
	}
	switch {
	case wanted && d.writer.Kind.Selector != nil:
		metadata["labels"] = jsondoc.Doc{operator.Held(): "true"}
	case d.base.Label(operator.Held()) != "":
		metadata["labels"] = jsondoc.Doc{operator.Held(): nil}
	}
	patch := overlay(jsondoc.Doc{"metadata": metadata}, more)

	var write *ledgerWrite
	if wanted && !l.ledger && !d.HasChanges() && d.texts.Status == "" {
		if write, err = d.prepareLedger(l); err != nil {
			return err
		}
	}
	if write != nil {
		overlay(patch, d.inAnnotation(write.text))
	}
	err = d.send(ctx, l, "", patch, unsureWrite{})
	switch {
	case kube.IsTooLarge(err):
		return d.diagnose(ctx, l, err, write)
	case err != nil:
		return err
	case write != nil:
		err = d.confirmLedger(write, l)
	default:
		d.readLedger()
	}
	if err == nil && (d.HasFinalizer() != wanted || d.LacksHeldLabel()) {
		return fmt.Errorf("the API server did not keep a change to the finalizer %s or the label %s: exempt them from the admission policy that changes them",
			operator.Finalizer(), operator.Held())
	}
	return err
}

// PatchStatus writes a patch to the status at once.
func (d *Draft) PatchStatus(ctx context.Context, patch jsondoc.Doc) error {
	l, err := d.layout(ctx)
	if err == nil {
		err = d.send(ctx, l, statusEndpoint(l), jsondoc.Doc{"status": patch}, unsureWrite{})
	}
	if err == nil {
		d.readLedger()
		d.replay()
	}
	return err
}
