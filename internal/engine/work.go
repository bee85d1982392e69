package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gopf-dev/gopf/internal/engine/cache"
	"github.com/gopf-dev/gopf/internal/engine/plan"
)

const (
	// backlogConcurrency keeps the server busy with a backlog, but not so busy
	// that a fresh edit queues behind it there.
	backlogConcurrency = 16
	// storeGrace is how long outcomes may be stored after the calls were cancelled.
	storeGrace = 5 * time.Second
	drainPoll  = 5 * time.Millisecond
	// wakeGrid has the timers of many objects fire together, since waking the process costs more than a run.
	wakeGrid = 25 * time.Millisecond
)

// item is a name in the queue. It keeps no object alive.
type item struct {
	kind *kind
	key  types.NamespacedName
}

func (e *Engine) enqueue(it item, priority cache.Priority) {
	if queue := e.queue.Load(); queue != nil {
		(*queue).AddWithOpts(priorityqueue.AddOpts{Priority: new(int(priority))}, it)
	}
}

// Work calls handlers until ctx ends, then lets running calls finish and stores
// their outcomes. Once lease ends, it cancels them at once and writes nothing more.
func (e *Engine) Work(ctx, lease context.Context) error {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stop(plan.ErrStopping)
	defer context.AfterFunc(ctx, func() { stop(plan.ErrStopping) })()
	defer context.AfterFunc(lease, func() { stop(plan.ErrStopping) })()
	var endCalls, endWrites context.CancelCauseFunc
	e.running, e.ordered = running, ctx
	e.writes, endWrites = context.WithCancelCause(context.WithoutCancel(ctx))
	e.calls, endCalls = context.WithCancelCause(e.writes)
	defer endWrites(plan.ErrStopping)
	defer endCalls(plan.ErrStopping)
	defer context.AfterFunc(lease, func() { endWrites(plan.ErrStopping) })()

	stopRecording, err := e.startRecording()
	if err != nil {
		return err
	}
	defer stopRecording()
	workers, err := e.newController()
	if err != nil {
		return err
	}
	// The workers outlast ctx, to store what the running calls leave.
	working, endWork := context.WithCancel(e.writes)
	defer endWork()
	go func() {
		<-running.Done()
		e.drain(working)
		endWork()
	}()
	var checking sync.WaitGroup
	defer checking.Wait()
	defer stop(plan.ErrStopping)
	for _, monitor := range e.monitors {
		checking.Go(func() { monitor.Run(running) })
	}
	waiting, endWaiting := context.WithCancel(context.Background())
	defer endWaiting()
	finished := make(chan error, 1)
	go func() {
		err := workers.Start(working)
		// Without the lease they end at once, and the calls that were cancelled may not have.
		_ = wait.PollUntilContextCancel(waiting, drainPoll, true, func(context.Context) (bool, error) { return len(e.underWay.names()) == 0, nil })
		finished <- err
	}()
	for _, stage := range []func() <-chan struct{}{
		running.Done,
		func() <-chan struct{} { return after(e.writes, e.Grace) },
		func() <-chan struct{} {
			endCalls(plan.ErrStopping)
			return after(context.WithoutCancel(ctx), storeGrace)
		},
	} {
		select {
		case err := <-finished:
			return err
		case <-stage():
		}
	}
	if calls := e.underWay.names(); len(calls) > 0 {
		return fmt.Errorf("stopped while handlers were still running, because they ignore their context: %v", calls)
	}
	return errors.New("stopped before the API server had stored every outcome, so some handlers will be called again: allow a longer grace period")
}

// after is closed when d has passed or ctx has ended.
func after(ctx context.Context, d time.Duration) <-chan struct{} {
	ctx, cancel := context.WithTimeout(ctx, d)
	context.AfterFunc(ctx, cancel)
	return ctx.Done()
}

func (e *Engine) newController() (controller.TypedController[item], error) {
	workers, err := controller.NewTypedUnmanaged(string(e.Name), controller.TypedOptions[item]{
		Reconciler:              reconcile.TypedFunc[item](e.reconcile),
		MaxConcurrentReconciles: e.Workers,
		SkipNameValidation:      new(true),
		Logger:                  e.Log.V(2),
		LogConstructor:          quietly(e.Log),
	})
	if err != nil {
		return nil, err
	}
	return workers, workers.Watch(source.TypedFunc[item](func(_ context.Context, queue workqueue.TypedRateLimitingInterface[item]) error {
		e.queue.Store(new(queue.(priorityqueue.PriorityQueue[item])))
		for _, k := range e.kinds {
			k.cache.Activate()
		}
		return nil
	}))
}

func (e *Engine) reconcile(_ context.Context, it item) (reconcile.Result, error) {
	defer e.turns.Done(it)
	if !e.Indexed() {
		return reconcile.Result{}, nil
	}
	// Each pass returns its next deadline, since any event erases the one before.
	wake := it.kind.visit(it.key)
	if wake.IsZero() {
		return reconcile.Result{}, nil
	}
	if wake.Sub(e.Now()) >= wakeGrid*100 && it.kind.cache.IsLarge() {
		wake = wake.Add(wakeGrid - 1).Truncate(wakeGrid)
	}
	return reconcile.Result{RequeueAfter: max(wake.Sub(e.Now()), time.Nanosecond), Priority: new(int(cache.Woken))}, nil
}

func (e *Engine) isStopping() bool { return e.ordered.Err() != nil || !e.mayCall() }

// mayCall is false once another process may be leading.
func (e *Engine) mayCall() bool { return e.writes.Err() == nil && (e.Leads == nil || e.Leads()) }

// drain returns once no call runs, and every outcome has been stored or has had its last chance.
func (e *Engine) drain(ctx context.Context) {
	for _, k := range e.kinds {
		k.cache.WakeBusy()
	}
	_ = wait.PollUntilContextCancel(ctx, drainPoll, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(e.kinds, func(k *kind) bool { return k.cache.Busy() }), nil
	})
}
