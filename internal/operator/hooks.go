package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
)

// cleanupTimeout is for all the clean-up handlers together.
const cleanupTimeout = 5 * time.Second

// startUp calls the start-up handlers in order, each until it succeeds.
func (r *runner) startUp(ctx context.Context) error {
	for _, hook := range r.Registry.HooksAt(registry.Startup) {
		if err := r.persist(ctx, hook); err != nil {
			return err
		}
	}
	return nil
}

// persist calls a hook until it succeeds, fails for good, or ctx ends.
func (r *runner) persist(ctx context.Context, hook *registry.Hook) error {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := hook.Call(ctx)
		if err == nil || ctx.Err() != nil {
			break
		}
		if _, permanent := errors.AsType[*registry.PermanentError](err); permanent {
			return fmt.Errorf("%s handler %s: %w", hook.Stage, hook.ID, err)
		}
		delay := plan.Delay(time.Second, time.Minute, attempt)
		if wait, ok := errors.AsType[*registry.WaitError](err); ok {
			delay = wait.Delay
			r.log.Info("Handler is waiting", "stage", string(hook.Stage), "handler", hook.ID, "for", wait.Message)
		} else {
			if delayed, ok := errors.AsType[*registry.DelayError](err); ok {
				delay = delayed.Delay
			}
			r.log.Error(err, "Handler failed; will retry", "stage", string(hook.Stage), "handler", hook.ID, "attempt", attempt)
		}
		pause(ctx, max(delay, 20*time.Millisecond))
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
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
