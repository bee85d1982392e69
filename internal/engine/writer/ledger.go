package writer

import (
	"context"
	"hash/maphash"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

const (
	// spareRoom is kept free when a call starts, for the record of its outcome.
	spareRoom = 1500
	// crampedRoom is what a ledger may take on an object at the server's size limit.
	crampedRoom = 2 << 10
	// largeObject is the size from which a ledger might not be accepted.
	largeObject = 1 << 20
)

// Found is the ledger on the base. A ledger that the draft is putting back hides
// the damage that it replaces.
func (d *Draft) Found() ledger.Found {
	found := d.found
	if d.restoring {
		found.Err = nil
	}
	return found
}

// LedgerUnsaved reports whether Ledger says something that the stored one does not.
func (d *Draft) LedgerUnsaved() bool { return d.Ledger != nil && !d.Ledger.Equal(d.found.Ledger) }

// readLedger reads the base's ledger, and reports whether its text is new.
func (d *Draft) readLedger() bool {
	texts := d.base.Ledgers(d.writer.Parser.Operator)
	changed := texts != d.texts
	if changed {
		d.texts, d.found, d.exposed = texts, ledger.Find(texts, d.base.UID), false
		if d.found.Ledger != nil {
			d.found.Ledger.MapStates(d.reveal)
		}
	}
	d.restoring = false
	sum := sumOf(texts)
	if held := d.memory.held; held != nil && d.memory.heldSum != sum {
		d.earlier = ledger.Find(held.Ledgers(d.writer.Parser.Operator), held.UID)
		d.restoring = d.earlier.Supersedes(d.found)
	}
	if !d.restoring && d.found.Ledger != nil {
		d.memory.held, d.memory.heldSum = d.base, sum
	}
	return changed
}

var seed = maphash.MakeSeed()

func sumOf(texts object.Ledgers) uint64 { return maphash.Comparable(seed, texts) }

func (d *Draft) restoreLedger() {
	if d.restoring {
		d.Ledger = d.earlier.Ledger.Clone()
		d.Ledger.MapStates(d.reveal)
	}
}

// reveal swaps digests for the state that they were made from, if this process knows it.
func (d *Draft) reveal(stored snapshot.State) snapshot.State {
	if !stored.Digested() {
		d.exposed = d.writer.Secret
		return stored
	}
	rare := d.memory.edit()
	if at := slices.IndexFunc(rare.plain, func(plain snapshot.State) bool { return d.salt.Reveals(plain, stored) }); at >= 0 {
		return rare.plain[at]
	}
	if current := snapshot.Take(d.base, d.writer.Watched); d.salt.Reveals(current, stored) {
		rare.plain = append(rare.plain, current)
		return current
	}
	return stored
}

func (d *Draft) limits(l *layout) ledger.Limits {
	limits := ledger.Limits{Room: ledger.MaxSize, DigestsOnly: d.writer.Secret, Salt: d.salt, Watched: d.writer.Watched}
	if key := d.writer.Parser.Operator.Ledger(); !l.ledger {
		limits.Room = apivalidation.TotalAnnotationSizeLimitB - d.base.AnnotationBytes(key) - len(key)
	}
	if d.memory.rare != nil && d.memory.rare.cramped {
		limits.Room = min(limits.Room, crampedRoom)
	}
	return limits
}

// CheckRoom makes sure, before a handler is called, that its outcome can be
// stored. It returns ledger.ErrNoRoom if not. If only the server can tell, it
// reports that the ledger must be written first.
func (d *Draft) CheckRoom(ctx context.Context) (writeFirst bool, err error) {
	if d.found.InStatus && d.base.Size() <= largeObject {
		return false, nil
	}
	l, err := d.layout(ctx)
	if err != nil {
		return false, err
	}
	if limits := d.limits(l); !l.ledger && limits.Room < ledger.MaxSize && limits.Room != crampedRoom {
		limits.Room -= spareRoom
		if _, _, err := d.Ledger.Encode(limits); err != nil {
			return false, err
		}
	}
	return d.base.Size() > largeObject && d.LedgerUnsaved(), nil
}

// ShowsReady reports whether the kind's objects get the Ready condition.
func (d *Draft) ShowsReady(ctx context.Context) bool {
	l, err := d.layout(ctx)
	return err == nil && l.ledger && l.ready
}

// ledgerWrite is the ledger, ready to go into a patch.
type ledgerWrite struct {
	text     string
	ledger   *ledger.Ledger
	digested bool
}

// prepareLedger returns nil if the right ledger is already in the right place.
func (d *Draft) prepareLedger(l *layout) (*ledgerWrite, error) {
	if d.Ledger == nil || d.found.InStatus == l.ledger && !d.exposed && !d.restoring && !d.LedgerUnsaved() {
		return nil, nil
	}
	next := d.Ledger.Clone()
	for _, known := range []*ledger.Ledger{d.found.Ledger, d.earlier.Ledger} {
		if known != nil {
			next.Serial = max(next.Serial, known.Serial)
		}
	}
	next.Serial++
	text, digested, err := next.Encode(d.limits(l))
	return &ledgerWrite{text, next, digested}, err
}

// ledgerStored notes a successful write, and reports whether the server kept it.
func (d *Draft) ledgerStored(write *ledgerWrite, inStatus bool) bool {
	texts := d.base.Ledgers(d.writer.Parser.Operator)
	if inStatus && texts.Status != write.text || !inStatus && texts.Annotation != write.text {
		d.readLedger()
		return false
	}
	d.texts, d.found = texts, ledger.Found{Ledger: write.ledger, InStatus: inStatus}
	d.memory.held, d.memory.heldSum, d.exposed, d.restoring = d.base, sumOf(texts), false, false
	if write.digested || d.memory.rare != nil {
		rare := d.memory.edit()
		rare.plain = nil
		write.ledger.MapStates(func(s snapshot.State) snapshot.State {
			if write.digested && !s.Digested() {
				rare.plain = append(rare.plain, s)
			}
			return s
		})
	}
	return true
}

// inStatus is the patch that sets the ledger in status; nil removes it.
func (d *Draft) inStatus(text any) jsondoc.Doc {
	return jsondoc.Doc{"status": jsondoc.Doc{names.StatusField: jsondoc.Doc{string(d.writer.Parser.Operator): text}}}
}

// inAnnotation is the patch that sets the ledger's annotation; nil removes it.
func (d *Draft) inAnnotation(text any) jsondoc.Doc {
	return jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{d.writer.Parser.Operator.Ledger(): text}}}
}

// Forget erases the ledger, and the Ready condition if it is ours.
func (d *Draft) Forget(ctx context.Context) error {
	l, err := d.layout(ctx)
	if err != nil {
		return err
	}
	if err := d.eraseLedgers(ctx, l, true, true); err != nil {
		return err
	}
	d.Ledger, d.memory.held, d.memory.rare = nil, nil, nil
	d.readLedger()
	return nil
}

func (d *Draft) eraseLedgers(ctx context.Context, l *layout, fromStatus, fromAnnotation bool) error {
	texts := d.texts
	if d.memory.held != d.base {
		texts = d.base.Ledgers(d.writer.Parser.Operator)
	}
	if fromStatus && texts.Status != "" {
		patch := d.inStatus(nil)
		if conditions, changed := d.WithoutOwnReady(); changed {
			jsondoc.Child(patch, "status")["conditions"] = conditions
		}
		if err := d.send(ctx, l, statusEndpoint(l), patch, unsureWrite{}); err != nil {
			return err
		}
	}
	if fromAnnotation && texts.Annotation != "" {
		return d.send(ctx, l, "", d.inAnnotation(nil), unsureWrite{})
	}
	return nil
}
