package engine

import (
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// maxConflicts is how many conflicts in a row a pass takes before it gives its worker up.
const maxConflicts = 10

// pass calls an object's due handlers and stores what came of them. If a write
// fails, the pass is kept and goes on later, so that no handler is called again.
type pass struct {
	kind *kind
	life *life

	// mu is held by the worker, except while a handler runs.
	mu    sync.Mutex
	draft *writer.Draft
	// facts are those of factsOn, and decodes is set once it is known to fit T.
	facts   plan.Object
	factsOn *object.Object
	decodes bool
	// foreign counts the changes by others that the pass has come across.
	foreign int

	events []event
	called []*registry.Handler
	// closing is a call that has ended, but whose edits are not stored yet.
	closing *call
	// saving is the running call whose changes are being written.
	saving *call
	// closed holds the calls that a refused write may yet turn into failures.
	closed []*call
	// progress is set while an outcome or step is not stored, and mustCommit if
	// that has to be mended before anything else is called.
	progress, mustCommit bool
	inCall               bool
	failures             int
	slow                 *time.Timer
	slowSince            time.Time

	// began is the cached version when the pass began or was taken up again,
	// and packed the form that it was in.
	began, packed    *object.Object
	paced, inherited bool
	// byEvent is set while an event handler's edits are not all written.
	byEvent bool

	wake    time.Time
	settled bool
	problem *problem
}

func (p *pass) run() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.kind.resource() == nil {
		return errNotServed
	}
	return p.persist(p.step)
}

// persist repeats a step until it is done, through conflicts and refused changes.
func (p *pass) persist(step func() (done bool, err error)) error {
	for conflicts := 0; ; {
		done, err := false, p.catchUp()
		if err == nil {
			done, err = step()
		}
		if refused, ok := errors.AsType[*writer.RefusedError](err); ok && p.retract(refused) {
			continue
		}
		if errors.Is(err, writer.ErrStale) && conflicts < maxConflicts {
			conflicts++
		} else if done || err != nil {
			return err
		}
	}
}

// catchUp moves the draft onto the newest known version.
func (p *pass) catchUp() error {
	k, l := p.kind, p.life
	k.mu.Lock()
	newest, gone := l.object, l.missing || l.ended
	var pokes []*registry.Handler
	if l.more != nil {
		pokes, l.more.pokes = l.more.pokes, nil
	}
	k.mu.Unlock()
	if gone {
		return writer.ErrGone
	}
	for _, h := range pokes {
		l.memory.Poke(h)
	}
	switch {
	case p.draft == nil:
		p.draft = k.writer.Open(newest, &l.writes, p)
	case !newest.Same(p.draft.Base()):
		p.draft.Rebase(newest)
	}
	if base := p.draft.Base(); l.seen != base {
		if l.seen != nil && l.seen.ResourceVersion != base.ResourceVersion {
			p.foreign++
			l.memory.EndWaits()
			p.pokeForStatus(l.seen, base)
		}
		l.seen, p.decodes = base, false
	}
	return nil
}

// Wrote is part of writer.Observer.
func (p *pass) Wrote(o *object.Object) {
	p.life.seen = o
	p.kind.wrote(p.life, o, p.byEvent)
}

// Read is part of writer.Observer.
func (p *pass) Read(o *object.Object) { p.kind.read(p.life, o) }

// HasProgress is part of writer.Observer.
func (p *pass) HasProgress() bool { return p.progress || p.inCall }

// step does the next thing that the object needs.
func (p *pass) step() (done bool, err error) {
	if p.closing != nil {
		return false, p.close()
	}
	held := p.isHeldBack()
	if held {
		p.events = nil
	}
	if len(p.events) > 0 && !p.mustCommit && p.kind.engine.running.Err() == nil {
		p.callForEvent()
		return false, nil
	}
	if held && !p.progress {
		p.stopDaemons(nil)
		p.settled = true
		return true, nil
	}
	if err := p.migrate(); err != nil {
		return false, err
	}
	before := p.draft.Ledger
	next, problem := p.makePlan()
	if problem == nil {
		problem = p.checkDecodes(next)
	}
	if problem == nil {
		if p.mustCommit || held {
			return false, p.mend(next, held)
		}
		done, err = p.follow(next)
		if !errors.As(err, &problem) {
			return done, err
		}
	}
	p.draft.Ledger = before
	return true, p.fail(problem)
}

// mend stores the progress that an earlier write failed to.
func (p *pass) mend(next plan.Plan, held bool) error {
	err := p.commit(p.ready(next))
	// A write that keeps failing must not keep the delete handlers from running.
	if err == nil || p.facts.Deleting && !held && isLasting(err) {
		p.mustCommit, err = false, nil
	}
	return err
}

func isLasting(err error) bool {
	_, refused := errors.AsType[*writer.RefusedError](err)
	return !refused && !errors.Is(err, writer.ErrStale) && !errors.Is(err, writer.ErrGone)
}

