package handler

import (
	"errors"
	"fmt"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Permanent marks a failure that retrying will not mend. The handler rests until
// the object is edited. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &registry.PermanentError{Err: err}
}

// RetryAfter is a failure that is retried after d in place of the backoff.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = errors.New("the handler asked to be retried")
	}
	return &registry.DelayError{Delay: d, Err: err}
}

// Wait says that the handler is not done yet and has not failed. It is called
// again after d, or as soon as someone else changes the object. The message shows
// in the Ready condition, and each new message costs a write.
func Wait(d time.Duration, format string, args ...any) error {
	return &registry.WaitError{Delay: d, Message: fmt.Sprintf(format, args...)}
}
