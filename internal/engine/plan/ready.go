package plan

import (
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/status"
)

// Ready sums the plan up by the handler that is worst off.
func (p Plan) Ready() metav1.Condition {
	ready := metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionTrue, Reason: names.ReasonSucceeded}
	for _, s := range p.Standings {
		if reason, message := s.readiness(); names.Worse(reason, ready.Reason) {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, reason, s.Handler.ID+": "+message
		}
	}
	return ready
}

func (s Standing) readiness() (reason, message string) {
	switch {
	case s.Handler.Cause&(registry.Create|registry.Update|registry.Sync|registry.Delete) == 0 || !s.Unfinished() || s.isUntriedBackfill():
		return names.ReasonSucceeded, ""
	case s.Phase == Obstructed && !s.Obstacle.Unsure && !names.Worse(s.Record.Reason, names.ReasonWaiting):
		return names.ReasonWaiting, s.Obstacle.Message
	case s.Record.Trouble() == "" || s.Record.State == ledger.Failed && s.Phase != Resting:
		return names.ReasonProgressing, "in progress"
	}
	return s.Record.Trouble(), s.Record.Message
}

// markUncounted tells other operators which records our Ready passes over, since only
// this one knows its handlers' filters and options.
func (p *planner) markUncounted() {
	for _, s := range p.standings {
		if record := p.Ledger.Record(s.Handler.ID); record.Trouble() != "" {
			reason, _ := s.readiness()
			record.Uncounted = reason != record.Trouble()
			p.Ledger.Put(record)
		}
	}
}

// ready is the plan's Ready condition, but an object that is ready stays so over a
// routine sync: one that was poked, has stored a step, or waits for its caches or a dependency.
func (s *step) ready(next Plan) metav1.Condition {
	routine := func(s Standing) bool {
		return s.Handler.Cause == registry.Sync && s.Record.Trouble() == "" &&
			(s.Phase == Due || s.Phase == Blocked || s.Phase == Obstructed && (s.Obstacle.Dependency != nil || s.Obstacle.Unsure))
	}
	if slices.ContainsFunc(next.Standings, routine) && !s.isNewToSync() {
		if stored, _ := status.Fields(s.base().Status()).Condition(names.ReadyType); stored.Status == metav1.ConditionTrue {
			next.Standings = slices.DeleteFunc(slices.Clone(next.Standings), routine)
		}
	}
	return next.Ready()
}

// isNewToSync tells a sync for a new object or an edit from one for a restart or a child.
func (s *step) isNewToSync() bool {
	observed := s.base().Field(fieldpath.Path{"status", "observedGeneration"})
	return s.work.draft.Found().Ledger == nil || observed != "" && observed != strconv.FormatInt(s.base().Generation, 10)
}
