package plan_test

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/timer"
)

// TestMain fixes the seed, unless -rapid.seed gives another.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "20", "rapid.checks": "500", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type spec struct{ size, color int }

func (s spec) state() snapshot.State {
	return snapshot.State{Essence: fmt.Sprintf(`{"spec":{"color":%d,"size":%d}}`, s.color, s.size)}
}

// through is what a handler can tell apart.
func (s spec) through(h *registry.Handler) spec {
	if len(h.Fields) > 0 {
		s.color = 0
	}
	return s
}

// history is the test's own account of one handler, kept apart from the ledger.
type history struct {
	succeeded  bool
	on         spec
	unfinished bool
	failures   int
	failedOn   spec
	gaveUp     bool
	notBefore  time.Time
}

// world is one object, one operator and the API server between them.
type world struct {
	kind    *registry.Kind
	digests bool
	now     time.Time

	spec                      spec
	deleting, finalizer, gone bool
	storedLedger              string
	storedHistory             map[string]history

	ledger  *ledger.Ledger
	memory  plan.Memory
	history map[string]history
}

func newWorld(t *rapid.T) *world {
	w := &world{kind: &registry.Kind{}, digests: rapid.Bool().Draw(t, "digests"), now: time.Unix(1e9, 0), history: map[string]history{}}
	for _, cause := range []registry.Cause{registry.Create, registry.Update, registry.Delete, registry.Timer} {
		for i := range rapid.IntRange(0, 3).Draw(t, cause.String()+" handlers") {
			h := &registry.Handler{
				ID: fmt.Sprint(cause, i), Cause: cause, Schedule: timer.Every(time.Hour),
				MaxAttempts: rapid.IntRange(0, 2).Draw(t, "max attempts"),
				BestEffort:  cause == registry.Delete && rapid.Bool().Draw(t, "best effort"),
			}
			if cause == registry.Update && rapid.Bool().Draw(t, "field") {
				h.Fields = []fieldpath.Path{{"spec", "size"}}
			}
			if i > 0 && cause != registry.Timer && rapid.Bool().Draw(t, "after") {
				h.After = []string{fmt.Sprint(cause, i-1)}
			}
			w.kind.Handlers = append(w.kind.Handlers, h)
		}
	}
	w.kind.Handlers = rapid.Permutation(w.kind.Handlers).Draw(t, "order")
	return w
}

func (w *world) input() plan.Input {
	w.memory.Observe(w.spec.state(), w.now)
	return plan.Input{Kind: w.kind, Ledger: w.ledger, Memory: &w.memory, Now: w.now, Object: plan.Object{
		UID: "uid", Salt: "salt", State: w.spec.state(), Deleting: w.deleting, HasFinalizer: w.finalizer,
		Matches: slices.Repeat([]bool{true}, len(w.kind.Handlers)),
	}}
}

func (w *world) edit(t *rapid.T) {
	w.spec = spec{rapid.IntRange(0, 2).Draw(t, "size"), rapid.IntRange(0, 1).Draw(t, "color")}
	w.memory.EndWaits()
}

func (w *world) remove(*rapid.T) { w.deleting, w.gone = true, !w.finalizer }

func (w *world) store(t *rapid.T) {
	if w.ledger == nil {
		return
	}
	text, _, err := w.ledger.Encode(ledger.Limits{Room: ledger.MaxSize, DigestsOnly: w.digests, Salt: "salt", Watched: w.kind.WatchedPaths()})
	if err != nil {
		t.Fatal(err)
	}
	w.storedLedger, w.storedHistory = text, maps.Clone(w.history)
}

// restart loses whatever was not stored.
func (w *world) restart(t *rapid.T) {
	w.ledger, w.memory, w.history = nil, plan.Memory{}, map[string]history{}
	maps.Copy(w.history, w.storedHistory)
	if w.storedLedger != "" {
		var err error
		if w.ledger, err = ledger.Decode(w.storedLedger); err != nil {
			t.Fatal(err)
		}
	}
}

func (w *world) of(cause registry.Cause) []*registry.Handler {
	return slices.DeleteFunc(slices.Clone(w.kind.Handlers), func(h *registry.Handler) bool { return h.Cause != cause })
}