// follow takes the first step of a plan.
func (p *pass) follow(next plan.Plan) (done bool, err error) {
	p.stopDaemons(next.Standings)
	if moved, err := p.finishTakeover(next); moved || err != nil {
		return false, err
	}
	if next.Finalizer == plan.Add || next.Finalizer == plan.Leave && p.draft.LacksHeldLabel() {
		return false, p.addFinalizer()
	}
	h, again := p.due(next)
	if h != nil {
		if called, err := p.callDue(h, next); called || err != nil {
			return false, err
		}
	}
	if h == nil && !again && (next.Finalizer == plan.Remove || next.Forget) {
		return p.release(next)
	}
	planned := p.draft.Base()
	// An object on its way out that we do not hold is written to only for a handler's sake.
	if !p.facts.Deleting || p.facts.HasFinalizer || p.draft.HasChanges() || p.progress && p.draft.LedgerUnsaved() {
		if err := p.commit(p.ready(next)); err != nil {
			return false, err
		}
	}
	p.kind.count(p.life, gaugesOf(p.kind, next, planned, p.facts.HasFinalizer))
	p.wake, p.settled = next.Wake(), !slices.ContainsFunc(next.Standings, isUnderway)
	// Filters may read what the write has added to the status, and its echo wakes nothing.
	if again || p.kind.readsStatus && p.draft.Base() != planned {
		p.wake, p.settled = p.kind.engine.Now(), false
	}
	return true, nil
}

func isUnderway(s plan.Standing) bool {
	return s.Phase == plan.Due || s.Phase == plan.Later && s.Record.State != ledger.Idle
}

// due returns the first handler to call. Each has one call per pass, so that its
// outcome is stored and other objects get their turn; again says that one is due anew.
func (p *pass) due(next plan.Plan) (h *registry.Handler, again bool) {
	for _, s := range next.Standings {
		switch {
		case s.Phase != plan.Due:
		case slices.Contains(p.called, s.Handler):
			again = true
		case s.Handler.Cause != registry.Sync || p.kind.engine.families.Ready(s.Handler, p.life.key.Namespace):
			return s.Handler, false
		}
	}
	return nil, again
}

func (p *pass) addFinalizer() error {
	if p.draft.Ledger != nil && !p.facts.Deleting {
		if _, err := p.draft.CheckRoom(p.kind.engine.writes); err != nil {
			return err
		}
	}
	defer p.pace()()
	return p.draft.SetFinalizer(p.kind.engine.writes, true, nil)
}

// release removes the finalizer and, from an object that stays, the ledger.
func (p *pass) release(next plan.Plan) (done bool, err error) {
	ctx := p.kind.engine.writes
	// An object that is about to go needs no record of why.
	if !p.facts.Deleting || p.draft.HasOtherFinalizers() && p.draft.Pending(p.ready(next)) && p.isWorthRecording(next) {
		if err := p.commit(p.ready(next)); err != nil && (!p.facts.Deleting || !isLasting(err)) {
			return false, err
		}
	}
	if next.Finalizer == plan.Remove {
		resume := p.pace()
		err := p.draft.SetFinalizer(ctx, false, nil)
		resume()
		if err != nil && isLasting(err) {
			_ = p.commit(p.ready(next)) // so that a restart repeats nothing; err is what matters
		}
		if err != nil || !p.facts.Deleting {
			return false, err
		}
		p.kind.count(p.life, nil)
		p.settled = true
		return true, nil
	}
	if err := p.draft.Forget(ctx); err != nil {
		return false, err
	}
	p.life.memory, p.factsOn = plan.Memory{}, nil
	return false, nil
}

// isWorthRecording reports whether a deletion leaves more to show than the
// finalizer's absence does.
func (p *pass) isWorthRecording(next plan.Plan) bool {
	stored := p.draft.Found().Ledger
	return p.draft.HasChanges() || slices.ContainsFunc(next.Standings, func(s plan.Standing) bool {
		was := stored.Record(s.Handler.ID).State
		return s.Handler.Cause == registry.Delete && s.Record.State != was && (s.Handler.NoFinalizer || was.Unfinished() && was != ledger.Owed)
	})
}

func (p *pass) commit(ready metav1.Condition) error {
	if p.paced && p.draft.Pending(ready) {
		defer p.pace()()
	}
	if err := p.draft.Commit(p.kind.engine.writes, ready); err != nil {
		return err
	}
	p.progress, p.byEvent, p.closed, p.failures, p.slowSince = false, false, nil, 0, time.Time{}
	return nil
}

// pace waits for a paced pass's turn at the server, and returns the func that ends it.
func (p *pass) pace() (resume func()) {
	if !p.paced {
		return func() {}
	}
	turns := p.kind.engine.backlogWrites
	turns <- struct{}{}
	return func() { <-turns }
}
