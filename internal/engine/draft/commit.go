package draft

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

// ErrLayoutNeeded says that the answer depends on a Layout that was not given.
var ErrLayoutNeeded = errors.New("the kind's layout is not known")

// Commit is what to store besides the draft's changes and its ledger.
type Commit struct {
	// Layout is nil if it is not known yet.
	Layout *Layout
	// Ready is stored where the ledger is in status.
	Ready metav1.Condition
	Now   time.Time
}

// NextCommit returns the next request that it takes to store the status and the
// ledger, or nil once they are stored. One is enough where the kind allows it.
// Otherwise results go first, so that they are stored no later than their success.
func (d *Draft) NextCommit(c Commit) (*Request, error) {
	switch {
	case len(d.refused) > 0:
		refused := d.refused[0]
		d.refused = d.refused[1:]
		return nil, refused
	case d.Ledger == nil && len(d.changes) == 0:
		return nil, nil
	case c.Layout == nil && d.Pending(c):
		return nil, ErrLayoutNeeded
	case c.Layout == nil:
		return nil, nil
	}
	var request *Request
	var err error
	d.checkQuiet(c, func() bool {
		request, err = d.commit(c)
		return request == nil && err == nil
	})
	return request, err
}

// checkQuiet reports whether a commit has nothing to write, and remembers a yes. findOut
// must answer just that question, and is called unless the answer is remembered.
func (d *Draft) checkQuiet(c Commit, findOut func() bool) bool {
	sum := d.quietSum(c)
	if sum != 0 && sum == d.memory.quietSum {
		return true
	}
	quiet := findOut()
	if quiet && d.quietSum(c) == sum {
		d.memory.quietSum = sum
	}
	return quiet
}

// quietSum covers all that a commit follows from, or is 0 if the draft has changes of its own.
func (d *Draft) quietSum(c Commit) uint64 {
	if len(d.changes) > 0 || d.readyGiven || d.needsLedgerWrite(c.Layout) {
		return 0
	}
	type inputs struct {
		text   string
		layout Layout
		ready  metav1.Condition
	}
	return maphash.Comparable(seed, inputs{d.base.BriefJSON(), *c.Layout, c.Ready})
}

func (d *Draft) commit(c Commit) (*Request, error) {
	l := c.Layout
	wanted, patch := d.statusPatch(c)
	encoded, err := d.encodeLedger(l)
	if err != nil {
		return nil, err
	}
	r := &Request{Base: d.base, Subresource: l.statusEndpoint(), Patch: jsondoc.Doc{}, lastChange: d.lastChange}
	if len(patch) > 0 {
		r.Status, r.evidence = wanted, jsondoc.Doc{"status": patch}
		r.Patch = jsondoc.Copy(r.evidence)
	} else {
		d.changes, d.fields, d.view = nil, nil, nil
		if encoded == nil {
			return d.eraseStrayLedger(l), nil
		}
		if !l.Ledger {
			r.Subresource = ""
		}
	}
	if encoded != nil && (l.Ledger || r.Subresource == "") {
		d.addLedger(r, encoded)
	}
	return r, nil
}

// Pending reports whether a commit might write anything. Without a layout it goes by
// the object's ledger, which spares a restart that has nothing to do any request.
func (d *Draft) Pending(c Commit) bool {
	if d.Ledger == nil {
		return d.Changes() > 0
	}
	if c.Layout == nil {
		if !d.found.InStatus || d.kind.Guest {
			return true
		}
		c.Layout = &FullLayout
	}
	return len(d.refused) > 0 || d.texts.Status != "" && d.texts.Annotation != "" || !d.checkQuiet(c, func() bool {
		_, patch := d.statusPatch(c)
		return len(patch) == 0 && !d.needsLedgerWrite(c.Layout)
	})
}

func (d *Draft) statusPatch(c Commit) (wanted status.Fields, patch jsondoc.Doc) {
	keepsStatus := c.Layout.Ledger && d.Ledger != nil
	if d.fields == nil && !keepsStatus {
		return nil, nil
	}
	stored := d.storedStatus()
	if wanted = d.fields; wanted == nil {
		wanted = stored
	}
	if keepsStatus {
		wanted = d.withReady(c, wanted)
	}
	patch = status.Diff(stored, wanted)
	d.dropAltered(patch, stored, wanted)
	return wanted, patch
}

// Shrink makes the next request smaller than one that the server refused for its
// size. It returns an error if it cannot.
func (d *Draft) Shrink(r *Request, refusal error) error {
	switch {
	case r.ledger != nil && len(r.ledger.text) > crampedRoom:
		d.memory.edit().cramped = true
	case len(d.changes) > 0:
		size := func(author string) int { return len(jsondoc.Text(d.patchBy(author))) }
		largest := slices.MaxFunc(d.Authors(), func(a, b string) int { return size(a) - size(b) })
		d.Refuse(largest, fmt.Errorf("the object would be too large: %w", refusal))
	default:
		return errors.Join(ledger.ErrNoRoom, refusal)
	}
	return nil
}

// Authors lists the handlers whose changes await writing, the latest first.
func (d *Draft) Authors() (authors []string) {
	for _, c := range slices.Backward(d.changes) {
		if !slices.Contains(authors, c.author) {
			authors = append(authors, c.author)
		}
	}
	return authors
}

// Trial writes the changes of some handlers alone, for a dry run. It has the ledger
// of a refused request, since the server may pass a write that changes nothing.
func (d *Draft) Trial(refused *Request, authors ...string) *Request {
	r := &Request{Base: d.base, Subresource: refused.Subresource, Patch: jsondoc.Doc{"status": d.patchBy(authors...)}}
	if refused.ledger != nil {
		d.addLedger(r, refused.ledger)
	}
	return r
}

func (d *Draft) patchBy(authors ...string) jsondoc.Doc {
	fields := d.base.Status()
	for _, c := range d.changes {
		if slices.Contains(authors, c.author) {
			_ = c.apply(fields) // it has worked on this base before
		}
	}
	return Overlay(nil, status.Diff(d.storedStatus(), fields))
}