// step does what the engine would do next, and reports whether there was anything.
func (w *world) step(t *rapid.T, verdict func() plan.Verdict, meanwhile func()) bool {
	if w.gone {
		return false
	}
	in := w.input()
	before := in.Ledger.Clone()
	next := plan.Make(in)
	if !in.Ledger.Equal(before) {
		t.Fatal("Make changed its input")
	}
	w.ledger = next.Ledger
	due := slices.IndexFunc(next.Standings, func(s plan.Standing) bool { return s.Phase == plan.Due })
	switch {
	case next.Finalizer == plan.Add:
		w.finalizer = true
	case due >= 0:
		w.call(t, next.Standings[due].Handler, verdict(), meanwhile)
	case next.Finalizer == plan.Remove:
		w.checkRelease(t)
		w.finalizer, w.gone = false, true
	default:
		w.checkNothingOverdue(t, next)
		return false
	}
	return true
}

func (w *world) call(t *rapid.T, h *registry.Handler, verdict plan.Verdict, meanwhile func()) {
	attempt, seen, past := plan.Begin(w.input(), h), w.spec, w.history[h.ID]
	t.Logf("call %s on %v: %s", h.ID, seen, verdict)
	w.checkCall(t, attempt, past)
	meanwhile()
	outcome := attempt.Judge(map[plan.Verdict]error{
		plan.Retries: &registry.DelayError{Delay: time.Minute, Err: io.EOF}, plan.Waits: &registry.WaitError{Delay: time.Minute},
		plan.GaveUp: &registry.PermanentError{Err: io.EOF},
	}[verdict], w.now)
	attempt.Finish(w.input(), outcome)

	if past.gaveUp {
		past.failures = 0
	}
	past.unfinished, past.gaveUp, past.notBefore = true, outcome.Verdict == plan.GaveUp, time.Time{}
	switch outcome.Verdict {
	case plan.Succeeded:
		past = history{succeeded: true, on: seen}
	case plan.Retries, plan.GaveUp:
		past.failures, past.failedOn, past.notBefore = past.failures+1, seen, w.now.Add(time.Minute)
		if want := verdict == plan.GaveUp || past.failures >= h.MaxAttempts && h.MaxAttempts > 0; past.gaveUp != want {
			t.Fatalf("promise 7: after %d failures of at most %d, gave up is %v", past.failures, h.MaxAttempts, past.gaveUp)
		}
	case plan.Waits, plan.Interrupted:
	}
	w.history[h.ID] = past
}

func (w *world) checkCall(t *rapid.T, attempt *plan.Attempt, past history) {
	h := attempt.Handler
	if (h.Cause == registry.Delete) != w.deleting {
		t.Fatalf("promise 13: %s was called while deleting is %v", h.ID, w.deleting)
	}
	if !w.finalizer && len(w.of(registry.Delete)) > 0 {
		t.Fatalf("promise 12: %s was called without the finalizer", h.ID)
	}
	if past.succeeded && (h.Cause&(registry.Create|registry.Delete) != 0 ||
		h.Cause == registry.Update && !past.unfinished && past.on.through(h) == w.spec.through(h)) {
		t.Fatalf("promise 2: %s was called again", h.ID)
	}
	for _, create := range w.of(registry.Create) {
		if h.Cause&(registry.Update|registry.Timer) != 0 && !w.history[create.ID].succeeded {
			t.Fatalf("promise 4: %s was called before %s succeeded", h.ID, create.ID)
		}
	}
	if blocker := w.blocker(h); blocker != "" {
		t.Fatalf("promise 4: %s was called before %s", h.ID, blocker)
	}
	if !past.notBefore.IsZero() && past.failedOn == w.spec && (past.gaveUp || w.now.Before(past.notBefore)) {
		t.Fatalf("promise 7: %s was retried too soon", h.ID)
	}
	if want := past.failures + 1; attempt.Number != want && !past.gaveUp || past.gaveUp && attempt.Number != 1 {
		t.Fatalf("promise 7: attempt %d follows %d failures", attempt.Number, past.failures)
	}
	if h.Cause == registry.Update && len(attempt.Changes) == 0 {
		t.Fatalf("promise 5: %s was called with an empty diff", h.ID)
	}
}

func (w *world) abandoned(h *registry.Handler) bool {
	past := w.history[h.ID]
	return h.BestEffort && past.gaveUp && past.failedOn == w.spec
}

