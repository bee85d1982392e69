package plan

import (
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// Verdict is how an attempt ended.
type Verdict string

// The verdicts. They are the values of the outcome label on metrics.
const (
	Succeeded Verdict = "success"
	Waits     Verdict = "wait"
	Retries   Verdict = "retry"
	GaveUp    Verdict = "failed"
	// Interrupted attempts were cut short by the operator or by a dependency that is down, and do not count.
	Interrupted Verdict = "interrupted"
)

// Outcome is a verdict with its details.
type Outcome struct {
	Verdict Verdict
	Message string
	// Reason, if set, is the reason of Ready for Waits.
	Reason string
	// Delay is the time until the next call, for Waits and Retries. A sync handler
	// that has Succeeded may have one too.
	Delay time.Duration
	// Finalized ends the Hold of a sync handler that has Succeeded.
	Finalized bool
}

// Finish notes an attempt's outcome in in.Ledger and in.Memory. Calling it again
// replaces the outcome, as when a result turns out to be unstorable.
func (a *Attempt) Finish(in Input, outcome Outcome) {
	h, record := a.Handler, a.record
	if h.Cause&(registry.Timer|registry.Sync|registry.Daemon) != 0 {
		slot := in.Memory.edit(h)
		if slot.Running = false; outcome.Verdict == Interrupted {
			slot.poked = h.Cause == registry.Sync // its work is still due
		} else {
			slot.lastStart, slot.lastEnd, slot.syncedOn = a.began, in.Now, essenceID(a.Left)
			if h.Cause == registry.Timer && a.failedRound > 0 { // or all whose edits waited out an outage would end together
				slot.lastEnd = a.began.Add(a.ended.Took)
			}
		}
	}
	record.Started, record.Message = ledger.At(a.Started), outcome.Message
	record.Next, record.Target, record.Reason = 0, "", outcome.Reason
	switch outcome.Verdict {
	case Interrupted:
		return
	case Succeeded:
		record = a.succeed(in)
		if outcome.Finalized && h.Hold != nil {
			in.endHold(h.Hold)
		}
		if h.Cause == registry.Sync && outcome.Delay > 0 {
			in.Memory.edit(h).againAt = in.Now.Add(outcome.Delay)
		}
	case Waits:
		record.State = ledger.Waiting
		// What it waits for may have come while it ran.
		if slot := in.Memory.edit(h); !slot.poked {
			slot.waitUntil = in.Now.Add(outcome.Delay)
		}
	case Retries:
		record.State, record.Next = ledger.Retrying, ledger.At(in.Now.Add(outcome.Delay))
	case GaveUp:
		record.State = ledger.Failed
	}
	if record.State == ledger.Retrying || record.State == ledger.Failed {
		// The values of the moment that the attempt began, so a change since is noticed.
		then := in
		then.Object.Nudge = a.nudge
		record.Attempts, record.Target = a.Number, then.target(h, a.Left)
	}
	if len(record.Steps) > 0 {
		record.StepsOn = a.stepsOn(in)
	}
	// A sync that fails as it did before the restart has nothing new to store.
	if was := in.record(h); was.State == ledger.Failed && record.State == ledger.Failed && was.Target == record.Target && was.Message == record.Message {
		return
	}
	in.put(h, record)
}

func (a *Attempt) succeed(in Input) ledger.Record {
	record := ledger.Record{ID: a.Handler.ID, Resource: a.record.Resource}
	switch a.Handler.Cause {
	case registry.Timer, registry.Sync:
	case registry.Update:
		record.Changes, record.Base = a.record.Changes+1, a.completedOn()
		record.Filled = a.Handler.Backfill
	default:
		record.State = ledger.Done
		a.noteCreateProgress(in)
	}
	return record
}

// retract undoes a success that cannot be stored. before is the ledger as it was
// when the attempt ended, since the settled state may have moved on.
func (a *Attempt) retract(in Input, before *ledger.Ledger, message string) {
	if a.Handler.Cause == registry.Update {
		a.record.Base = before.Baseline(a.record)
	}
	if a.Handler.Cause == registry.Create && !before.Created && in.Ledger.Created {
		in.Ledger.Created = false
		for _, h := range in.Kind.Handlers {
			if record := in.record(h); h.Cause == registry.Create && record.State == ledger.Idle {
				record.State = ledger.Done
				in.put(h, record)
			}
		}
	}
	a.Finish(in, Outcome{Verdict: GaveUp, Message: message})
}

// carry keeps failed handlers where they are across a change of state that should
// not revive them: another failing handler's edit, or a new version of the kind.
// Two that edit the object on each try would otherwise wake each other for ever.
func carry(in Input, from, to snapshot.State) {
	if in.Ledger == nil || from == to {
		return
	}
	for _, record := range slices.Clone(in.Ledger.Records) {
		if h := in.Kind.Handler(record.ID); h != nil && record.Target != "" && record.Target == in.target(h, from) {
			record.Target = in.target(h, to)
			in.put(h, record)
		}
	}
}

// owe makes a delete handler owed although its filters do not match.
func owe(in Input, h *registry.Handler) {
	if record := in.record(h); record.State == ledger.Idle {
		record.State = ledger.Owed
		in.put(h, record)
	}
}
