package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/kube"
)

// maxRequestTime bounds a request under a long lease.
const maxRequestTime = 10 * time.Second

// term knows for how long the Lease is certainly ours, and what is wrong with it.
type term struct {
	options Options
	log     logr.Logger
	now     func() time.Time
	// verbs are those that are needed, for messages.
	verbs string
	lose  context.CancelCauseFunc
	// deadline is when the Lease stops being certainly ours, or nil.
	deadline atomic.Pointer[time.Time]
	// watchdog is nil until the Lease is first held.
	watchdog *time.Timer

	mu                        sync.Mutex
	readProblem, writeProblem error
}

func newTerm(options Options, identity, verbs string) *term {
	t := &term{options: options, now: time.Now, verbs: verbs}
	t.log = options.Log.WithValues("lease", t.name(), "identity", identity)
	return t
}

func (t *term) name() string { return t.options.Namespace + "/" + t.options.Name }

// renewDeadline leaves a third of the duration for handlers to heed their contexts.
func (t *term) renewDeadline() time.Duration { return t.options.Duration * 2 / 3 }

// bound leaves time for another try after a request that hangs.
func (t *term) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(t.renewDeadline()/2, maxRequestTime))
}

// renewed takes when a write was sent, since others count from when they see it.
func (t *term) renewed(sent time.Time) {
	deadline := sent.Add(t.renewDeadline())
	t.deadline.Store(&deadline)
	t.stopWatchdog()
	t.watchdog = time.AfterFunc(deadline.Sub(t.now()), t.expire)
}

// isHeld asks both clocks, since the monotonic one stands still while a machine sleeps.
// It does not wait for the watchdog, which in a process that was frozen fires no sooner than anything else.
func (t *term) isHeld() bool {
	deadline, now := t.deadline.Load(), t.now()
	if deadline != nil && (!now.Before(*deadline) || !now.Round(0).Before(*deadline)) {
		t.expire()
		return false
	}
	return deadline != nil
}

func (t *term) stopWatchdog() {
	if t.watchdog != nil {
		t.watchdog.Stop()
	}
}

func (t *term) expire() {
	t.lose(fmt.Errorf("lost the lease %s, so handlers were cancelled: it was not renewed for %v: %w", t.name(), t.renewDeadline().Round(time.Second),
		cmp.Or(t.problem(), errors.New("check the connection to the API server"))))
}

func (t *term) problem() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return cmp.Or(t.readProblem, t.writeProblem)
}

// note stores the outcome of a request, and logs a problem of a new sort.
func (t *term) note(ctx context.Context, slot *error, verb string, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	previous := *slot
	*slot = t.explain(verb, err)
	if err != nil && (previous == nil || apierrors.ReasonForError(previous) != apierrors.ReasonForError(err)) {
		t.log.Error(*slot, "Cannot use the lease; trying again")
	}
}

func (t *term) explain(verb string, err error) error {
	switch {
	case err == nil:
		return nil
	case kube.LacksPermission(err):
		return fmt.Errorf("no permission to %s the Lease %s: grant the operator %s on leases.coordination.k8s.io in namespace %s: %w",
			verb, t.name(), t.verbs, t.options.Namespace, err)
	case apierrors.IsNotFound(err) && verb == "create":
		return fmt.Errorf("cannot create the Lease %s: create its namespace, or choose another with --leader-elect-namespace: %w", t.name(), err)
	}
	return fmt.Errorf("%s the Lease %s: %w", verb, t.name(), err)
}
