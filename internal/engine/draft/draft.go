package draft

import (
	"slices"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// Memory is what outlives a draft, for one object.
type Memory struct {
	// ledgerSum identifies the last good ledger's text, so that it need not be read again.
	ledgerSum uint64
	// quietSum identifies the last commit that had nothing to write, so that it need not be worked out again.
	quietSum uint64

	rare *rareMemory
}

type rareMemory struct {
	// good is the last version with a good ledger, if later ones have none.
	good *object.Object
	// plain holds the baselines that are stored as digests.
	plain []snapshot.State
	// altered holds, by status key, digests of what was sent and of what the server made of it.
	altered map[string][2]string
	// cramped is set once the server has refused the object for its size.
	cramped bool
}

func (m *Memory) edit() *rareMemory {
	if m.rare == nil {
		m.rare = &rareMemory{}
	}
	return m.rare
}

// Draft is for one goroutine at a time.
type Draft struct {
	// Ledger is the ledger as it should be stored, or nil to store none.
	Ledger *ledger.Ledger
	// StandIn is another finalizer that serves as ours, or empty.
	StandIn string

	kind   *Kind
	memory *Memory
	salt   snapshot.Salt
	base   *object.Object
	ledgers

	// stored is the status of storedOn, decoded once.
	stored   jsondoc.Doc
	storedOn *object.Object
	changes  []change
	// lastChange numbers the changes.
	lastChange int
	// fields is base's status with the changes made, and nil if there are none.
	fields status.Fields
	view   *object.Object
	// refused holds the changes that did not fit a newer base.
	refused []*RefusedError
	// readyGiven is set once a handler has set the Ready condition.
	readyGiven bool
	// unanswered holds the requests on base that may have been carried out.
	unanswered []*Request
	pruned     []Pruned
}

// change is one step towards the status. It is made again on each newer base.
type change struct {
	author string
	// replaces names what the change overwrites whole, or is empty.
	replaces string
	number   int
	apply    func(status.Fields) error
}

// RefusedError says that one handler's changes cannot be stored. The draft has
// dropped them, and keeps the others.
type RefusedError struct {
	Author string
	Err    error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// Open starts a draft. previous is the base on which the object's last draft was closed, or nil.
func Open(kind *Kind, base, previous *object.Object, memory *Memory) *Draft {
	d := &Draft{kind: kind, memory: memory, base: base, salt: snapshot.SaltOf(kind.Operator, base.UID)}
	switch {
	case memory.rare != nil && memory.rare.good != nil:
		d.good = memory.rare.good
	case memory.ledgerSum != 0:
		d.good = previous
	}
	d.readLedger()
	d.takeLedger()
	return d
}

// Close leaves in the Memory what the next draft needs.
func (d *Draft) Close() {
	switch {
	case d.good != nil && d.good != d.base:
		d.memory.edit().good = d.good
	case d.memory.rare != nil:
		d.memory.rare.good = nil
	}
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

// Changes counts the results, conditions and status edits that await writing.
func (d *Draft) Changes() int { return len(d.changes) + len(d.refused) }

// change adds a change. Its apply must replace top-level values, or copy them before
// it changes them. One that replaces an earlier one takes its place, so that a timer
// that runs through an outage piles nothing up.
func (d *Draft) change(c change) error {
	if err := d.applyChange(c.apply); err != nil {
		return err
	}
	d.lastChange++
	c.number = d.lastChange
	replaced := func(old change) bool { return c.replaces != "" && old.replaces == c.replaces && old.author == c.author }
	d.changes = append(slices.DeleteFunc(d.changes, replaced), c)
	return nil
}

func (d *Draft) applyChange(apply func(status.Fields) error) error {
	fields := d.fields
	if fields == nil {
		fields = d.storedStatus()
	}
	fields = jsondoc.Copy(fields)
	if err := apply(fields); err != nil {
		return err
	}
	d.fields, d.view = fields, nil
	return nil
}

// storedStatus returns the base's status, which must not be changed.
func (d *Draft) storedStatus() jsondoc.Doc {
	if d.storedOn != d.base {
		d.stored, d.storedOn = d.base.Status(), d.base
	}
	return d.stored
}

// Rebase moves the draft onto a version that no reply has told of. If that shows that
// an edit went through whose reply was lost, it returns the edit's request.
//
// Unless keepLedger is set, a ledger that someone else has stored takes the place of the draft's.
func (d *Draft) Rebase(newer *object.Object, keepLedger bool) (landed *Request) {
	if len(d.unanswered) > 0 {
		doc := newer.Doc()
		for _, r := range d.unanswered {
			if !jsondoc.Equal(doc, jsondoc.Merge(doc, r.evidence)) {
				continue
			}
			if d.dropChangesUpTo(r.lastChange); r.Edit != nil {
				landed = r
			}
		}
	}
	d.base, d.unanswered = newer, nil
	if d.readLedger() && !keepLedger {
		d.takeLedger()
	}
	d.replay()
	if landed != nil {
		d.editStatus(landed.Edit)
	}
	return landed
}

func (d *Draft) dropChangesUpTo(number int) {
	d.changes = slices.DeleteFunc(d.changes, func(c change) bool { return c.number <= number })
}

func (d *Draft) replay() {
	d.fields, d.view = nil, nil
	for _, c := range d.changes {
		if err := d.applyChange(c.apply); err != nil {
			d.Refuse(c.author, err)
			return
		}
	}
}

// Refuse drops a handler's changes. The next commit reports it.
func (d *Draft) Refuse(author string, cause error) {
	d.changes = slices.DeleteFunc(slices.Clone(d.changes), func(c change) bool { return c.author == author })
	d.refused = append(d.refused, &RefusedError{author, cause})
	d.replay()
}
