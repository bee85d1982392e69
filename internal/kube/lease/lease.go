// Package lease lets several replicas run: one at a time as a [Lease], or all at once
// as a [Replica] each. For the first, client-go's elector takes and renews the Lease. This
// package decides when leading ends, which the elector notices too late if the server
// hangs, and whether the Lease is handed on.
package lease

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// DefaultDuration is that of Kubernetes' own controllers.
	DefaultDuration = 15 * time.Second
	// MinDuration leaves a margin over the second to which standbys see renewals.
	MinDuration = 5 * time.Second
	// With the elector's jitter, a standby looks at least every 2.2 seconds.
	retryPeriod = time.Second
	// releaseTimeout keeps a hung server from holding up the exit.
	releaseTimeout = 3 * time.Second
)

// Options say which Lease to compete for.
type Options struct {
	Client          coordinationv1.LeasesGetter
	Namespace, Name string
	// Duration is how long others wait for this replica once it falls silent.
	Duration time.Duration
	Log      logr.Logger
}

// Lease is one replica's candidacy.
type Lease struct{ lock *lock }

// New makes a Lease. It sends nothing yet.
func New(options Options) *Lease {
	host, _ := os.Hostname() // only a help to whoever reads the Lease
	identity := host + "_" + rand.String(10)
	return &Lease{&lock{
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: options.Namespace, Name: options.Name},
			Client:     options.Client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		},
		term: newTerm(options, identity, "get, create and update"),
	}}
}

// Problem says why this replica could not lead, or is nil.
func (l *Lease) Problem() error { return l.lock.problem() }

// IsHeld reports whether the Lease is certainly ours at this moment.
func (l *Lease) IsHeld() bool { return l.lock.isHeld() }

// Lead waits for the Lease, calls work, and renews the Lease until work returns,
// even once ctx has ended. held ends before any other replica can take over.
//
// The Lease is released only if work returns nil. After an error some of the work
// may still be running, so the Lease is left to expire.
func (l *Lease) Lead(ctx context.Context, work func(held context.Context) error) error {
	held, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	defer lose(nil)
	l.lock.lose = lose
	elected := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: l.lock, Name: l.lock.options.Name,
		LeaseDuration: l.lock.options.Duration, RenewDeadline: l.lock.renewDeadline(), RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(elected) },
			OnStoppedLeading: l.lock.expire,
		},
	})
	if err != nil {
		return err
	}
	// The lock logs each problem once, where the elector would every second.
	campaign := logr.NewContext(held, logr.Discard())
	var campaigning sync.WaitGroup
	campaigning.Go(func() { elector.Run(campaign) })
	l.lock.log.Info("Waiting for the lease")
	select {
	case <-ctx.Done():
	case <-held.Done():
	case <-elected:
		l.lock.log.Info("Leading")
		err = work(held)
	}
	lost := context.Cause(held)
	lose(nil)
	campaigning.Wait()
	if l.lock.stopWatchdog(); lost == nil && err == nil {
		l.lock.release(context.WithoutCancel(ctx))
	}
	return errors.Join(lost, err)
}
