package writer

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// Memory is what outlives a draft, for one object.
type Memory struct {
	// held is the last version known to carry a good ledger. It is nearly always
	// the cached version itself, so it costs nothing.
	held *object.Object
	// heldSum identifies the ledgers on held, so that they need not be read again.
	heldSum uint64
	rare    *rareMemory
}

type rareMemory struct {
	// plain holds the baselines that are stored as digests.
	plain []snapshot.State
	// bent holds, by status key, what was sent and what the server made of it.
	bent map[string][2]string
	// cramped is set once the server has refused the object for its size.
	cramped bool
}

// Exchange swaps a version for the same one in another form.
func (m *Memory) Exchange(old, same *object.Object) {
	if m.held == old {
		m.held = same
	}
}

func (m *Memory) edit() *rareMemory {
	if m.rare == nil {
		m.rare = &rareMemory{}
	}
	return m.rare
}

// Draft is an object with the changes that are yet to be written to it. It is
// for one goroutine at a time.
type Draft struct {
	// Ledger is the ledger as it should be stored, or nil to store none.
	Ledger *ledger.Ledger
	// StandIn is another finalizer that serves as ours, or empty.
	StandIn string

	writer   *Writer
	memory   *Memory
	observer Observer
	salt     snapshot.Salt
	// keepsLedger is unset for a daemon, which writes beside the other handlers.
	keepsLedger bool

	base *object.Object
	// found is the ledger on base, and texts what it was read from.
	found ledger.Found
	texts object.Ledgers
	// exposed is set if the ledger on base holds values that it should not.
	exposed bool
	// restoring is set while earlier, a ledger seen before, has to be put back.
	restoring bool
	earlier   ledger.Found

	// stored is the status of storedOn, decoded once.
	stored   jsondoc.Doc
	storedOn *object.Object

	changes []change
	// fields is base's status with the changes made, and nil if there are none.
	fields     status.Fields
	view       *object.Object
	refused    []*RefusedError
	readyGiven bool
	unsure     *unsureWrite
}

// change is one step towards the status. It is made again on each newer base.
type change struct {
	author string
	apply  func(status.Fields) error
}

// unsureWrite is a write whose reply was lost. If it went through, its changes
// must not be made a second time.
type unsureWrite struct {
	patch   jsondoc.Doc
	changes int
	edit    *Edit
}

// Open starts a draft. With a nil memory, the draft leaves the ledger alone.
func (w *Writer) Open(base *object.Object, memory *Memory, observer Observer) *Draft {
	d := &Draft{writer: w, memory: memory, observer: observer, base: base}
	d.salt = snapshot.SaltOf(w.Parser.Operator, base.UID)
	if memory == nil {
		d.memory = &Memory{}
		return d
	}
	d.keepsLedger = true
	d.readLedger()
	d.Ledger = d.found.Ledger.Clone()
	d.restoreLedger()
	return d
}

// Base is the newest version known to be stored.
func (d *Draft) Base() *object.Object { return d.base }

// Salt is the object's salt for digests.
func (d *Draft) Salt() snapshot.Salt { return d.salt }

// View is the object as it will be once the draft is written.
func (d *Draft) View() *object.Object {
	if d.fields == nil {
		return d.base
	}
	if d.view == nil {
		d.view = d.base.WithStatus(d.fields)
	}
	return d.view
}

// HasChanges reports whether results, conditions or status edits await writing.
func (d *Draft) HasChanges() bool { return len(d.changes)+len(d.refused) > 0 }

// Change makes a change to the status on an author's behalf. apply must replace
// top-level values or copy them before changing them.
func (d *Draft) Change(author string, apply func(status.Fields) error) error {
	if err := d.applyChange(apply); err != nil {
		return err
	}
	d.changes = append(d.changes, change{author, apply})
	return nil
}

func (d *Draft) applyChange(apply func(status.Fields) error) error {
	fields := d.status()
	if err := apply(fields); err != nil {
		return err
	}
	d.fields, d.view = fields, nil
	return nil
}

// status returns a copy of the view's status that may be changed.
func (d *Draft) status() status.Fields {
	if d.fields == nil {
		return jsondoc.Copy(d.storedStatus())
	}
	return jsondoc.Copy(d.fields)
}

// storedStatus returns the base's status, which must not be changed.
func (d *Draft) storedStatus() jsondoc.Doc {
	if d.storedOn != d.base {
		d.stored, d.storedOn = d.base.Status(), d.base
	}
	return d.stored
}

