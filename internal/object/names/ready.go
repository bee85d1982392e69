package names

import (
	"slices"
	"strings"
)

// The reasons of the Ready condition.
const (
	ReasonSucceeded   = "Succeeded"
	ReasonProgressing = "Progressing"
	ReasonWaiting     = "Waiting"
	ReasonRetrying    = "Retrying"
	ReasonFailed      = "Failed"
	// These are for things outside the cluster.
	ReasonDrifted       = "Drifted"
	ReasonMissing       = "Missing"
	ReasonAlreadyExists = "AlreadyExists"
	ReasonCreateUnknown = "CreateUnknown"
)

// ReadyType is the type of the condition that the operator keeps.
const ReadyType = "Ready"

// reasons is from best to worst.
var reasons = []string{
	ReasonSucceeded, ReasonProgressing, ReasonWaiting, ReasonDrifted, ReasonRetrying, ReasonMissing, ReasonAlreadyExists, ReasonCreateUnknown, ReasonFailed,
}

// IsSummary reports whether an operator could have written a Ready condition.
func IsSummary(reason, message string) bool {
	switch reason {
	case ReasonDrifted, ReasonMissing, ReasonAlreadyExists, ReasonCreateUnknown:
		// The first release took these for someone else's, and other controllers do use them.
		id, _, cut := strings.Cut(message, ": ")
		return cut && !strings.Contains(id, " ")
	}
	return slices.Contains(reasons, reason)
}

// Worse reports whether one reason of the Ready condition is worse than another.
func Worse(reason, than string) bool {
	return slices.Index(reasons, reason) > slices.Index(reasons, than)
}
