package shell

import (
	"context"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/gopf-dev/gopf/runtime"
)

const (
	// maxBacklog is how many tasks may wait before repeats are merged.
	maxBacklog    = 1000
	maxRetryDelay = 32 * time.Second
)

// task is a run that a binding is owed.
type task struct {
	*binding
	// kind is empty for onStartup.
	kind contextType
	// view is set for a Synchronization, and watchEvent and item for an Event.
	view       *view
	watchEvent string
	item       item
	// done, if set, is closed when the task leaves its queue.
	done chan struct{}
}

type backlog []task

// add appends t or, if many are waiting, lets it replace the tick or Modified event
// that it repeats. The first busy tasks are left alone.
func (b *backlog) add(t task, busy int) {
	if len(*b) >= maxBacklog && (t.kind == scheduled || t.watchEvent == modified) {
		for i, other := range slices.Backward((*b)[busy:]) {
			if other.binding != t.binding || other.item.key != t.item.key {
				continue
			}
			if other.kind == t.kind && other.watchEvent == t.watchEvent {
				(*b)[busy+i] = t
				return
			}
			break
		}
	}
	*b = append(*b, t)
}

// queue runs tasks one after another. The session's lock guards it.
type queue struct {
	name  string
	tasks backlog
	// busy counts the tasks at the head that a run has been given.
	busy   int
	filled bell
}

func newQueue(name string) *queue { return &queue{name: name, filled: newBell()} }

func (q *queue) add(t task) {
	q.tasks.add(t, q.busy)
	q.filled.ring()
	queueLength.WithLabelValues(q.name).Set(float64(len(q.tasks)))
}

// batch returns the head, and the tasks behind it that can share its run.
func (q *queue) batch() []task {
	head := q.tasks[0]
	if head.kind == synchronization && head.group == "" {
		return q.tasks[:1]
	}
	// A task that must succeed is not dropped along with one that need not.
	if end := slices.IndexFunc(q.tasks, func(t task) bool { return t.hook != head.hook || t.allowFailure != head.allowFailure }); end >= 0 {
		return q.tasks[:end]
	}
	return q.tasks
}

// serve works through a queue until ctx ends. A run under way then gets the grace period.
func (s *session) serve(ctx context.Context, q *queue) {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(s.RetryDelay), backoff.WithMaxInterval(max(s.RetryDelay, maxRetryDelay)),
		backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.1), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		head, found := s.head(q)
		if !found {
			await(ctx, q.filled)
			continue
		}
		if head.hook.limiter.Wait(ctx) != nil {
			return
		}
		log := s.log.WithValues("hook", head.hook.name, "binding", head.name, "queue", q.name)
		err := s.run(runtime.Graceful(ctx), log, head.hook, s.begin(q), nil)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			log.Error(err, "Hook failed while the operator was stopping")
			return
		case head.allowFailure:
			log.Error(err, "Hook failed, which its binding allows")
		default:
			s.finish(q, false)
			delay := delays.NextBackOff()
			log.Error(err, "Hook failed; its queue waits for the retry", "after", delay.Round(time.Millisecond).String())
			await(ctx, time.After(delay))
			continue
		}
		delays.Reset()
		s.finish(q, true)
	}
}

func (s *session) head(q *queue) (task, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(q.tasks) == 0 {
		return task{}, false
	}
	return q.tasks[0], true
}

// begin returns the contexts for one attempt at the head of a queue.
func (s *session) begin(q *queue) (contexts []bindingContext) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := q.batch()
	q.busy = len(batch)
	snapshots := map[*binding]map[string][]item{} // a long batch would else copy and sort them for each task
	for i, t := range batch {
		if t.view != nil {
			t.view.held = nil // the objects of this attempt have these changes
		}
		if snapshots[t.binding] == nil {
			snapshots[t.binding] = s.snapshots(t.binding)
		}
		if t.group == "" || i+1 == len(batch) || batch[i+1].group != t.group {
			contexts = append(contexts, s.contextOf(t, snapshots[t.binding]))
		}
	}
	return contexts
}

// finish ends an attempt, and removes its tasks if they are done with.
func (s *session) finish(q *queue, done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := slices.Clone(q.tasks[:q.busy])
	if q.busy = 0; !done {
		return
	}
	q.tasks = slices.Delete(q.tasks, 0, len(batch))
	queueLength.WithLabelValues(q.name).Set(float64(len(q.tasks)))
	for _, t := range batch {
		if t.view != nil {
			s.release(t.view)
		}
		if t.done != nil {
			close(t.done)
		}
	}
}
