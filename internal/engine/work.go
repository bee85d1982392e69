package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// What someone has just changed goes before retries and timers, and those before
// the backlog that was found at the start.
const (
	priorityChange    = 0
	priorityWake      = -50
	priorityUnhandled = -75
	priorityBacklog   = -100
)

const (
	// backlogConcurrency keeps the server busy with a backlog, but not so busy
	// that a fresh edit queues behind it there.
	backlogConcurrency = 16
	// storeGrace is how long outcomes may be stored after the calls were cancelled.
	storeGrace = 5 * time.Second
)

var (
	errStopping  = errors.New("the operator is stopping")
	errDeleted   = errors.New("the object is being deleted")
	errNotServed = errors.New("the kind is not served")
	errUnwanted  = errors.New("the object no longer matches")
)

// item is a name in the queue. It keeps no object alive.
type item struct {
	kind *kind
	key  types.NamespacedName
}

func (e *Engine) enqueue(it item, priority int) {
	if queue := e.queue.Load(); queue != nil {
		(*queue).AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, it)
	}
}

// Work calls handlers until ctx ends, then lets running calls finish and stores
// their outcomes. Once lease ends, it cancels them at once and writes nothing more.
func (e *Engine) Work(ctx, lease context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(lease, stop)()
	var endCalls, endWrites context.CancelCauseFunc
	e.running = ctx
	e.writes, endWrites = context.WithCancelCause(context.WithoutCancel(ctx))
	e.calls, endCalls = context.WithCancelCause(e.writes)
	defer endWrites(errStopping)
	defer endCalls(errStopping)
	defer context.AfterFunc(lease, func() { endWrites(errStopping) })()

	stopRecording, err := e.startRecording()
	if err != nil {
		return err
	}
	defer stopRecording()
	workers, err := e.newController()
	if err != nil {
		return err
	}
	finished := make(chan error, 1)
	go func() {
		err := workers.Start(ctx)
		e.storeUnsaved()
		e.daemons.Wait()
		finished <- err
	}()
	for _, stage := range []func() <-chan struct{}{
		ctx.Done,
		func() <-chan struct{} { return after(e.writes, e.Grace) },
		func() <-chan struct{} { endCalls(errStopping); return after(context.WithoutCancel(ctx), storeGrace) },
	} {
		select {
		case err := <-finished:
			return err
		case <-stage():
		}
	}
	if calls := e.runningCalls(); len(calls) > 0 {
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
			k.activate()
		}
		return nil
	}))
}

func (e *Engine) reconcile(_ context.Context, it item) (reconcile.Result, error) {
	defer e.turns.Done(it)
	if e.running.Err() != nil {
		return reconcile.Result{}, nil
	}
	// Each pass returns its next deadline, since any event erases the one before.
	wake := it.kind.visit(it.key)
	if wake.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(wake.Sub(e.Now()), time.Nanosecond), Priority: new(priorityWake)}, nil
}

// storeUnsaved gives the outcomes whose writes had failed a last chance.
func (e *Engine) storeUnsaved() {
	for _, k := range e.kinds {
		for _, key := range k.keysWhere(func(l *life) bool { return l.unsaved != nil }) {
			if e.writes.Err() == nil {
				k.visit(key)
			}
		}
	}
}

func (e *Engine) runningCalls() (calls []string) {
	for _, k := range e.kinds {
		k.mu.Lock()
		for c := range k.running {
			calls = append(calls, fmt.Sprintf("%s on %s %s", c.handler.ID, k.GVK.Kind, c.life.key))
		}
		k.mu.Unlock()
	}
	return calls
}
