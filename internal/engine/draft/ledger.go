package draft

import (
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

// ledgers is what a draft knows of the stored ledger.
type ledgers struct {
	// found is the ledger on the base, and texts what it was read from.
	found ledger.Found
	texts object.Ledgers
	// exposed is set if it holds values that it should not.
	exposed bool
	// good is the last version known to carry a good ledger: nearly always the base.
	good *object.Object
	// restoring is set while earlier, the ledger on good, has to be put back.
	restoring bool
	earlier   ledger.Found
	// erasedOn is the version that erasing a stray copy gave. If the server kept the copy, it stays.
	erasedOn *object.Object
}

// Found is the ledger on the base. A ledger that the draft is putting back hides
// the damage that it replaces.
func (d *Draft) Found() ledger.Found {
	found := d.found
	if d.restoring {
		found.Err = nil
	}
	return found
}

// Restoring reports whether the draft is putting back a ledger that someone has erased, rewound or damaged.
func (d *Draft) Restoring() bool { return d.restoring }

// LedgerUnsaved reports whether Ledger says something that the stored one does not.
func (d *Draft) LedgerUnsaved() bool { return d.Ledger != nil && !d.Ledger.Equal(d.found.Ledger) }

// readLedger reads the base's ledger, and reports whether its text is new.
func (d *Draft) readLedger() bool {
	texts := d.base.Ledgers(d.kind.Operator)
	changed := texts != d.texts
	if changed {
		d.texts, d.found, d.exposed = texts, ledger.Find(texts, d.base.UID), false
		if d.found.Ledger != nil {
			d.found.Ledger.MapStates(d.reveal)
		}
	}
	d.restoring = false
	sum := sumOf(texts)
	if d.good != nil && d.memory.ledgerSum != sum {
		d.earlier = ledger.Find(d.good.Ledgers(d.kind.Operator), d.good.UID)
		d.restoring = d.earlier.Supersedes(d.found)
	}
	if !d.restoring && d.found.Ledger != nil {
		d.good, d.memory.ledgerSum = d.base, sum
	}
	return changed
}

var seed = maphash.MakeSeed()

func sumOf(texts object.Ledgers) uint64 { return maphash.Comparable(seed, texts) }

// takeLedger starts Ledger from the best stored one.
func (d *Draft) takeLedger() {
	if d.Ledger = d.found.Ledger.Clone(); d.restoring {
		d.Ledger = d.earlier.Ledger.Clone()
		d.Ledger.MapStates(d.reveal)
	}
}

// reveal swaps digests for the state that they were made from, if this process knows it.
func (d *Draft) reveal(stored snapshot.State) snapshot.State {
	if !stored.Digested() {
		d.exposed = len(d.kind.SecretPaths) > 0
		return stored
	}
	rare := d.memory.edit()
	if at := slices.IndexFunc(rare.plain, func(plain snapshot.State) bool { return d.salt.Reveals(plain, stored) }); at >= 0 {
		return rare.plain[at]
	}
	if current := snapshot.Take(d.base, d.kind.Watched); d.salt.Reveals(current, stored) {
		rare.plain = append(rare.plain, current)
		return current
	}
	return stored
}

func (d *Draft) limits(l *Layout) ledger.Limits {
	limits := ledger.Limits{Room: ledger.MaxSize, DigestsOnly: len(d.kind.SecretPaths) > 0, Salt: d.salt, Watched: d.kind.Watched}
	if key := d.kind.Operator.Ledger(); !l.Ledger {
		limits.Room = apivalidation.TotalAnnotationSizeLimitB - d.base.AnnotationBytes(key) - len(key)
	}
	if d.memory.rare != nil && d.memory.rare.cramped {
		limits.Room = min(limits.Room, crampedRoom)
	}
	return limits
}

// CheckRoom makes sure, before a handler is called, that its outcome can be stored.
// It returns ledger.ErrNoRoom if not. If only the server can tell, it reports that
// the ledger must be written first. l may be nil.
func (d *Draft) CheckRoom(l *Layout) (writeFirst bool, err error) {
	if d.found.InStatus && d.base.Size() <= largeObject {
		return false, nil
	}
	if l == nil {
		return false, ErrLayoutNeeded
	}
	if limits := d.limits(l); !l.Ledger && limits.Room < ledger.MaxSize && limits.Room != crampedRoom {
		limits.Room -= spareRoom
		if _, _, err := d.Ledger.Encode(limits); err != nil {
			return false, err
		}
	}
	return d.base.Size() > largeObject && d.LedgerUnsaved(), nil
}

// encodedLedger is a ledger that is ready to go into a patch.
type encodedLedger struct {
	*ledger.Ledger
	text               string
	digested, inStatus bool
}

func (d *Draft) needsLedgerWrite(l *Layout) bool {
	return d.Ledger != nil && (d.found.InStatus != l.Ledger || d.exposed || d.restoring || d.LedgerUnsaved())
}

// encodeLedger returns nil if the right ledger is already in the right place.
func (d *Draft) encodeLedger(l *Layout) (*encodedLedger, error) {
	if !d.needsLedgerWrite(l) {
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
	return &encodedLedger{next, text, digested, l.Ledger}, err
}

func (d *Draft) addLedger(r *Request, encoded *encodedLedger) {
	r.ledger = encoded
	Overlay(r.Patch, d.ledgerPatch(encoded.inStatus, encoded.text))
}

// ledgerPatch sets the ledger's text in one of its places; nil removes it.
func (d *Draft) ledgerPatch(inStatus bool, text any) jsondoc.Doc {
	if inStatus {
		return jsondoc.Doc{"status": jsondoc.Doc{names.StatusField: jsondoc.Doc{string(d.kind.Operator): text}}}
	}
	return jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{d.kind.Operator.Ledger(): text}}}
}

