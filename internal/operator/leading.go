package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/kube/lease"
	"github.com/gopf-dev/gopf/internal/registry"
)

// leaderPatience is how long leader functions may take to end after the grace period.
const leaderPatience = 5 * time.Second

type (
	engineKey   struct{}
	gracefulKey struct{}
)

// WithEngine returns the context of an operator-level function.
func WithEngine(ctx context.Context, e *engine.Engine) context.Context {
	return context.WithValue(ctx, engineKey{}, e)
}

// EngineFrom returns the engine of the run that ctx comes from, or nil.
func EngineFrom(ctx context.Context) *engine.Engine {
	e, _ := ctx.Value(engineKey{}).(*engine.Engine)
	return e
}

// Graceful returns the context that outlasts a leader function's by the grace period.
func Graceful(ctx context.Context) context.Context {
	if graceful, ok := ctx.Value(gracefulKey{}).(func() context.Context); ok {
		return graceful()
	}
	return ctx
}

// work runs the engine and the leader functions, until ctx ends or one of them gives up.
func (r *runner) work(ctx context.Context) error {
	hooks := r.Registry.HooksAt(registry.Lead)
	if len(hooks) == 0 {
		return r.engine.Work(ctx, r.lease)
	}
	graceful, endGrace := context.WithCancel(context.WithoutCancel(ctx))
	defer endGrace()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(r.lease, func() { stop(); endGrace() })()
	context.AfterFunc(ctx, func() {
		pause(graceful, r.Grace)
		endGrace()
	})

	// In a process that was frozen, the lease's timer fires no sooner than anything else.
	checked := func() context.Context {
		if r.election != nil && !r.election.IsHeld() {
			stop()
			endGrace()
		}
		return graceful
	}

	var running sync.WaitGroup
	problems := make([]error, len(hooks))
	for i, hook := range hooks {
		running.Go(func() {
			if !r.awaitLeading(ctx) {
				return
			}
			if problems[i] = r.persist(context.WithValue(ctx, gracefulKey{}, checked), hook); problems[i] != nil {
				stop()
			}
		})
	}
	ended := make(chan struct{})
	go func() { running.Wait(); close(ended) }()
	err := r.engine.Work(ctx, r.lease)
	stop()
	select {
	case <-ended:
	case <-graceful.Done():
	}
	select {
	case <-ended:
		return errors.Join(append(problems, err)...)
	case <-time.After(leaderPatience):
		return errors.Join(err, errors.New("stopped while an OnLead function was still running, because it ignores its context"))
	}
}

// awaitLeading reports whether this is the one replica that runs the leader functions.
func (r *runner) awaitLeading(ctx context.Context) bool {
	replica, sharded := r.election.(*lease.Replica)
	if sharded {
		select {
		case <-ctx.Done():
		case <-replica.Leading():
		}
	}
	return !sharded || ctx.Err() == nil
}
