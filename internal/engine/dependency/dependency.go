// Package dependency knows whether something outside that many objects need is working.
package dependency

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/registry"
)

const (
	checkTimeout = 5 * time.Second
	// recheck is the time between checks while it is down.
	recheck = time.Second
	// minGap keeps many failing calls from having it checked without a pause.
	minGap = 100 * time.Millisecond
	// Waiters go on one in each pace, and all within catchUp.
	pace    = 10 * time.Millisecond
	catchUp = 5 * time.Second
)

// Monitor follows one dependency. K names the objects that wait for it.
type Monitor[K comparable] struct {
	dependency *registry.Dependency
	log        logr.Logger
	up         prometheus.Gauge
	now        func() time.Time
	// wake must not block.
	wake   func(waiter K, after time.Duration)
	asked  chan struct{}
	state  atomic.Int32
	lastUp atomic.Pointer[time.Time]

	mu sync.Mutex
	// checked is closed at the end of the next check to begin.
	checked chan struct{}
	waiters map[K]bool
}

// New makes a Monitor, whose state is unknown until Run has checked it.
func New[K comparable](d *registry.Dependency, log logr.Logger, up prometheus.Gauge, now func() time.Time, wake func(K, time.Duration)) *Monitor[K] {
	return &Monitor[K]{
		dependency: d, log: log.WithValues("dependency", d.Name), up: up, now: now, wake: wake,
		asked: make(chan struct{}, 1), checked: make(chan struct{}), waiters: map[K]bool{},
	}
}

// State is the outcome of the last check.
func (m *Monitor[K]) State() plan.Availability { return plan.Availability(m.state.Load()) }

// CameBack is when it last stopped being down, or zero.
func (m *Monitor[K]) CameBack() time.Time {
	if at := m.lastUp.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// Await has a waiter woken once it is up.
func (m *Monitor[K]) Await(waiter K) {
	m.mu.Lock()
	up := m.State() == plan.Available
	if !up {
		m.waiters[waiter] = true
	}
	m.mu.Unlock()
	if up {
		m.wake(waiter, 0)
	}
}

// Ask has it checked soon.
func (m *Monitor[K]) Ask() {
	select {
	case m.asked <- struct{}{}:
	default:
	}
}

// IsToBlame reports whether it is down, by a check that begins after a call's failure.
func (m *Monitor[K]) IsToBlame(ctx context.Context) bool {
	if m.State() != plan.Unavailable {
		m.Recheck(ctx)
	}
	return m.State() == plan.Unavailable
}

// Recheck waits for a check that begins from now on.
func (m *Monitor[K]) Recheck(ctx context.Context) {
	m.mu.Lock()
	checked := m.checked
	m.mu.Unlock()
	m.Ask()
	select {
	case <-checked:
	case <-ctx.Done():
	}
}

// Run checks until ctx ends.
func (m *Monitor[K]) Run(ctx context.Context) {
	for ctx.Err() == nil {
		m.check(ctx)
		var again <-chan time.Time
		if m.State() == plan.Unavailable {
			again = time.After(recheck)
		}
		gap := time.After(minGap)
		select {
		case <-ctx.Done():
		case <-again:
		case <-m.asked:
			select {
			case <-ctx.Done():
			case <-gap:
			}
		}
	}
}

func (m *Monitor[K]) check(ctx context.Context) {
	m.mu.Lock()
	checked := m.checked
	m.checked = make(chan struct{})
	m.mu.Unlock()
	defer close(checked)
	err := m.call(ctx)
	was := m.State()
	switch {
	case ctx.Err() != nil:
	case err != nil && was != plan.Unavailable:
		m.state.Store(int32(plan.Unavailable))
		m.up.Set(0)
		m.log.Error(err, "Dependency is down; its handlers wait")
		if was == plan.Unchecked { // they have yet to say that they wait
			m.wakeAll()
		}
	case err == nil && was != plan.Available:
		if m.up.Set(1); was == plan.Unavailable {
			m.lastUp.Store(new(m.now()))
			m.log.Info("Dependency is back")
		}
		m.state.Store(int32(plan.Available))
		m.wakeAll()
	}
}

// call does not wait for a check that ignores its context.
func (m *Monitor[K]) call(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(logr.NewContext(ctx, m.log), checkTimeout)
	defer cancel()
	result := make(chan error, 1)
	go func() {
		var err error
		defer func() { result <- err }()
		defer registry.Recover("the check", &err)
		err = m.dependency.Check(ctx)
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Monitor[K]) wakeAll() {
	m.mu.Lock()
	waiters := m.waiters
	m.waiters = map[K]bool{}
	m.mu.Unlock()
	step, delay := min(pace, catchUp/time.Duration(max(len(waiters), 1))), time.Duration(0)
	for waiter := range waiters {
		m.wake(waiter, delay)
		delay += step
	}
}
