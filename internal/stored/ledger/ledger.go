// Package ledger is what an operator stores on an object about its handlers, and
// the text that it is stored as. docs/stored-format.md describes that text.
package ledger

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// Ledger is one operator's progress on one object.
type Ledger struct {
	UID types.UID
	// Serial rises with each write, which exposes a restored older ledger.
	Serial uint64
	// Version is the version of the kind that the baselines were taken in.
	Version string
	// Generation is the object's when Settled was taken.
	Generation int64
	// Created is set once the create handlers first have nothing left to do.
	// From then on, a create handler without a record counts as done.
	Created bool
	// Leaving is set while an object that stopped matching is being released.
	Leaving bool
	// Unmatched is set while no handler matches. Only the plan command reads it, to tell
	// the objects that a new build would stop matching from those that have stopped already.
	Unmatched bool
	// Ready is the digest of the Ready condition that the operator last wrote,
	// by which it knows its own from someone else's.
	Ready string
	// Settled is the baseline of every update handler without one of its own.
	Settled snapshot.State
	// Admitted has the UIDs of the required objects that handlers may have used. If
	// Requiring is set they can have used no other, and Excluded has those of the others
	// that are being deleted, and so need not wait. Neither is changed in place.
	Admitted, Excluded []types.UID
	Requiring          bool
	Records            []Record
}

// State is how far a handler has come with its current piece of work.
type State string

// The states of a Record.
const (
	Idle     State = ""
	Owed     State = "owed"
	Retrying State = "retrying"
	Waiting  State = "waiting"
	Failed   State = "failed"
	Done     State = "done"
)

// Unfinished reports whether there is work left.
func (s State) Unfinished() bool { return s != Idle && s != Done }

// Record is one handler's progress. Its slices and maps are never changed in place.
type Record struct {
	ID    string `json:"id"`
	Cause string `json:"on"`
	State State  `json:"is,omitempty"`

	// Changes counts the changes that an update handler has completed.
	Changes int `json:"changes,omitempty"`
	// Base is an update handler's baseline, where it is not the settled one.
	Base snapshot.State `json:"-"`
	// First is set while a field handler is owed its first value.
	First bool `json:"first,omitempty"`
	// Filled is set once a field handler with Backfill has no first value left to hear of.
	Filled bool `json:"filled,omitempty"`
	// Paths are what the handler was working on, in case the edit is undone.
	Paths []string `json:"paths,omitempty"`

	Attempts int    `json:"attempts,omitempty"`
	Started  Moment `json:"started,omitempty"`
	Next     Moment `json:"next,omitempty"`
	Message  string `json:"message,omitempty"`
	// Reason, if set, is the reason that Ready gives for a wait.
	Reason string `json:"reason,omitempty"`
	// Uncounted tells other operators that this retry, wait or failure is no part of Ready.
	Uncounted bool `json:"uncounted,omitempty"`
	// Target identifies the state that the last attempt failed on.
	Target string `json:"target,omitempty"`

	// Steps holds the value of each step that has succeeded.
	Steps map[string]json.RawMessage `json:"steps,omitempty"`
	// StepsOn identifies the state that the steps ran on, where that matters.
	StepsOn string `json:"stepsOn,omitempty"`

	Resource Resource `json:"resource,omitzero"`
}

// Trouble is the reason that Ready gives for a retry, wait or failure, and "" for any other state.
func (r Record) Trouble() string {
	switch r.State {
	case Waiting:
		return cmp.Or(r.Reason, names.ReasonWaiting)
	case Retrying:
		return names.ReasonRetrying
	case Failed:
		return names.ReasonFailed
	}
	return ""
}

// ReadyReason is the record's Trouble if its operator's Ready counts it, and otherwise "".
func (r Record) ReadyReason() string {
	if r.Uncounted || r.Cause == "timer" {
		return ""
	}
	return r.Trouble()
}

// Moment is a time in Unix milliseconds. Zero is no time.
type Moment int64

// At rounds a time up to a Moment.
func At(t time.Time) Moment { return Moment(t.Add(time.Millisecond - 1).UnixMilli()) }

// Time converts a Moment.
func (m Moment) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m))
}

// Clone returns a ledger that can be changed without changing l. It keeps nil.
func (l *Ledger) Clone() *Ledger {
	if l == nil {
		return nil
	}
	clone := *l
	clone.Records = slices.Clone(l.Records)
	return &clone
}

// Equal reports whether two ledgers say the same, whatever their serials.
func (l *Ledger) Equal(other *Ledger) bool {
	if l == nil || other == nil {
		return l == other
	}
	return l.UID == other.UID && l.Version == other.Version && l.Generation == other.Generation &&
		l.Created == other.Created && l.Leaving == other.Leaving && l.Unmatched == other.Unmatched && l.Ready == other.Ready && l.Settled == other.Settled &&
		slices.Equal(l.Admitted, other.Admitted) && slices.Equal(l.Excluded, other.Excluded) && l.Requiring == other.Requiring &&
		sameRecords(l.Records, other.Records)
}

func sameRecords(a, b []Record) bool {
	for i := range min(len(a), len(b)) {
		if !reflect.DeepEqual(&a[i], &b[i]) { // by pointers into the slices, which allocates nothing
			return false
		}
	}
	return len(a) == len(b)
}

// Record returns a handler's record, which is idle if there is none.
func (l *Ledger) Record(id string) Record {
	if l != nil {
		if at, found := l.search(id); found {
			return l.Records[at]
		}
	}
	return Record{ID: id}
}

// Put stores a record, or drops it if it says nothing.
func (l *Ledger) Put(record Record) {
	if record.Base == l.Settled {
		record.Base = snapshot.State{}
	}
	empty := record.State == Idle && record.Changes == 0 && record.Base.IsZero() && !record.First && !record.Filled && len(record.Steps) == 0 &&
		record.Resource == Resource{}
	switch at, found := l.search(record.ID); {
	case found && empty:
		l.Records = slices.Delete(l.Records, at, at+1)
	case found:
		l.Records[at] = record
	case !empty:
		l.Records = slices.Insert(l.Records, at, record)
	}
}

func (l *Ledger) search(id string) (int, bool) {
	return slices.BinarySearchFunc(l.Records, id, compareID)
}

// Baseline is the state that an update handler last completed on.
func (l *Ledger) Baseline(record Record) snapshot.State {
	if record.Base.IsZero() {
		return l.Settled
	}
	return record.Base
}

// MapStates replaces every baseline by what replace makes of it.
func (l *Ledger) MapStates(replace func(snapshot.State) snapshot.State) {
	if !l.Settled.IsZero() {
		l.Settled = replace(l.Settled)
	}
	for i := range l.Records {
		if base := &l.Records[i].Base; !base.IsZero() {
			if *base = replace(*base); *base == l.Settled {
				*base = snapshot.State{}
			}
		}
	}
}