// ledgerStored notes a successful write, and reports whether the server kept it.
func (d *Draft) ledgerStored(sent *encodedLedger) bool {
	texts := d.base.Ledgers(d.kind.Operator)
	if sent.inStatus && texts.Status != sent.text || !sent.inStatus && texts.Annotation != sent.text {
		d.readLedger()
		return false
	}
	d.texts, d.found = texts, ledger.Found{Ledger: sent.Ledger, InStatus: sent.inStatus}
	d.good, d.memory.ledgerSum, d.exposed, d.restoring = d.base, sumOf(texts), false, false
	if sent.digested || d.memory.rare != nil {
		rare := d.memory.edit()
		rare.plain = nil
		sent.MapStates(func(s snapshot.State) snapshot.State {
			if sent.digested && !s.Digested() {
				rare.plain = append(rare.plain, s)
			}
			return s
		})
	}
	return true
}

// eraseStrayLedger removes the copy that a ledger leaves behind when it moves.
func (d *Draft) eraseStrayLedger(l *Layout) *Request {
	if d.Ledger == nil || l.Ledger && d.texts.Annotation == "" || !l.Ledger && d.texts.Status == "" || d.erasedOn == d.base {
		return nil
	}
	r := d.erase(l, !l.Ledger)
	r.verify = func() error {
		d.erasedOn = d.base
		return nil
	}
	return r
}

// Erasure returns the request that erases the ledger, and the Ready condition if it is
// ours, or nil if none is needed. The draft has no Ledger afterwards. A commit must
// have come first, so that there is only one copy.
func (d *Draft) Erasure(l *Layout) *Request {
	forget := func() error {
		d.Ledger, d.good, *d.memory = nil, nil, Memory{}
		d.readLedger()
		return nil
	}
	if d.texts == (object.Ledgers{}) {
		_ = forget()
		return nil
	}
	r := d.erase(l, d.texts.Status != "")
	r.verify = forget
	return r
}

func (d *Draft) erase(l *Layout, inStatus bool) *Request {
	r := &Request{Base: d.base, Patch: d.ledgerPatch(inStatus, nil)}
	if inStatus {
		r.Subresource = l.statusEndpoint()
		if conditions, changed := d.WithoutOwnReady(); changed {
			jsondoc.Child(r.Patch, "status")["conditions"] = conditions
		}
	}
	return r
}
