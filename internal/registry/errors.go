package registry

import (
	"fmt"
	"runtime/debug"
	"time"
)

// PermanentError is a failure that retrying will not mend.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// DelayError is a failure with its own delay before the next attempt.
type DelayError struct {
	Delay time.Duration
	Err   error
}

func (e *DelayError) Error() string { return e.Err.Error() }
func (e *DelayError) Unwrap() error { return e.Err }

// WaitError says that a handler is not done yet, and has not failed.
type WaitError struct {
	Delay   time.Duration
	Message string
	// Reason, if set, is the reason of Ready in place of Waiting.
	Reason string
	// Unseen is set if the wait is for a thing to show after an attempt to make it.
	Unseen bool
	// AfterFailure is set if a failure has led to the wait, so that the handler's dependencies are in doubt.
	AfterFailure bool
}

func (e *WaitError) Error() string { return e.Message }

// PanicError is a recovered panic in the user's code.
type PanicError struct {
	Message string
	Stack   string
}

func (e *PanicError) Error() string { return e.Message }

// Recover turns a panic in what into a PanicError. It must be deferred.
func Recover(what string, err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{Message: fmt.Sprintf("%s panicked: %v", what, value), Stack: string(debug.Stack())}
	}
}
