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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"

	"github.com/gopf-dev/gopf/internal/kube"
)

// maxRequestTime bounds a request under a long lease.
const maxRequestTime = 10 * time.Second

type record = resourcelock.LeaderElectionRecord

// lock sees every request of the elector, and from them knows for how long the
// Lease is certainly ours.
type lock struct {
	resourcelock.Interface
	options Options
	log     logr.Logger
	lose    context.CancelCauseFunc
	// deadline is when the Lease stops being certainly ours, or nil.
	deadline atomic.Pointer[time.Time]
	// watchdog is nil until the Lease is first held.
	watchdog *time.Timer
	// claimed is set once a write has been sent, whose reply may have been lost.
	claimed bool
	// rivalRenewed is the last renewal by another replica that was seen.
	rivalRenewed time.Time

	mu                        sync.Mutex
	readProblem, writeProblem error
}

// renewDeadline leaves a third of the duration for handlers to heed their contexts.
func (l *lock) renewDeadline() time.Duration { return l.options.Duration * 2 / 3 }

// bound leaves time for another try after a request that hangs.
func (l *lock) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(l.renewDeadline()/2, maxRequestTime))
}

func (l *lock) Get(ctx context.Context) (*record, []byte, error) {
	request, cancel := l.bound(ctx)
	defer cancel()
	found, raw, err := l.Interface.Get(request)
	if apierrors.IsNotFound(err) {
		l.note(ctx, &l.readProblem, "get", nil)
		return nil, nil, err
	}
	l.note(ctx, &l.readProblem, "get", err)
	if err != nil || found.HolderIdentity == "" || found.HolderIdentity == l.Identity() {
		return found, raw, err
	}
	if !found.RenewTime.Time.Equal(l.rivalRenewed) {
		// Beside a live leader no write follows that could clear an old failure.
		l.rivalRenewed = found.RenewTime.Time
		l.note(ctx, &l.writeProblem, "", nil)
	}
	if l.watchdog != nil {
		l.lose(fmt.Errorf("lost the lease %s to %q, so handlers were cancelled: start this replica again, as a standby", l.Describe(), found.HolderIdentity))
	}
	return found, raw, nil
}

func (l *lock) Create(ctx context.Context, next record) error {
	return l.write(ctx, "create", l.Interface.Create, next)
}

func (l *lock) Update(ctx context.Context, next record) error {
	return l.write(ctx, "update", l.Interface.Update, next)
}

func (l *lock) write(ctx context.Context, verb string, send func(context.Context, record) error, next record) error {
	request, cancel := l.bound(ctx)
	defer cancel()
	// Others count from when they see the write, which cannot be before it is sent.
	deadline := time.Now().Add(l.renewDeadline())
	l.claimed = true
	err := send(request, next)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		l.note(ctx, &l.writeProblem, verb, nil)
		return err
	}
	l.note(ctx, &l.writeProblem, verb, err)
	if err == nil {
		l.deadline.Store(&deadline)
		l.stopWatchdog()
		l.watchdog = time.AfterFunc(time.Until(deadline), l.expire)
	}
	return err
}

// isHeld asks both clocks, since the monotonic one stands still while a machine sleeps.
// It does not wait for the watchdog, which in a process that was frozen fires no sooner than anything else.
func (l *lock) isHeld() bool {
	deadline, now := l.deadline.Load(), time.Now()
	if deadline != nil && (!now.Before(*deadline) || !now.Round(0).Before(*deadline)) {
		l.expire()
		return false
	}
	return deadline != nil
}

func (l *lock) stopWatchdog() {
	if l.watchdog != nil {
		l.watchdog.Stop()
	}
}

func (l *lock) expire() {
	l.lose(fmt.Errorf("lost the lease %s, so handlers were cancelled: it was not renewed for %v: %w", l.Describe(), l.renewDeadline().Round(time.Second),
		cmp.Or(l.problem(), errors.New("check the connection to the API server"))))
}

// release spares a standby the wait for the Lease to expire.
func (l *lock) release(ctx context.Context) {
	if !l.claimed {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// A renewal that was cancelled on its way may still land, and conflict.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		found, _, err := l.Interface.Get(ctx)
		if err != nil || found.HolderIdentity != l.Identity() {
			return err
		}
		now := metav1.Now()
		return l.Interface.Update(ctx, record{LeaderTransitions: found.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now})
	})
	if err != nil && l.watchdog != nil {
		l.log.Error(err, "Cannot release the lease; a standby will wait for it to expire")
	}
}

func (l *lock) problem() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.readProblem, l.writeProblem)
}

// note stores the outcome of a request, and logs a problem of a new sort.
func (l *lock) note(ctx context.Context, slot *error, verb string, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	previous := *slot
	*slot = l.explain(verb, err)
	if err != nil && (previous == nil || apierrors.ReasonForError(previous) != apierrors.ReasonForError(err)) {
		l.log.Error(*slot, "Cannot use the lease; trying again")
	}
}

func (l *lock) explain(verb string, err error) error {
	switch {
	case err == nil:
		return nil
	case kube.LacksPermission(err):
		return fmt.Errorf("no permission to %s the Lease %s: grant the operator get, create and update on leases.coordination.k8s.io in namespace %s: %w",
			verb, l.Describe(), l.options.Namespace, err)
	case apierrors.IsNotFound(err) && verb == "create":
		return fmt.Errorf("cannot create the Lease %s: create its namespace, or choose another with --leader-elect-namespace: %w", l.Describe(), err)
	}
	return fmt.Errorf("%s the Lease %s: %w", verb, l.Describe(), err)
}
