package engine

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/facts"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// problem is a reason that an object cannot be handled as it is.
type problem struct {
	reason string
	err    error
}

func (p *problem) Error() string { return p.err.Error() }

func noRoom(err error) *problem {
	return &problem{"NoRoomForLedger", fmt.Errorf("%w, so its handlers are not called: make the object or its annotations smaller", err)}
}

// isHeldBack reports whether no handler may be called at all.
func (p *pass) isHeldBack() bool {
	if err := p.draft.Found().Err; errors.Is(err, ledger.ErrNewer) {
		p.problem, p.progress = &problem{"NewerLedger", fmt.Errorf("%w, so the object is left alone: upgrade the operator", err)}, false
		return true
	}
	return p.draft.Base().Annotation(p.kind.engine.Name.Paused()) == "true"
}

func (p *pass) input() plan.Input {
	return plan.Input{Kind: p.kind.Kind, Object: p.facts, Ledger: p.draft.Ledger, Memory: &p.life.memory, Now: p.kind.engine.Now()}
}

// gather brings the facts up to date with the draft.
func (p *pass) gather() *problem {
	k, base, view := p.kind, p.draft.Base(), p.draft.Base()
	if k.readsStatus {
		view = p.draft.View()
	}
	if p.factsOn != view {
		gathered, err := facts.Gather(k.Kind, k.engine.Name, base, view)
		if p.facts = gathered; err != nil {
			p.factsOn = nil
			return &problem{"BadObject", err}
		}
		p.factsOn = view
	}
	p.facts.HasFinalizer, p.facts.Copied = p.draft.HasFinalizer(), p.draft.Found().Copied != nil
	return nil
}

// makePlan plans, and makes the plan's ledger the draft's.
func (p *pass) makePlan() (plan.Plan, *problem) {
	if problem := p.gather(); problem != nil {
		return plan.Plan{}, problem
	}
	if err := p.draft.Found().Err; err != nil && p.draft.Ledger == nil && !p.facts.Deleting {
		return plan.Plan{}, &problem{"DamagedLedger", fmt.Errorf(
			"%w, so it is unknown which handlers have run and none is called: restore the ledger, or remove it to run the create handlers again", err)}
	}
	if problem := p.readKopf(); problem != nil {
		return plan.Plan{}, problem
	}
	in := p.input()
	if memory := in.Memory; !memory.Started() {
		memory.Resumed, memory.Inherited = in.Ledger != nil && in.Ledger.Created, p.inherited
	}
	in.Memory.Observe(in.Object.State, in.Now)
	if in.Object.Deleting {
		in.Memory.NoteDeletion(in.Kind)
	}
	p.collectDaemons()
	next := plan.Make(in)
	p.draft.Ledger = next.Ledger
	return next, nil
}

// checkDecodes makes sure that nothing is done to an object that does not fit T.
// A pass with nothing to do decodes nothing.
func (p *pass) checkDecodes(next plan.Plan) *problem {
	due := slices.ContainsFunc(next.Standings, func(s plan.Standing) bool { return s.Phase == plan.Due })
	// If a call is next, its own decoding is the check.
	if p.decodes || next.Finalizer != plan.Add && (due && !p.draft.LedgerUnsaved() || !due && !p.draft.Pending(p.ready(next))) {
		return nil
	}
	var checked []*registry.Codec
	for i, s := range next.Standings {
		if codec := s.Handler.Codec; (p.facts.Matches[i] || s.Phase == plan.Due) && !slices.Contains(checked, codec) {
			if _, err := codec.DecodeObject(p.draft.View()); err != nil {
				return &problem{"BadObject", err}
			}
			checked = append(checked, codec)
		}
	}
	p.decodes = true
	return nil
}

// fail shows a problem on the object, if it is ours to write to, and stores any
// progress made before it.
func (p *pass) fail(problem *problem) error {
	p.problem, p.settled = problem, true
	p.stopDaemons(nil)
	matched := p.factsOn != nil && slices.Contains(p.facts.Matches, true)
	if p.draft.Ledger == nil && p.draft.Found().Err == nil && matched && !p.draft.HasFinalizer() && !p.hasKopfState() && p.draft.ShowsReady(p.kind.engine.writes) {
		p.draft.Ledger = &ledger.Ledger{UID: p.facts.UID, Version: p.kind.GVK.Version}
	}
	message := redact.Cut(p.kind.hide(p.draft.Base(), problem.err).Error())
	return p.commit(metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionFalse, Reason: names.ReasonFailed, Message: message})
}
