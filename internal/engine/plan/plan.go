package plan

import (
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Input is everything that a plan follows from.
type Input struct {
	Kind   *registry.Kind
	Object Object
	// Ledger is nil if the object has none of its own.
	Ledger *ledger.Ledger
	Memory *Memory
	Now    time.Time
	// Obstacles is nil, or has an entry for each of the kind's handlers.
	Obstacles []Obstacle
}

// Phase is where a handler stands.
type Phase string

// The phases.
const (
	Unmatched Phase = "not matching"
	Settled   Phase = "done"
	// Dormant handlers have no part in this stage of the object's life.
	Dormant Phase = "not due"
	Due     Phase = "due"
	// Blocked handlers have work, but must wait for others.
	Blocked Phase = "blocked"
	// Obstructed handlers have work, but must wait for something beyond the object.
	Obstructed Phase = "waiting"
	// Later handlers have a retry, a wait or a timer run ahead of them.
	Later Phase = "scheduled"
	// Resting handlers have given up until the object changes.
	Resting Phase = "failed"
	Running Phase = "running"
)

// Standing is one handler's place in a plan.
type Standing struct {
	Handler *registry.Handler
	Record  ledger.Record
	Phase   Phase
	// Why is the reason for Due, or what holds up Blocked.
	Why string
	// At is when Later ends, when a Due timer was to run, or when a Settled sync handler asked to be called again.
	At       time.Time
	Obstacle Obstacle
	// Backfill is set if the work is for an object that was created without the handler.
	Backfill bool
}

// Plan is what an object is owed now.
type Plan struct {
	// Ledger is the input's, brought up to date, or nil if none is needed.
	Ledger    *ledger.Ledger
	Finalizer Finalizer
	// Forget asks for the ledger to be erased, after the finalizer is gone.
	Forget bool
	// Standings has an entry for each of the kind's handlers, in their order.
	Standings []Standing
}

// Make plans. It changes nothing that in refers to.
func Make(in Input) Plan {
	p := planner{Input: in, standings: make([]Standing, len(in.Kind.Handlers))}
	p.Ledger = in.Ledger.Clone()
	p.openLedger()
	ending := in.Object.Deleting || p.Ledger != nil && p.Ledger.Leaving
	for i, h := range in.Kind.Handlers {
		if p.takesPart(h, ending) {
			p.standings[i] = p.stand(i, h)
		} else {
			p.standings[i] = Standing{Handler: h, Record: p.record(h), Phase: Dormant}
		}
	}
	p.block(ending)
	plan := Plan{Ledger: p.Ledger, Standings: p.standings, Finalizer: p.finalizer(ending)}
	plan.Forget = ending && !in.Object.Deleting && (plan.Finalizer == Remove || !in.Object.HasFinalizer)
	if !ending {
		p.settle()
	}
	if in.Object.HasPeers {
		p.markUncounted()
	}
	return plan
}

// takesPart reports whether a handler has a part in this stage of the object's life.
// Event handlers never do: they follow events, not records.
func (p *planner) takesPart(h *registry.Handler, ending bool) bool {
	switch o := p.Object; {
	case o.Gone:
		return h.Cause == registry.Delete && h.HoldFor == nil
	case h.WhileDeleting && o.Deleting:
		return true
	case h.Resource != nil && h.Hold != nil && ending:
		return p.Kind.Unmatched == registry.CleanUpAndRelease
	}
	return h.Cause != registry.Event && ending == (h.Cause == registry.Delete)
}

type planner struct {
	Input
	standings []Standing
	// unadmitted is set while an obstacle keeps the object's first handlers from being called.
	unadmitted bool
}

// Wake is when the plan will next change by time alone, or zero for never.
func (p Plan) Wake() (wake time.Time) {
	for _, s := range p.Standings {
		if (s.Phase == Later || s.Phase == Settled && !s.At.IsZero()) && (wake.IsZero() || s.At.Before(wake)) {
			wake = s.At
		}
	}
	return wake
}

// Unfinished reports whether the handler has work that others must wait for.
func (s Standing) Unfinished() bool {
	switch s.Phase {
	case Due, Blocked, Obstructed, Later:
		return true
	case Resting:
		return !s.Handler.BestEffort
	case Unmatched, Settled, Dormant, Running:
	}
	return false
}

func (p *planner) anyUnfinished(causes registry.Cause) *registry.Handler {
	for _, s := range p.standings {
		if s.Handler.Cause&causes != 0 && s.Unfinished() && !s.Backfill {
			return s.Handler
		}
	}
	return nil
}

// block makes the handlers wait that must: for creation, for After, or for an obstacle.
func (p *planner) block(ending bool) {
	creating := p.anyUnfinished(registry.Create)
	for i := range p.standings {
		s := &p.standings[i]
		if s.Phase != Due && s.Phase != Later {
			continue
		}
		first := creating
		if first == nil || s.Handler.Cause == registry.Create {
			first = p.predecessor(s.Handler, ending)
		}
		switch {
		case first != nil:
			s.Phase, s.Why = Blocked, first.ID
		case s.Phase == Due && p.Obstacles != nil && p.Obstacles[i].exists():
			s.Phase, s.Obstacle = Obstructed, p.Obstacles[i]
		case p.unadmitted:
			s.Phase, s.Why = Blocked, "the object's first handlers"
		}
	}
}

// predecessor is a handler that h has to wait for, or nil.
func (p *planner) predecessor(h *registry.Handler, ending bool) (first *registry.Handler) {
	for _, other := range p.standings {
		waits := slices.Contains(h.After, other.Handler.ID) && other.Record.Reason != names.ReasonDrifted // such a thing is usable
		if h.Resource != nil && ending {
			waits = slices.Contains(h.Resource.DeletedAfter, other.Handler.HoldFor)
		}
		if waits && other.Unfinished() {
			first = other.Handler
		}
	}
	return first
}
