package lease

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
)

type record = resourcelock.LeaderElectionRecord

// lock sees every request of the elector, and from them knows for how long the
// Lease is certainly ours.
type lock struct {
	resourcelock.Interface
	*term
	// claimed is set once a write has been sent, whose reply may have been lost.
	claimed bool
	// rivalRenewed is the last renewal by another replica that was seen.
	rivalRenewed time.Time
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
	sent := l.now()
	l.claimed = true
	err := send(request, next)
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		l.note(ctx, &l.writeProblem, verb, nil)
		return err
	}
	l.note(ctx, &l.writeProblem, verb, err)
	if err == nil {
		l.renewed(sent)
	}
	return err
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
