package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

func statusEndpoint(l *layout) string {
	if l.resource.HasStatus {
		return "status"
	}
	return ""
}

// Commit writes the status and the ledger, in one write where the kind allows it,
// and in none if nothing has changed. ready is kept if the ledger is in status.
func (d *Draft) Commit(ctx context.Context, ready metav1.Condition) error {
	if len(d.refused) > 0 {
		refused := d.refused[0]
		d.refused = d.refused[1:]
		return refused
	}
	if d.Ledger == nil && len(d.changes) == 0 {
		return nil
	}
	if guess, known := d.writer.guessLayout(d.found.InStatus); !known && guess != nil && d.isStored(guess, ready) {
		return nil
	}
	l, err := d.layout(ctx)
	if err != nil {
		return err
	}
	wanted, patch := d.statusPatch(l, ready)
	write, err := d.prepareLedger(l)
	if err != nil {
		return err
	}
	if err := d.writeStatus(ctx, l, wanted, patch, write); err != nil {
		return d.diagnose(ctx, l, err, write)
	}
	if d.Ledger == nil {
		return nil
	}
	// Only after the new copy is stored, if the ledger is moving.
	if err := d.eraseLedgers(ctx, l, !l.ledger, l.ledger); err != nil {
		return err
	}
	if d.memory.held != d.base {
		d.memory.held = nil
		d.readLedger()
	}
	return nil
}

// Pending reports whether Commit might write anything. It sends no request.
func (d *Draft) Pending(ready metav1.Condition) bool {
	if d.Ledger == nil {
		return d.HasChanges()
	}
	l, _ := d.writer.guessLayout(d.found.InStatus)
	return l == nil || !d.isStored(l, ready)
}

func (d *Draft) isStored(l *layout, ready metav1.Condition) bool {
	_, patch := d.statusPatch(l, ready)
	misplaced := d.found.InStatus != l.ledger || d.texts.Status != "" && d.texts.Annotation != ""
	return len(patch) == 0 && len(d.refused) == 0 && !misplaced && !d.exposed && !d.restoring && !d.LedgerUnsaved()
}

func (d *Draft) statusPatch(l *layout, ready metav1.Condition) (wanted status.Fields, patch jsondoc.Doc) {
	keepsStatus := l.ledger && d.Ledger != nil
	if d.fields == nil && !keepsStatus {
		return nil, nil
	}
	stored := d.storedStatus()
	if wanted = d.fields; wanted == nil {
		wanted = stored
	}
	if keepsStatus {
		wanted = d.withReady(l, wanted, ready)
	}
	patch = status.Diff(stored, wanted)
	d.dropBent(patch, stored, wanted)
	return wanted, patch
}

// writeStatus stores results no later than the success that they belong to.
func (d *Draft) writeStatus(ctx context.Context, l *layout, wanted status.Fields, statusPatch jsondoc.Doc, write *ledgerWrite) error {
	patch := jsondoc.Doc{}
	if len(statusPatch) > 0 {
		patch["status"] = statusPatch
	}
	intent := unsureWrite{patch: jsondoc.Copy(patch), changes: len(d.changes)}
	together := write != nil && (l.ledger || !l.resource.HasStatus)
	switch {
	case together && l.ledger:
		overlay(patch, d.inStatus(write.text))
	case together:
		overlay(patch, d.inAnnotation(write.text))
	}
	if len(patch) > 0 {
		if err := d.send(ctx, l, statusEndpoint(l), patch, intent); err != nil {
			return err
		}
		if d.endpointMoved(ctx, l, statusPatch, wanted) {
			d.replay()
			return ErrStale
		}
		d.noteBent(statusPatch, wanted)
	}
	d.changes, d.fields, d.view = nil, nil, nil
	if write == nil {
		return nil
	}
	if !together {
		if err := d.send(ctx, l, "", d.inAnnotation(write.text), unsureWrite{}); err != nil {
			return err
		}
	}
	return d.confirmLedger(write, l)
}

func (d *Draft) confirmLedger(write *ledgerWrite, l *layout) error {
	switch {
	case d.ledgerStored(write, l.ledger):
		return nil
	case l.ledger: // the CRD has changed
		d.writer.Reset()
		return ErrStale
	}
	return fmt.Errorf("the API server did not keep the annotation %s: exempt it from the admission webhook that changes it", d.writer.Parser.Operator.Ledger())
}

// endpointMoved finds out whether a status was dropped because the CRD has gained
// the status subresource.
func (d *Draft) endpointMoved(ctx context.Context, l *layout, patch jsondoc.Doc, wanted status.Fields) bool {
	if l.resource.HasStatus || len(patch) == 0 || kube.IsBuiltIn(l.resource.Kind.Group) || jsondoc.Equal(d.base.Status(), jsondoc.Doc(wanted)) {
		return false
	}
	if now, err := d.writer.Cluster.Discover(ctx, l.resource.Kind); err != nil || !now.HasStatus {
		return false
	}
	d.writer.Reset()
	d.readLedger()
	return true
}

// diagnose finds whose change the server refused, so that the rest can be stored.
func (d *Draft) diagnose(ctx context.Context, l *layout, cause error, write *ledgerWrite) error {
	if kube.IsTooLarge(cause) {
		switch {
		case write != nil && len(write.text) > crampedRoom:
			d.memory.edit().cramped = true
			return ErrStale
		case len(d.changes) > 0:
			return d.refuse(d.largestAuthor(), fmt.Errorf("the object would be too large: %w", cause))
		}
		return errors.Join(ledger.ErrNoRoom, cause)
	}
	if !kube.IsRefusal(cause) {
		return cause
	}
	var authors []string
	for _, c := range slices.Backward(d.changes) {
		if !slices.Contains(authors, c.author) {
			authors = append(authors, c.author)
		}
	}
	// First look for one whose absence is enough, then for one that fails alone.
	for _, alone := range []bool{false, true} {
		for _, author := range authors {
			err := d.dryRun(ctx, l, func(c change) bool { return (c.author == author) == alone })
			switch {
			case err != nil && !kube.IsRefusal(err):
				return err
			case alone && err != nil:
				return d.refuse(author, err)
			case !alone && err == nil && d.dryRun(ctx, l, func(change) bool { return true }) != nil:
				return d.refuse(author, cause)
			}
		}
	}
	// What is refused is our own part, so the schema is not what it was.
	d.writer.Reset()
	return cause
}

func (d *Draft) statusWith(included func(change) bool) jsondoc.Doc {
	fields := d.base.Status()
	for _, c := range d.changes {
		if included(c) {
			_ = c.apply(fields) // it has worked on this base before
		}
	}
	return status.Diff(d.base.Status(), fields)
}

func (d *Draft) dryRun(ctx context.Context, l *layout, included func(change) bool) error {
	patch := d.statusWith(included)
	if len(patch) == 0 {
		return nil
	}
	request := d.request(statusEndpoint(l), jsondoc.Doc{"status": patch})
	request.DryRun = true
	_, err := l.resource.Patch(ctx, request, d.writer.Parser)
	return err
}

func (d *Draft) largestAuthor() (largest string) {
	most := -1
	for _, candidate := range d.changes {
		if size := len(jsondoc.Text(d.statusWith(func(c change) bool { return c.author == candidate.author }))); size > most {
			largest, most = candidate.author, size
		}
	}
	return largest
}
