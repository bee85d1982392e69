package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// Ready sums the plan up by the handler that is worst off.
func (p Plan) Ready() metav1.Condition {
	ready := metav1.Condition{Type: names.ReadyType, Status: metav1.ConditionTrue, Reason: names.ReasonSucceeded}
	for _, s := range p.Standings {
		if s.Handler.Cause&(registry.Create|registry.Update|registry.Sync|registry.Delete) == 0 || !s.Unfinished() {
			continue
		}
		reason, message := names.ReasonProgressing, "in progress"
		switch {
		case s.Phase == Resting:
			reason, message = names.ReasonFailed, s.Record.Message
		case s.Record.State == ledger.Retrying:
			reason, message = names.ReasonRetrying, s.Record.Message
		case s.Record.State == ledger.Waiting:
			reason, message = names.ReasonWaiting, s.Record.Message
		}
		if slices.Index(names.Reasons, reason) > slices.Index(names.Reasons, ready.Reason) {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, reason, s.Handler.ID+": "+message
		}
	}
	return ready
}
