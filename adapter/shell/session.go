package shell

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/adapter/shell/internal/jq"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

// listingPatience is how long a hook whose kinds are not listed holds back later hooks.
const listingPatience = 10 * time.Second

// session is the adapter's state during one run of the operator.
type session struct {
	*adapter
	log     logr.Logger
	config  *rest.Config
	patcher *patcher
	filters jq.Runner
	inbox   inbox
	// stopSorting ends the goroutine that empties the inbox.
	stopSorting func()

	// mu guards what the views and queues hold, so that a snapshot and the events
	// after it leave no gap.
	mu         sync.Mutex
	views      map[*source]*view
	queues     map[string]*queue
	listed     map[schema.GroupVersionKind]bool
	namespaces map[string]labels.Set
}

func newSession(ctx context.Context, a *adapter) (s *session, err error) {
	s = &session{
		adapter: a, log: logr.FromContextOrDiscard(ctx), config: runtime.ConfigFrom(ctx), inbox: inbox{filled: newBell()},
		views: map[*source]*view{}, queues: map[string]*queue{mainQueue: newQueue(mainQueue)},
		listed: map[schema.GroupVersionKind]bool{}, namespaces: map[string]labels.Set{},
	}
	if s.patcher, err = newPatcher(s.config, runtime.ClientFrom(ctx), &s.filters); err != nil {
		return nil, err
	}
	for _, h := range a.hooks {
		for _, source := range h.sources {
			s.views[source], s.queues[source.queue] = newView(source), newQueue(source.queue)
		}
		for _, schedule := range h.schedules {
			s.queues[schedule.queue] = newQueue(schedule.queue)
		}
	}
	// A standby keeps its views too, since it answers webhooks.
	sorting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	sorted := make(chan struct{})
	go func() { s.sortNews(sorting); close(sorted) }()
	s.stopSorting = func() { cancel(); <-sorted }
	return s, nil
}

func (s *session) close() {
	s.stopSorting()
	s.filters.Close()
}

// lead runs the start-up hooks, then enables one hook after another, and serves
// the queues until ctx ends.
func (s *session) lead(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, q := range s.queues {
		running.Go(func() { s.serve(ctx, q) })
	}
	first := slices.DeleteFunc(slices.Clone(s.hooks), func(h *hook) bool { return h.startup == nil })
	slices.SortStableFunc(first, func(a, b *hook) int { return cmp.Compare(*a.startup, *b.startup) })
	for _, h := range first {
		if !s.runInMain(ctx, task{binding: &binding{hook: h, name: "onStartup"}}) {
			return
		}
	}
	patience, cancel := context.WithTimeout(ctx, listingPatience)
	defer cancel()
	for _, h := range s.hooks {
		enable := func() {
			if s.synchronize(ctx, h) {
				for _, schedule := range h.schedules {
					running.Go(func() { s.tick(ctx, schedule) })
				}
			}
		}
		if s.awaitViews(patience, h.sources) {
			enable()
		} else if ctx.Err() == nil {
			s.log.Info("The hook starts once its kinds can be listed", "hook", h.name)
			running.Go(enable)
		}
	}
	<-ctx.Done()
}

// synchronize shows a hook the objects that exist, then lets its events flow.
func (s *session) synchronize(ctx context.Context, h *hook) bool {
	if !s.awaitViews(ctx, h.sources) {
		return false
	}
	var tasks []task
	s.mu.Lock()
	for _, source := range h.sources {
		v := s.views[source]
		if v.phase = flowing; source.synchronize {
			v.phase = holding
			tasks = append(tasks, task{binding: &source.binding, kind: synchronization, view: v})
		}
	}
	s.mu.Unlock()
	if !s.runInMain(ctx, tasks...) {
		return false
	}
	s.log.Info("Hook enabled", "hook", h.name)
	return true
}

// runInMain queues tasks, and waits until they are done with.
func (s *session) runInMain(ctx context.Context, tasks ...task) bool {
	if len(tasks) == 0 {
		return true
	}
	done := make(chan struct{})
	tasks[len(tasks)-1].done = done
	s.mu.Lock()
	for _, t := range tasks {
		s.queues[mainQueue].add(t)
	}
	s.mu.Unlock()
	return await(ctx, done)
}

func (s *session) awaitViews(ctx context.Context, sources []*source) bool {
	return !slices.ContainsFunc(sources, func(source *source) bool { return !await(ctx, s.views[source].complete) })
}

func (s *session) tick(ctx context.Context, schedule *schedule) {
	history := timer.History{Since: time.Now()}
	for {
		due := schedule.times.Next(history)
		if due.IsZero() || !await(ctx, time.After(time.Until(due))) {
			return
		}
		history.LastStart, history.LastEnd = due, time.Now()
		s.mu.Lock()
		s.queues[schedule.queue].add(task{binding: &schedule.binding, kind: scheduled})
		s.mu.Unlock()
	}
}

// await reports whether c has delivered, or does before ctx ends.
func await[T any](ctx context.Context, c <-chan T) bool {
	select {
	case <-c:
		return true
	default:
	}
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}

// bell wakes the one goroutine that waits for more work.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
