package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

const (
	// minDelay keeps Wait(0) and RetryAfter(0) from spinning.
	minDelay = 20 * time.Millisecond
	// deafAfter is how long a handler may outlast its context before it is named.
	deafAfter = 10 * time.Second
)

// call is one run of a handler's function, and its registry.Session.
type call struct {
	kind    *kind
	life    *life
	handler *registry.Handler
	request registry.Call
	// seen is the version that the handler was given, and old its Old.
	seen *object.Object
	old  string
	// attempt is nil for a call that is not retried.
	attempt *plan.Attempt
	store   store
	cancel  context.CancelCauseFunc
	// dropResult and dropChanges keep an event handler from feeding itself.
	dropResult, dropChanges bool

	// editMu guards the edits. It is held while the user's functions run, and those
	// may set conditions.
	editMu   sync.Mutex
	edits    []*writer.Edit
	editOpen bool
	// saved is the version after the last edits that were written.
	saved *object.Object

	// mu guards what else the handler's goroutines may add.
	mu         sync.Mutex
	conditions []metav1.Condition
	results    []writer.Result
	steps      map[string]bool
	family     *children.Call
	resync     time.Duration
	// edited is the object as the last Edit left it, which may hold new secrets.
	edited atomic.Pointer[jsondoc.Doc]
	// concealed holds the secret values that are not the object's own.
	concealed atomic.Pointer[redact.Secrets]
	// misuse is the first error of a method that cannot return one.
	misuse error

	err     error
	outcome plan.Outcome
	took    time.Duration
	// finished and overdue are for a daemon; reported is set once the call is counted.
	finished, overdue atomic.Bool
	reported          bool
	// unrecorded holds the steps whose edits are not stored yet. The pass's lock guards it.
	unrecorded     map[string][]byte
	foreignAtStart int
	ledgerAtEnd    *ledger.Ledger
}

// store is where a call's changes go: its pass, or for a daemon a draft of its own.
type store interface {
	currentDraft() *writer.Draft
	writeEdit(context.Context, *call, *writer.Edit) error
	save(context.Context, *call) error
}

func (k *kind) newCall(l *life, h *registry.Handler, seen *object.Object) (*call, error) {
	decoded, err := h.Codec.DecodeObject(seen)
	c := &call{kind: k, life: l, handler: h, seen: seen}
	c.request = registry.Call{Object: decoded, Attempt: 1, Started: k.engine.Now(), Client: k.engine.Client, Session: c}
	return c, err
}

// run calls the handler and works out its outcome.
func (c *call) run() {
	ctx := c.open(c.kind.engine.calls)
	defer c.finish()
	if c.handler.Cause != registry.Daemon {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.handler.Timeout)
		defer cancel()
	}
	c.execute(ctx)
}

// open makes the call's context and lets the cache cancel it.
func (c *call) open(parent context.Context) context.Context {
	k, l := c.kind, c.life
	c.request.Log = k.log.WithValues("namespace", l.key.Namespace, "name", l.key.Name, "handler", c.handler.ID, "attempt", c.request.Attempt)
	ctx, cancel := context.WithCancelCause(logr.NewContext(parent, c.request.Log))
	k.mu.Lock()
	defer k.mu.Unlock()
	c.cancel, k.running[c] = cancel, struct{}{}
	if c.handler.Cause == registry.Daemon {
		l.rare().daemons = append(l.rare().daemons, c)
	} else {
		l.calling, l.settled = c, false // a pass that the clock began has not been told
	}
	l.interrupt()
	return ctx
}

func (c *call) finish() {
	c.cancel(nil)
	c.kind.mu.Lock()
	defer c.kind.mu.Unlock()
	delete(c.kind.running, c)
	if c.life.calling == c {
		c.life.calling = nil
	}
}

func (c *call) execute(ctx context.Context) {
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() { c.awaitReturn(returned) })()

	began := time.Now()
	next := c.callFunction
	for i := len(c.kind.engine.Around) - 1; i >= 0; i-- {
		around, inner := c.kind.engine.Around[i], next
		info := CallInfo{Kind: c.kind.GVK, Key: c.life.key, UID: c.seen.UID, Handler: c.handler, Attempt: c.request.Attempt, Message: c.message}
		next = func(ctx context.Context) (err error) {
			defer registry.Recover("a call wrapper", &err)
			return around(ctx, info, inner)
		}
	}
	c.err = next(ctx)
	c.took = time.Since(began)
	c.judge(ctx)
	if c.outcome.Verdict == plan.GaveUp {
		c.giveUp()
	}
}

