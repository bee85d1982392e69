package handler

import (
	"context"
	"fmt"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Backoff sets the delay after the first failure, and the limit that it doubles
// up to. The defaults are 1 second and 5 minutes.
func Backoff(initial, limit time.Duration) Option {
	return handlerOption("Backoff", registry.Retried, func(h *registry.Handler) error {
		if limit < initial {
			return fmt.Errorf("the limit %v is below the initial delay %v: swap them", limit, initial)
		}
		h.FirstDelay, h.MaxDelay = initial, limit
		return positive(initial)
	})
}

// MaxAttempts gives up after n failures, until the object is edited. By default
// there is no limit.
func MaxAttempts(n int) Option {
	return handlerOption("MaxAttempts", registry.Retried, func(h *registry.Handler) error {
		h.MaxAttempts = n
		return positive(n)
	})
}

// RetryFor gives up if the handler still fails or waits d after its first try,
// until the object is edited. It interrupts no attempt.
func RetryFor(d time.Duration) Option {
	return handlerOption("RetryFor", registry.Retried, func(h *registry.Handler) error {
		h.RetryFor = d
		return positive(d)
	})
}

// Timeout ends the context of one attempt after d. The default is 10 minutes.
// Daemons have none.
func Timeout(d time.Duration) Option {
	return handlerOption("Timeout", registry.Called&^registry.Daemon, func(h *registry.Handler) error {
		h.Timeout = d
		return positive(d)
	})
}

// BestEffort lets everything else go on, deletion included, once the handler has
// given up through [Permanent], [MaxAttempts] or [RetryFor].
func BestEffort() Option {
	return handlerOption("BestEffort", registry.Retried, func(h *registry.Handler) error {
		h.BestEffort = true
		return nil
	})
}

// OnGiveUp calls fn with the last error when the handler gives up through
// [Permanent], [MaxAttempts] or [RetryFor]. Its edits and conditions are written.
// It is not retried, though a crash can repeat it.
func OnGiveUp[T any](fn func(ctx context.Context, r *Request[T], err error)) Option {
	return handlerOption("OnGiveUp", registry.Retried, func(h *registry.Handler) error {
		h.GiveUp = func(ctx context.Context, call *registry.Call, err error) { fn(ctx, newRequest[T](call), err) }
		return takes[T](h.Codec, fn == nil)
	})
}
