package names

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