func (c *call) callFunction(ctx context.Context) (err error) {
	defer registry.Recover("the handler", &err)
	if c.handler.Cause == registry.Sync {
		c.kind.engine.follows.Drop(c.follower())
	}
	result, err := c.handler.Func(ctx, &c.request)
	if err == nil {
		err = c.misused()
	}
	if err != nil {
		return err
	}
	if err := c.addResult(result); err != nil {
		return err
	}
	if c.handler.Cause == registry.Sync {
		err = c.settleFamily(ctx)
	}
	if err != nil || c.request.OnSuccess == nil {
		return err
	}
	c.request.OnSuccess()
	return c.misused()
}

// awaitReturn names a handler that goes on after its context has ended.
func (c *call) awaitReturn(returned <-chan struct{}) {
	patience := deafAfter
	if c.handler.Cause == registry.Daemon {
		patience = c.handler.StopTimeout
	}
	select {
	case <-returned:
	case <-time.After(patience):
		c.request.Log.Error(fmt.Errorf("%s is still running %v after its context ended: make it return when ctx.Done() is closed", c.handler.ID, patience),
			"Handler ignores its context")
		c.overdue.Store(true)
		c.kind.engine.enqueue(item{c.kind, c.life.key}, priorityChange)
	}
}

func (c *call) judge(ctx context.Context) {
	cause := context.Cause(ctx)
	switch {
	case c.handler.Cause == registry.Daemon && cause != nil,
		c.err != nil && (errors.Is(cause, errDeleted) || errors.Is(cause, errStopping)):
		c.outcome = plan.Outcome{Verdict: plan.Interrupted}
		return
	case c.err == nil:
		c.outcome = plan.Outcome{Verdict: plan.Succeeded, Delay: c.resyncDelay(), Finalized: c.request.Finalized}
		return
	case errors.Is(cause, context.DeadlineExceeded) && errors.Is(c.err, context.DeadlineExceeded):
		c.err = fmt.Errorf("timed out after %v: %w", c.handler.Timeout, c.err)
	}
	if c.handler.Cause == registry.Daemon && c.took > c.handler.MaxDelay { // it had recovered
		c.attempt.Number, c.attempt.Started = 1, c.kind.engine.Now()
	}
	c.judgeError()
}

func (c *call) judgeError() {
	outcome := plan.Outcome{Verdict: plan.Retries, Message: c.message(c.err)}
	if _, permanent := errors.AsType[*registry.PermanentError](c.err); permanent {
		outcome.Verdict = plan.GaveUp
	} else if wait, ok := errors.AsType[*registry.WaitError](c.err); ok {
		outcome.Verdict, outcome.Delay = plan.Waits, max(wait.Delay, minDelay)
		if resync := c.resyncDelay(); resync > 0 { // as when it waits for its children
			outcome.Delay = min(outcome.Delay, resync)
		}
	} else if delayed, ok := errors.AsType[*registry.DelayError](c.err); ok {
		outcome.Delay = max(delayed.Delay, minDelay)
	} else if c.attempt != nil {
		outcome.Delay = Delay(c.handler.FirstDelay, c.handler.MaxDelay, c.attempt.Number)
	}
	switch {
	case c.attempt != nil:
		outcome = c.attempt.Limit(outcome, c.kind.engine.Now())
	case outcome.Verdict == plan.Retries:
		outcome.Verdict = plan.GaveUp
	}
	c.outcome = outcome
}

// blame fails a call for a change that could not be made, unless it failed anyway.
// It reports whether that makes the handler give up.
func (c *call) blame(err error) (gaveUp bool) {
	if c.outcome.Verdict != plan.Succeeded && c.outcome.Verdict != plan.Waits {
		c.request.Log.Error(errors.New(c.message(err)), "Cannot store the handler's changes")
		return false
	}
	c.mu.Lock()
	c.results = nil
	c.mu.Unlock()
	c.err = fmt.Errorf("its changes cannot be stored: %w", err)
	c.judgeError()
	return c.outcome.Verdict == plan.GaveUp
}

func (c *call) giveUp() {
	if c.handler.GiveUp == nil || c.attempt == nil {
		return
	}
	// The handler's own context may be what ran out.
	ctx, cancel := context.WithTimeout(logr.NewContext(c.kind.engine.calls, c.request.Log), c.handler.Timeout)
	defer cancel()
	var err error
	func() {
		defer registry.Recover("the OnGiveUp function", &err)
		c.handler.GiveUp(ctx, &c.request, c.err)
	}()
	if err != nil {
		c.request.Log.Error(errors.New(c.message(err)), "OnGiveUp failed")
	}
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

func writeDelay(failures int) time.Duration {
	return Delay(100*time.Millisecond, 10*time.Second, failures)
}
