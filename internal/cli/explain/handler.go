package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

const maxPathsShown = 8

// unrecorded describes the handlers whose state only the running process has.
var unrecorded = map[registry.Cause]string{
	registry.Event:  "called for each watch event; see the log",
	registry.Resume: "called once per start of the operator; see the log",
	registry.Daemon: "only the operator's process knows whether it runs; see the log",
	registry.Timer:  "no failure is stored; only the operator's process knows the last and next run",
	registry.Sync:   "no failure is stored; only the operator's process knows whether it is due",
}

// stand gives a handler's state in a word or two, and the reason for it.
func (e *explanation) stand(s plan.Standing) (state, details string) {
	note, isUnrecorded := unrecorded[s.Handler.Cause]
	switch {
	case s.Handler.Cause == registry.Event:
		return "unknown", note
	case s.Phase == plan.Unmatched && s.Handler.HoldsFinalizer() && !e.facts.HasFinalizer:
		return string(plan.Dormant), "the object does not have the operator's finalizer"
	case s.Phase == plan.Unmatched:
		return string(s.Phase), "the object does not pass its filters"
	case s.Phase == plan.Dormant && s.Handler.Cause != registry.Delete:
		return string(s.Phase), "the object is being deleted or released"
	case s.Phase == plan.Dormant && s.Record.State != ledger.Idle:
		return string(s.Phase), "owed when the object is deleted"
	case s.Phase == plan.Dormant:
		return string(s.Phase), "the object is not being deleted"
	case s.Phase == plan.Blocked && s.Handler.HoldFor != nil && s.Handler.HoldFor.Resource != nil:
		return string(s.Phase), "until the thing of " + s.Why + " is gone, or need not be deleted"
	case s.Phase == plan.Blocked && s.Handler.HoldFor != nil:
		return string(s.Phase), "until " + s.Why + " says that the object is finalized"
	case s.Phase == plan.Blocked:
		return string(s.Phase), "until " + s.Why + " succeeds"
	case e.isObstructed(s):
		return string(plan.Obstructed), e.safe(e.obstacles[s.Handler])
	case s.Record.State == ledger.Waiting && s.Record.Reason != "":
		return "waiting", s.Record.Reason
	case s.Record.State == ledger.Waiting:
		return "waiting", "only the operator's process knows when it is called again"
	case s.Phase == plan.Resting && s.Handler.BestEffort:
		return string(s.Phase), "gave up, and holds nothing back; an edit or the retry command revives it"
	case s.Phase == plan.Resting:
		return string(s.Phase), "gave up; an edit or the retry command revives it"
	case isUnrecorded && s.Record.State == ledger.Idle:
		return "unknown", note
	case s.Phase == plan.Later:
		return "retrying", fmt.Sprintf("next try at %s (in %v)", stamp(s.At), s.At.Sub(e.now).Round(time.Second))
	case s.Phase == plan.Due && s.Why == plan.IsBackfilled:
		return "backfill", "the object was created without it; a call may be under way, or wait for its turn"
	case s.Phase == plan.Due:
		return "due", s.Why + e.changedPaths(s) + "; a call may be under way"
	case s.Handler.Cause == registry.Update && s.Record.Changes == 0:
		return string(plan.Dormant), "it has had no change to handle"
	case s.Handler.Cause == registry.Update:
		return string(s.Phase), fmt.Sprintf("changes handled: %d", s.Record.Changes)
	case s.Handler.Cause == registry.Create && s.Record.State == ledger.Idle && !e.kind.HasResultOf(s.Handler, e.object):
		return string(plan.Dormant), "the object is created; the ledger does not say whether this build's handler took part"
	}
	return string(s.Phase), "it is not called again"
}

// changedPaths names, but never shows, what an update handler has yet to handle.
func (e *explanation) changedPaths(s plan.Standing) string {
	if s.Handler.Cause != registry.Update || e.plan.Ledger == nil {
		return ""
	}
	paths := slices.Clone(s.Record.Paths)
	if base := e.plan.Ledger.Baseline(s.Record); !base.IsZero() {
		for _, change := range e.facts.Salt.Diff(base, e.facts.State, s.Handler.Fields) {
			paths = append(paths, change.Path.String())
		}
	}
	slices.Sort(paths)
	paths = slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return ""
	}
	if len(paths) > maxPathsShown {
		paths = append(paths[:maxPathsShown], fmt.Sprintf("%d more", len(paths)-maxPathsShown))
	}
	return " (" + e.safe(strings.Join(paths, ", ")) + ")"
}

// history tells what has been tried of a piece of work that is not finished.
func (e *explanation) history(record ledger.Record) (lines []string) {
	if !record.State.Unfinished() {
		return nil
	}
	if record.Attempts > 0 {
		lines = append(lines, fmt.Sprintf("failed attempts: %d, since %s", record.Attempts, stamp(record.Started.Time())))
	}
	switch {
	case record.State == ledger.Waiting:
		lines = append(lines, "waiting for: "+e.safe(record.Message))
	case record.Message != "":
		lines = append(lines, "last error: "+e.safe(record.Message))
	}
	if len(record.Steps) > 0 {
		lines = append(lines, "steps done: "+e.safe(strings.Join(slices.Sorted(maps.Keys(record.Steps)), ", ")))
	}
	return lines
}

// backfill marks work that is for an object which was created without the handler, once it has begun.
func backfill(s plan.Standing) []string {
	if s.Backfill && s.Why != plan.IsBackfilled && s.Phase != plan.Unmatched {
		return []string{"this is a backfill, and holds up no other handler"}
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
