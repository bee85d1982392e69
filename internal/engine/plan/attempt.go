package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// maxPaths bounds the paths that a record remembers; more are cut to ancestors.
const maxPaths = 32

// Attempt is one try at a handler's work.
type Attempt struct {
	Handler *registry.Handler
	// Number is 1 on the first try.
	Number int
	// Started is when the first try began.
	Started time.Time
	// Old and Changes are set for an update. Old is zero for a first value.
	Old     snapshot.State
	Changes []snapshot.Change
	// Seen is the state that the handler was given. Left is that state with the
	// handler's own edits, which the caller adds as they are stored.
	Seen, Left snapshot.State

	began  time.Time
	nudge  string
	record ledger.Record
	run
}

// Begin starts an attempt at a due handler, and notes it in in.Ledger and
// in.Memory. in.Ledger must be the plan's.
func Begin(in Input, h *registry.Handler) *Attempt {
	record := in.record(h)
	if record.State == ledger.Failed {
		record.Attempts, record.Started = 0, 0
	}
	state := in.stateFor(h, record)
	a := &Attempt{
		Handler: h, Number: record.Attempts + 1, Started: record.Started.Time(),
		Seen: state, Left: state, began: in.Now, nudge: in.Object.Nudge,
	}
	if record.Started == 0 {
		a.Started = in.Now
	}
	if h.Cause == registry.Update {
		a.describeChange(in, &record)
	}
	if len(record.Steps) > 0 && record.StepsOn != a.stepsOn(in) {
		record.Steps, record.StepsOn = nil, ""
	}
	a.record = record
	switch h.Cause {
	case registry.Daemon:
		in.Memory.edit(h).Running = true
	case registry.Sync, registry.Timer:
		slot := in.Memory.edit(h)
		slot.poked, slot.againAt = false, time.Time{}
	}
	// Stored only if the call is slow. A crash then leaves the work owed.
	if h.Cause == registry.Update && record.State != ledger.Waiting && record.State != ledger.Retrying {
		record.State = ledger.Owed
		in.put(h, record)
	}
	return a
}

func (a *Attempt) describeChange(in Input, record *ledger.Record) {
	h, salt, base := a.Handler, in.Object.Salt, in.Ledger.Baseline(*record)
	var working []snapshot.Change
	if record.First || in.isBackfill(h, *record) {
		for _, path := range h.Fields {
			working = append(working, snapshot.Change{Path: path, New: a.Seen.Value(path)})
		}
		a.Changes = slices.Clone(working)
	} else {
		a.Old, working = base, salt.Diff(base, a.Seen, h.Fields)
		a.Changes = salt.Diff(base, a.Seen, append(outsideEssence(h.Fields), nil))
	}
	for _, text := range record.Paths {
		path, _ := fieldpath.Parse(text) // "" is the whole object
		if !slices.ContainsFunc(a.Changes, func(c snapshot.Change) bool { return path.Within(c.Path) }) {
			undone := snapshot.Change{Path: path}
			if len(path) > 0 {
				undone.Old, undone.New = a.Seen.Value(path), a.Seen.Value(path)
			}
			a.Changes = append(a.Changes, undone)
		}
	}
	slices.SortStableFunc(a.Changes, func(x, y snapshot.Change) int { return slices.Compare(x.Path, y.Path) })
	record.Paths = withPaths(record.Paths, working)
}

func withPaths(texts []string, changes []snapshot.Change) []string {
	paths := make([]fieldpath.Path, 0, len(texts)+len(changes))
	for _, text := range texts {
		path, _ := fieldpath.Parse(text)
		paths = append(paths, path)
	}
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	for depth := 8; ; depth-- {
		var merged []string
		for _, path := range paths {
			merged = append(merged, path[:min(depth, len(path))].String())
		}
		slices.Sort(merged)
		if merged = slices.Compact(merged); len(merged) <= maxPaths {
			return merged
		}
	}
}

// stepsOn identifies the state that stored steps are good for.
func (a *Attempt) stepsOn(in Input) string {
	if a.Handler.Cause != registry.Update && a.Handler.Cause != registry.Sync {
		return ""
	}
	return in.Object.Salt.Fingerprint(a.completedOn(), a.Handler.Fields)
}

// completedOn is the state that the attempt answers for. A handler's own edits
// are part of it, unless the handler asked by name to hear of those paths.
func (a *Attempt) completedOn() snapshot.State {
	if len(a.Handler.Fields) > 0 {
		return a.Seen
	}
	return a.Left
}

// finishStep notes that a step has succeeded.
func (a *Attempt) finishStep(in Input, id string, value json.RawMessage) {
	steps := map[string]json.RawMessage{id: value}
	maps.Copy(steps, a.record.Steps)
	a.record.Steps, a.record.StepsOn = steps, a.stepsOn(in)
	record := a.record
	if record.State == ledger.Idle || record.State == ledger.Failed {
		record.State = ledger.Owed
	}
	record.Started = ledger.At(a.Started)
	in.put(a.Handler, record)
	a.noteCreateProgress(in)
}

// noteCreateProgress makes sure that update handlers hear of every difference
// between the states that the parts of a creation saw, even one that is undone.
func (a *Attempt) noteCreateProgress(in Input) {
	if a.Handler.Cause != registry.Create || in.Ledger.Created {
		return
	}
	if in.Ledger.Settled.IsZero() {
		in.startBaseline(a.Left)
		return
	}
	for _, h := range in.Kind.Handlers {
		if h.Cause != registry.Update || len(h.Transitions) > 0 {
			continue
		}
		record := in.record(h)
		if changes := in.Object.Salt.Diff(in.Ledger.Baseline(record), a.Left, h.Fields); len(changes) > 0 {
			record.State, record.Paths = ledger.Owed, withPaths(record.Paths, changes)
			in.put(h, record)
		}
	}
}
