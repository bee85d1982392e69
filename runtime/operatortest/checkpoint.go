package operatortest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/endstate"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

const (
	// stillness is how long a state must last to be the clean run's, or a final one.
	stillness = 400 * time.Millisecond
	// restlessAfter is when a wait of the clean run is taken to be in mid-call.
	restlessAfter = 10 * time.Second
	// stuckAfter is how long an idle operator has to mend a difference.
	stuckAfter = 10 * time.Second
)

const theEnd = "the end"

// checkpoint is where the clean run stood at one wait.
type checkpoint struct {
	// state is nil if the operator was in the middle of something.
	state endstate.State
	// patient is set if it was settled, or had nothing left but to wait.
	settled, patient bool
}

func (r *trial) normalizer() endstate.Normalizer {
	return r.env.journal.normalizer(r.env.Namespace)
}

func (r *trial) describe(s survey) endstate.State {
	r.env.T.Helper()
	state, normalizer := endstate.State{}, r.normalizer()
	for _, object := range s.present {
		if !r.ignoredKinds[object.GetKind()] {
			state.AddObject(normalizer, object, slices.Concat(r.ignoredPaths[object.GetKind()], timerResults(r.env.handled(object)), r.env.rolloutPaths(object)))
		}
	}
	for i, snapshot := range r.outside {
		value, err := jsondoc.Value(snapshot(r.env))
		if err != nil {
			r.env.T.Fatalf("the snapshot given to Outside: %v", err)
		}
		state.AddValue(normalizer, strings.TrimSuffix(fmt.Sprint("outside ", i+1), " 1"), value)
	}
	return state
}

// timerResults are left out because a restart changes when timers run.
func timerResults(kind *registry.Kind) (paths []fieldpath.Path) {
	if kind == nil {
		return nil
	}
	for _, h := range kind.Handlers {
		if h.Cause == registry.Timer && len(h.ResultPath) > 0 {
			paths = append(paths, slices.Concat(fieldpath.Path{"status"}, h.ResultPath))
		}
	}
	return paths
}

func (r *trial) afterWait(what string) {
	if r == nil {
		return
	}
	r.env.T.Helper()
	at := len(r.checkpoints)
	switch {
	case r.clean == nil:
		r.checkpoints = append(r.checkpoints, r.record(restlessAfter))
	case at == len(r.clean.checkpoints)-1:
		r.env.T.Fatalf("%s: the scenario waits more often than in the clean run: make its waits the same each time", r.fault)
	default:
		r.checkpoints = append(r.checkpoints, r.clean.checkpoints[at])
		r.reach(r.checkpoints[at], fmt.Sprintf("wait %d (for %s)", at+1, what), lull)
	}
	r.beginStretch()
}

func (r *trial) finish() {
	e := r.env
	e.T.Helper()
	r.beforeWait()
	if r.clean != nil {
		r.reach(r.clean.checkpoints[len(r.clean.checkpoints)-1], theEnd, stillness)
		return
	}
	last := r.record(kit.Patience)
	if last.state == nil {
		e.T.Fatalf("the operator does not go quiet at the end of the clean run\n%s", e.explain())
	}
	r.checkpoints = append(r.checkpoints, last)
}

// record waits for the clean run to come to rest.
func (r *trial) record(limit time.Duration) checkpoint {
	e := r.env
	e.T.Helper()
	var last endstate.State
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		if e.journal.quiet() < lull {
			time.Sleep(lull / 4)
			continue
		}
		s := e.survey()
		found := checkpoint{r.describe(s), e.unsettled(s, false) == nil, e.unsettled(s, true) == nil}
		atRest := found.settled || found.patient || e.journal.hasDelay(func(delay) bool { return true }) || e.process.Load() == nil
		// The journal sees neither daemons nor the outside world, so the state must last too.
		lasted := last != nil && len(found.state.Diff(last)) == 0
		if atRest && lasted && e.garbage(s) == nil && e.journal.quiet() >= stillness {
			return found
		}
		last = found.state
		time.Sleep(stillness)
	}
	return checkpoint{}
}

// reach waits until the run is where the clean one was, and has been quiet for a while.
func (r *trial) reach(want checkpoint, where string, quiet time.Duration) {
	e := r.env
	e.T.Helper()
	if want.state == nil {
		return
	}
	began := time.Now()
	e.poll(fmt.Sprintf("the clean run's state at %s, with %s", where, r.fault), skipInjected, func() error {
		if e.journal.quiet() < quiet {
			return errBusy
		}
		s := e.survey()
		var unfinished error
		if want.settled || want.patient {
			unfinished = e.unsettled(s, !want.settled)
		} else if e.process.Load() != nil {
			unfinished = e.unready()
		}
		lines := r.describe(s).Diff(want.state)
		if len(lines) == 0 {
			if e.journal.quiet() < quiet {
				return errBusy
			}
			return unfinished
		}
		difference := errors.New("the state differs from the clean run's:\n  " + strings.Join(lines, "\n  "))
		if cmp.Or(unfinished, e.garbage(s)) == nil && min(e.journal.quiet(), time.Since(began)) > stuckAfter {
			e.T.Fatalf("%s: at %s, %v\n%s", r.fault, where, difference, r.advice())
		}
		return difference
	})
}

func (r *trial) advice() string {
	if r.fault.kind == noFault {
		return "The scenario differs from run to run by itself: pass what is random to operatortest.Ignore."
	}
	return "A handler may be called again for work that it has done, and may not see every event."
}
