// Package explain says in words where an object's handlers stand. It has only the
// object to go by, and says so wherever the running process knows more.
package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gopf-dev/gopf/finalizer"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
	"github.com/gopf-dev/gopf/status"
)

// Object explains one object of a kind, in lines that each end in a newline. It
// shows no secret value. What keeps it from explaining is part of the text.
// around, unless nil, has the objects that it requires and that require it.
func Object(kind *registry.Kind, operator names.Operator, objectJSON string, now time.Time, around *requires.Graph) string {
	o, err := object.Parser{Operator: operator, Kind: kind.GVK}.Parse(objectJSON)
	if err != nil {
		return fmt.Sprintf("This is not a readable %s.\n", kind.GVK.Kind)
	}
	e := explanation{
		kind: kind, operator: operator, object: o, now: now, around: around,
		found:   ledger.Find(o.Ledgers(operator), o.UID),
		secrets: redact.Collect(redact.Paths(kind.GVK, kind.Sensitive), o.Doc()),
	}
	fmt.Fprintf(&e.text, "%s %s\n", kind.GVK.Kind, strings.TrimPrefix(o.Key().String(), "/"))
	e.describeLedger()
	e.describeReady()
	if o.Annotation(operator.Paused()) == "true" {
		e.line("Paused", "no handler is called until the annotation %s is removed", operator.Paused())
	}
	planned := e.makePlan()
	if planned {
		e.checkDecodes()
	}
	e.describeDeletion(planned)
	if planned {
		e.describeHandlers()
	}
	return e.text.String()
}

type explanation struct {
	kind     *registry.Kind
	operator names.Operator
	object   *object.Object
	now      time.Time
	around   *requires.Graph
	found    ledger.Found
	secrets  redact.Secrets

	facts     plan.Object
	obstacles map[*registry.Handler]string
	plan      plan.Plan
	text      strings.Builder
}

func (e *explanation) line(label, format string, args ...any) {
	fmt.Fprintf(&e.text, "%-10s %s\n", label+":", fmt.Sprintf(format, args...))
}

// safe makes text that others wrote fit for one line of a terminal.
func (e *explanation) safe(text string) string {
	return redact.Printable(redact.Cut(e.secrets.Hide(text)))
}

func (e *explanation) describeLedger() {
	switch found := e.found; {
	case errors.Is(found.Err, ledger.ErrNewer):
		e.line("Ledger", "%v, so the object is left alone: upgrade the operator", ledger.ErrNewer)
	case found.Err != nil:
		e.line("Ledger", "%v: restore it, or use the release command to run the create handlers again", ledger.ErrDamaged)
	case found.Ledger != nil && found.InStatus:
		e.line("Ledger", "in status.%s", names.StatusField)
	case found.Ledger != nil:
		e.line("Ledger", "in the annotation %s", e.operator.Ledger())
	case found.Copied != nil:
		e.line("Ledger", "copied from another object, so this one counts as new")
	default:
		e.line("Ledger", "none: the operator has stored nothing on this object")
	}
}

func (e *explanation) describeReady() {
	if ready, exists := status.Fields(e.object.Status()).Condition(names.ReadyType); exists {
		e.line("Ready", "%s", e.safe(strings.TrimSpace(fmt.Sprintf("%s (%s) %s", ready.Status, ready.Reason, ready.Message))))
	}
}

// makePlan reports whether the operator would get as far as planning.
func (e *explanation) makePlan() bool {
	if errors.Is(e.found.Err, ledger.ErrNewer) || e.found.Err != nil && !e.object.Deleting {
		return false
	}
	var err error
	kind := plan.KindOf(e.operator, e.kind)
	if e.facts, err = kind.Gather(e.object, e.object); err != nil {
		e.line("Problem", "no handler is called: %s", e.safe(err.Error()))
		return false
	}
	e.facts.Copied = e.found.Copied != nil
	in := plan.Input{Kind: e.kind, Object: e.facts, Ledger: e.found.Ledger.Clone(), Memory: &plan.Memory{}, Now: e.now}
	if in.Ledger != nil && in.Ledger.Version != e.kind.GVK.Version {
		e.line("Version", "the ledger was written in %s, so the operator may find fewer changes than shown", e.safe(in.Ledger.Version))
		plan.MoveVersion(in, snapshot.State{})
	}
	in.Memory.Observe(e.facts.State, e.now)
	assumeSynced(in)
	in.Obstacles = e.findObstacles(kind)
	e.plan = plan.Make(in)
	return true
}

// assumeSynced gives in the memory of a process that has been running for a while.
// With none, every sync handler would seem due, and to hold up those after it.
func assumeSynced(in plan.Input) {
	in.Ledger = &ledger.Ledger{}
	for _, h := range in.Kind.Handlers {
		if h.Cause == registry.Sync {
			plan.Begin(in, h).Finish(in, plan.Outcome{Verdict: plan.Succeeded})
		}
	}
}

func (e *explanation) checkDecodes() {
	for i, s := range e.plan.Standings {
		if !e.facts.Matches[i] && s.Phase != plan.Due {
			continue
		}
		if _, err := s.Handler.Codec.Decode(e.object.JSON()); err != nil {
			e.line("Problem", "no handler is called: %s", e.safe(err.Error()))
			return
		}
	}
}

const maxFinalizersShown = 32

func (e *explanation) describeDeletion(planned bool) {
	ours := e.operator.Finalizer()
	held := slices.Contains(e.object.Finalizers(), ours)
	if !e.object.Deleting {
		if held {
			e.line("Finalizer", "%s", ours)
		}
		for _, name := range finalizer.Without(e.object.Finalizers(), ours) {
			if h := e.kind.ReplacerOf(name); h != nil {
				e.line("Finalizer", "%s, which the handler %s replaces", name, h.ID)
			}
		}
		if e.plan.Ledger != nil && e.plan.Ledger.Leaving {
			e.line("Leaving", "no handler matches any more, so the object is being released")
		}
		return
	}
	e.line("Deletion", "asked for at %s", e.object.Text("metadata", "deletionTimestamp"))
	var owed []string
	for _, s := range e.plan.Standings {
		if s.Handler.HoldsFinalizer() && s.Unfinished() {
			owed = append(owed, s.Handler.ID)
		}
	}
	switch {
	case held && !planned:
		e.line("Held by", "%s, until the problem above is mended or the object is released", ours)
	case held && len(owed) > 0:
		e.line("Held by", "%s, until these succeed: %s", ours, strings.Join(owed, ", "))
	case held:
		e.line("Held by", "%s, which no handler needs any more: a running operator removes it", ours)
	}
	others := finalizer.Without(e.object.Finalizers(), ours)
	for i, other := range others {
		if i == maxFinalizersShown {
			e.line("Held by", "%d more", len(others)-i)
			break
		}
		if h := e.kind.ReplacerOf(other); h != nil {
			e.line("Held by", "%s, until the handler %s removes it or the object is released", other, h.ID)
		} else {
			e.line("Held by", "%s, which is not this operator's", e.safe(other))
		}
	}
}

func (e *explanation) describeHandlers() {
	if len(e.plan.Standings) == 0 {
		return
	}
	table := tabwriter.NewWriter(&e.text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprint(table, "\nHANDLER\tON\tSTATE\tDETAILS\n")
	for _, s := range e.plan.Standings {
		state, details := e.stand(s)
		lines := slices.Concat([]string{details}, backfill(s), e.thing(s), e.history(s.Record), e.dependencies(s))
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Handler.ID, s.Handler.Cause, state, strings.Join(lines, "\n\t\t\t"))
	}
	_ = table.Flush() // a strings.Builder does not fail
}
