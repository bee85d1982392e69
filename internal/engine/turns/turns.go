// Package turns limits how many calls hold something at once, without blocking:
// a caller that must wait is told so, and is woken when it is worth asking again.
package turns

import (
	"slices"
	"sync"
	"time"
)

// Claim asks for one of the Limit places that go by Name.
type Claim struct {
	Name  string
	Limit int
	// For, unless it is 0, is how long the place is kept, whenever the call ends.
	For time.Duration
}

// Keeper hands out places to callers identified by K.
type Keeper[K comparable] struct {
	wake func(K)

	mu    sync.Mutex
	lines map[string]*line[K]
	// woken holds, for each caller that was woken, the lines that woke it.
	woken map[K][]string
}

type line[K comparable] struct {
	limit, taken int
	waiting      []K
	isWaiting    map[K]bool
}

// New makes a Keeper. wake must not block, and a woken caller must call Done.
func New[K comparable](wake func(K)) *Keeper[K] {
	return &Keeper[K]{wake: wake, lines: map[string]*line[K]{}, woken: map[K][]string{}}
}

// Take gets all of the claims, or none and a place in line.
func (k *Keeper[K]) Take(caller K, claims []Claim) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, claim := range claims {
		l := k.lines[claim.Name]
		if l == nil {
			continue
		}
		itsTurn := slices.Contains(k.woken[caller], claim.Name)
		if l.taken < l.limit && (itsTurn || len(l.waiting) == 0) {
			continue
		}
		switch {
		case l.isWaiting[caller]:
		case itsTurn:
			l.waiting = slices.Insert(l.waiting, 0, caller)
		default:
			l.waiting = append(l.waiting, caller)
		}
		l.isWaiting[caller] = true
		return false
	}
	for _, claim := range claims {
		if k.lines[claim.Name] == nil {
			k.lines[claim.Name] = &line[K]{limit: claim.Limit, isWaiting: map[K]bool{}}
		}
		k.lines[claim.Name].taken++
		if claim.For > 0 {
			time.AfterFunc(claim.For, func() { k.release(claim.Name) })
		}
	}
	k.passOn(caller)
	return true
}

// Return gives back the places that do not come free by time.
func (k *Keeper[K]) Return(claims []Claim) {
	for _, claim := range claims {
		if claim.For == 0 {
			k.release(claim.Name)
		}
	}
}

func (k *Keeper[K]) release(name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lines[name].taken--
	k.wakeNext(name)
}

// Done passes the turn on, if the caller was woken for a place that it did not take.
func (k *Keeper[K]) Done(caller K) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.passOn(caller)
}

func (k *Keeper[K]) passOn(caller K) {
	names := k.woken[caller]
	delete(k.woken, caller)
	for _, name := range names {
		k.wakeNext(name)
	}
}

func (k *Keeper[K]) wakeNext(name string) {
	switch l := k.lines[name]; {
	case l == nil || l.taken >= l.limit:
	case len(l.waiting) > 0:
		next := l.waiting[0]
		l.waiting = l.waiting[1:]
		delete(l.isWaiting, next)
		k.woken[next] = append(k.woken[next], name)
		k.wake(next)
	case l.taken == 0:
		delete(k.lines, name)
	}
}