// Rebase moves the draft onto a version that someone else wrote.
func (d *Draft) Rebase(newer *object.Object) {
	if newer == d.base {
		return
	}
	if unsure := d.unsure; unsure != nil {
		if doc := newer.Doc(); jsondoc.Equal(doc, jsondoc.Merge(doc, unsure.patch)) {
			d.changes = d.changes[min(unsure.changes, len(d.changes)):]
			if unsure.edit != nil {
				// Not newer itself, which may hold other people's edits too.
				unsure.edit.landed(d, d.base, d.base.Patched(unsure.patch))
			}
		}
		d.unsure = nil
	}
	d.base = newer
	if d.keepsLedger && d.readLedger() && !d.observer.HasProgress() {
		d.Ledger = d.found.Ledger.Clone()
		d.restoreLedger()
	}
	d.replay()
}

func (d *Draft) replay() {
	d.fields, d.view = nil, nil
	for _, c := range d.changes {
		if err := d.applyChange(c.apply); err != nil {
			d.refused = append(d.refused, d.refuse(c.author, err))
			return
		}
	}
}

func (d *Draft) refuse(author string, err error) *RefusedError {
	d.changes = slices.DeleteFunc(slices.Clone(d.changes), func(c change) bool { return c.author == author })
	d.replay()
	return &RefusedError{author, err}
}

// Refresh reads the object from the server and moves the draft onto it.
func (d *Draft) Refresh(ctx context.Context) error {
	resource := d.writer.Resource()
	if resource == nil {
		return &kube.NotServedError{Kind: d.writer.Kind.GVK}
	}
	text, err := resource.Get(ctx, d.base.Key())
	if apierrors.IsNotFound(err) {
		return ErrGone
	}
	if err != nil {
		return err
	}
	current, err := d.writer.Parser.Parse(text)
	switch {
	case err != nil:
		return err
	case current.UID != d.base.UID:
		return ErrGone
	case !current.Same(d.base):
		d.observer.Read(current)
		d.Rebase(current)
	}
	return nil
}

func (d *Draft) layout(ctx context.Context) (*layout, error) {
	l, err := d.writer.findLayout(ctx, d.base)
	if apierrors.IsNotFound(err) && errors.Is(d.Refresh(ctx), ErrGone) {
		return nil, ErrGone
	}
	return l.forObject(d.found.InStatus), err
}

func (d *Draft) request(subresource string, patch jsondoc.Doc) kube.Patch {
	metadata := jsondoc.Doc{}
	maps.Copy(metadata, jsondoc.Child(patch, "metadata"))
	metadata["resourceVersion"] = d.base.ResourceVersion
	guarded := maps.Clone(patch)
	guarded["metadata"] = metadata
	return kube.Patch{Key: d.base.Key(), Subresource: subresource, Body: jsondoc.Text(guarded)}
}

// send writes a patch and makes the reply the base. intent is kept if the outcome
// is unknown.
func (d *Draft) send(ctx context.Context, l *layout, subresource string, patch jsondoc.Doc, intent unsureWrite) error {
	reply, err := l.resource.Patch(ctx, d.request(subresource, patch), d.writer.Parser)
	d.writer.count(subresource, err)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		if err := d.Refresh(ctx); err != nil {
			return err
		}
		if apierrors.IsNotFound(err) { // the object is there, so the endpoint is not
			d.writer.Reset()
		}
		return ErrStale
	case err != nil && !kube.IsRefusal(err) && intent.patch != nil:
		d.unsure = &intent
		return err
	case err != nil:
		return err
	}
	d.unsure = nil
	if reply.ResourceVersion == d.base.ResourceVersion {
		// Removing the last finalizer deletes the object and returns the old version.
		if _, finalizing := jsondoc.Child(patch, "metadata")["finalizers"]; finalizing && d.base.Deleting && len(reply.Finalizers()) == 0 {
			return ErrGone
		}
		return nil
	}
	d.observer.Wrote(reply)
	d.base, d.view = reply, nil
	return nil
}

func (w *Writer) count(subresource string, err error) {
	target, outcome := "object", "success"
	if subresource != "" {
		target = subresource
	}
	switch {
	case apierrors.IsConflict(err):
		outcome = "conflict"
	case err != nil:
		outcome = "error"
	}
	w.Writes.WithLabelValues(target, outcome).Inc()
}
