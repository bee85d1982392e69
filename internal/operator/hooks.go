package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/registry"
)

// cleanupTimeout is for all the clean-up handlers together.
const cleanupTimeout = 5 * time.Second

// startUp calls the start-up handlers in order, each until it succeeds.
func (r *runner) startUp(ctx context.Context) error {
	for _, hook := range r.Registry.HooksAt(registry.Startup) {
		for attempt := 1; ; attempt++ {
			err := hook.Call(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			if _, permanent := errors.AsType[*registry.PermanentError](err); permanent {
				return fmt.Errorf("start-up handler %s: %w", hook.ID, err)
			}
			delay := engine.Delay(time.Second, time.Minute, attempt)
			if wait, ok := errors.AsType[*registry.WaitError](err); ok {
				delay = wait.Delay
				r.log.Info("Start-up handler is waiting", "handler", hook.ID, "for", wait.Message)
			} else {
				if delayed, ok := errors.AsType[*registry.DelayError](err); ok {
					delay = delayed.Delay
				}
				r.log.Error(err, "Start-up handler failed; will retry", "handler", hook.ID, "attempt", attempt)
			}
			select {
			case <-ctx.Done():
			case <-time.After(max(delay, 20*time.Millisecond)):
			}
			if ctx.Err() != nil {
				break
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil
}

// cleanUp calls each clean-up handler once, the last registered first.
func (r *runner) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	var problems []error
	for _, hook := range slices.Backward(r.Registry.HooksAt(registry.Cleanup)) {
		if err := hook.Call(ctx); err != nil {
			problems = append(problems, fmt.Errorf("clean-up handler %s: %w", hook.ID, err))
		}
	}
	return errors.Join(problems...)
}
