package plan

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/gopf-dev/gopf/internal/registry"
)

// minDelay keeps Wait(0), RetryAfter(0) and ResyncAfter(0) from spinning.
const minDelay = 20 * time.Millisecond

func (o Outcome) isGood() bool { return o.Verdict == Succeeded || o.Verdict == Waits }

// judge works out the outcome of a call that has ended.
func (a *Attempt) judge(now time.Time) Outcome {
	switch e := a.ended; {
	case a.isDaemon() && e.Cancelled != nil, e.Err != nil && (errors.Is(e.Cancelled, ErrDeleted) || errors.Is(e.Cancelled, ErrStopping)):
		return Outcome{Verdict: Interrupted}
	case errors.Is(e.Err, registry.ErrUnavailable):
		return Outcome{Verdict: Interrupted}
	case e.Err == nil:
		return Outcome{Verdict: Succeeded, Delay: a.resync(), Finalized: e.Finalized}
	case a.isDaemon() && e.Took > a.Handler.MaxDelay: // it had recovered
		a.Number, a.Started = 1, now
	}
	return a.judgeError(now)
}

// MayBeOutage reports whether a call failed in a way that a dependency which is down would explain.
func (e Ended) MayBeOutage() bool {
	_, waits := errors.AsType[*registry.WaitError](e.Err)
	_, permanent := errors.AsType[*registry.PermanentError](e.Err)
	return e.Err != nil && !waits && !permanent && (e.Cancelled == nil || errors.Is(e.Cancelled, context.DeadlineExceeded))
}

func (a *Attempt) resync() time.Duration {
	if a.ended.Resync == 0 {
		return 0
	}
	return max(a.ended.Resync, minDelay)
}

func (a *Attempt) judgeError(now time.Time) Outcome {
	h, err := a.Handler, a.ended.Err
	outcome := Outcome{Verdict: Retries, Message: a.ended.Describe(err)}
	if _, permanent := errors.AsType[*registry.PermanentError](err); permanent {
		outcome.Verdict = GaveUp
		return outcome
	}
	if wait, ok := errors.AsType[*registry.WaitError](err); ok {
		outcome.Verdict, outcome.Delay, outcome.Reason = Waits, max(wait.Delay, minDelay), wait.Reason
		if resync := a.resync(); resync > 0 { // as when it waits for its children
			outcome.Delay = min(outcome.Delay, resync)
		}
	} else if delayed, ok := errors.AsType[*registry.DelayError](err); ok {
		outcome.Delay = max(delayed.Delay, minDelay)
	} else {
		outcome.Delay = Delay(h.FirstDelay, h.MaxDelay, a.Number)
	}
	left := a.Started.Add(h.RetryFor).Sub(now)
	switch {
	case outcome.Verdict == Retries && (a.once || h.MaxAttempts > 0 && a.Number >= h.MaxAttempts), h.RetryFor > 0 && left <= 0:
		outcome.Verdict, outcome.Reason = GaveUp, ""
	case h.RetryFor > 0:
		outcome.Delay = min(outcome.Delay, left)
	}
	return outcome
}

// Delay is the wait after a number of failures in a row: doubling, with jitter.
func Delay(first, limit time.Duration, failures int) time.Duration {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMaxInterval(limit),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.1), backoff.WithMaxElapsedTime(0))
	for range min(failures-1, 64) {
		delays.NextBackOff()
	}
	return min(delays.NextBackOff(), limit)
}
