package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/ledger"
	"github.com/gopf-dev/gopf/internal/registry"
)

// The reasons of the Ready condition, from best to worst.
const (
	ReasonSucceeded   = "Succeeded"
	ReasonProgressing = "Progressing"
	ReasonWaiting     = "Waiting"
	ReasonRetrying    = "Retrying"
	ReasonFailed      = "Failed"
)

// ReadyType is the type of the condition that the operator keeps.
const ReadyType = "Ready"

// Reasons lists the reasons of the Ready condition, from best to worst.
var Reasons = []string{ReasonSucceeded, ReasonProgressing, ReasonWaiting, ReasonRetrying, ReasonFailed}

// Ready sums the plan up by the handler that is worst off.
func (p Plan) Ready() metav1.Condition {
	ready := metav1.Condition{Type: ReadyType, Status: metav1.ConditionTrue, Reason: ReasonSucceeded}
	for _, s := range p.Standings {
		if s.Handler.Cause&(registry.Create|registry.Update|registry.Sync|registry.Delete) == 0 || !s.Unfinished() {
			continue
		}
		reason, message := ReasonProgressing, "in progress"
		switch {
		case s.Phase == Resting:
			reason, message = ReasonFailed, s.Record.Message
		case s.Record.State == ledger.Retrying:
			reason, message = ReasonRetrying, s.Record.Message
		case s.Record.State == ledger.Waiting:
			reason, message = ReasonWaiting, s.Record.Message
		}
		if slices.Index(Reasons, reason) > slices.Index(Reasons, ready.Reason) {
			ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, reason, s.Handler.ID+": "+message
		}
	}
	return ready
}