// blocker is a handler named in After that is known to have work left.
func (w *world) blocker(h *registry.Handler) string {
	for _, id := range h.After {
		past := w.history[id]
		if (past.unfinished || !past.succeeded && h.Cause != registry.Update) && !w.abandoned(w.kind.Handler(id)) {
			return id
		}
	}
	return ""
}

func (w *world) checkRelease(t *rapid.T) {
	for _, h := range w.of(registry.Delete) {
		if !w.deleting || !w.history[h.ID].succeeded && !w.abandoned(h) {
			t.Fatalf("promise 12: the finalizer went before %s was done", h.ID)
		}
	}
}

// checkNothingOverdue makes sure that a failure holds back only what it may.
func (w *world) checkNothingOverdue(t *rapid.T, next plan.Plan) {
	creating := slices.ContainsFunc(w.of(registry.Create), func(h *registry.Handler) bool { return !w.history[h.ID].succeeded })
	for _, h := range w.kind.Handlers {
		past := w.history[h.ID]
		if (h.Cause == registry.Delete) != w.deleting || creating && h.Cause&(registry.Update|registry.Timer) != 0 ||
			w.blocker(h) != "" || h.Cause == registry.Update && len(h.After) > 0 {
			continue
		}
		switch {
		case h.Cause&(registry.Create|registry.Delete) != 0 && !past.succeeded && !past.unfinished:
			t.Fatalf("promises 4 and 13: %s has never been called", h.ID)
		case past.notBefore.IsZero():
		case past.failedOn != w.spec:
			t.Fatalf("promise 7: an edit did not retry %s", h.ID)
		case !past.gaveUp && (next.Wake().IsZero() || next.Wake().After(past.notBefore) || !past.notBefore.After(w.now)):
			t.Fatalf("promise 7: %s is due at %v, but the plan wakes at %v", h.ID, past.notBefore, next.Wake())
		}
	}
}

// quiesce lets every handler succeed, and checks where that ends.
func (w *world) quiesce(t *rapid.T) {
	for range 3 {
		w.now = w.now.Add(2 * time.Minute)
		for steps := 0; w.step(t, func() plan.Verdict { return plan.Succeeded }, func() {}); steps++ {
			if steps > 3*len(w.kind.Handlers)+2 {
				t.Fatal("the planner does not come to rest")
			}
		}
	}
	if slices.ContainsFunc(w.kind.Handlers, func(h *registry.Handler) bool { return w.history[h.ID].gaveUp && !w.abandoned(h) }) || w.gone {
		return
	}
	if w.deleting {
		t.Fatal("promise 13: the finalizer is stuck")
	}
	creates := w.of(registry.Create)
	for _, h := range w.of(registry.Update) {
		past := w.history[h.ID]
		sawItAll := !slices.ContainsFunc(creates, func(c *registry.Handler) bool { return w.history[c.ID].on.through(h) != w.spec.through(h) })
		if past.unfinished || past.succeeded && past.on.through(h) != w.spec.through(h) || !past.succeeded && !sawItAll {
			t.Fatalf("promise 5: %s has not completed on %v", h.ID, w.spec)
		}
	}
}

func TestPlannerKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		step := func(t *rapid.T) {
			w.step(t, func() plan.Verdict {
				return rapid.SampledFrom([]plan.Verdict{plan.Succeeded, plan.Succeeded, plan.Succeeded, plan.Retries, plan.Waits, plan.GaveUp}).Draw(t, "verdict")
			}, func() {
				if rapid.IntRange(0, 4).Draw(t, "edit in mid-call") == 4 {
					w.edit(t)
				}
			})
		}
		t.Repeat(map[string]func(*rapid.T){
			"step": step, "step again": step, "step once more": step,
			"step and store": func(t *rapid.T) { step(t); w.store(t) },
			"edit":           w.edit,
			"store":          w.store,
			"restart":        w.restart,
			"time passes": func(t *rapid.T) {
				w.now = w.now.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second)
			},
			"delete, rarely": func(t *rapid.T) {
				if !w.deleting && rapid.IntRange(0, 5).Draw(t, "delete") == 5 {
					w.remove(t)
				}
			},
		})
		w.quiesce(t)
	})
}
