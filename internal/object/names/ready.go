package names

import "slices"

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

// Worse reports whether one reason of the Ready condition is worse than another.
func Worse(reason, than string) bool {
	return slices.Index(Reasons, reason) > slices.Index(Reasons, than)
}
