package plan

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// News is something that has happened to an object.
type News interface{ tell(*step) }

// Seen gives the cache's newest version. Every visit begins with one.
type Seen struct {
	Object *object.Object
	// Previous is the version on which the last visit ended, or nil.
	Previous *object.Object
	Presence Presence
	// Inherited is set if the object was there before this process began to work on it.
	Inherited bool
}

// Doubted says that the cache cannot tell whether the object still exists.
type Doubted struct{}

// Woken says that something beyond the object may have changed: the clock, a cache or the server.
type Woken struct{}

// Misguessed says that the server has stored something other than what a write sent.
type Misguessed struct{ Guess, Stored *object.Object }

// Triggered says that there is news from outside the cluster.
type Triggered struct{}

// Event is a watch event, for event handlers.
type Event struct {
	Type   watch.EventType
	Object *object.Object
	merged bool
}

// Poked says that something which a sync handler made or read has changed.
type Poked struct{ Handler *registry.Handler }

// Save is a running call's request to have its changes so far stored. It gets an Answer.
type Save struct {
	Attempt *Attempt
	Changes draft.Changes
	// Step, unless empty, is the id of a step that has just succeeded with Value.
	Step  string
	Value json.RawMessage
	// OwesCleanup asks for the finalizer, with the clean-up of distant children owed.
	OwesCleanup bool
	// Answers is where the engine puts the Answer.
	Answers chan<- Answer
}

// Ended says that a handler, or its OnGiveUp function, has returned.
type Ended struct {
	Attempt *Attempt
	Changes draft.Changes
	Err     error
	// Cancelled is why the call's context had ended, or nil.
	Cancelled error
	Took      time.Duration
	// Resync and Finalized are what a sync handler asked for.
	Resync    time.Duration
	Finalized bool
	// Describe gives an error's text as it may be stored and posted.
	Describe func(error) string
}

// Overdue says that a call still runs, its Start's Patience after its context ended.
type Overdue struct{ Attempt *Attempt }

// Turn answers TakeTurn.
type Turn struct{ Granted bool }

// Reply is what came of a request.
type Reply struct {
	Result Result
	// Object is the version that the server gave, if any.
	Object *object.Object
	Err    error
	// Layout answers FindLayout.
	Layout *draft.Layout
	// Author answers Diagnose: the handler whose changes the server refuses.
	Author string
	// Admits answers CheckTarget, and Dependents CountDependents.
	Admits     bool
	Dependents []Dependent
}

// Result is how a request ended.
type Result int

// The results.
const (
	// Accepted requests were carried out.
	Accepted Result = iota
	// Conflict says that the object has changed. Reply.Object is its present version.
	Conflict
	// NotFound says that the object no longer exists.
	NotFound
	// Invalid says that the content breaks the kind's schema, and Denied that
	// admission refused it, which may pass.
	Invalid
	Denied
	TooLarge
	// Unanswered requests failed in any other way, and may have been carried out.
	Unanswered
)

// maxEvents is how many events an object may have waiting before Modified ones merge.
const maxEvents = 100

// Post adds news to what an object's worker has yet to read. It keeps that bounded
// however long the worker takes to come.
func Post(unread []News, news News) []News {
	switch news := news.(type) {
	case Doubted, Woken, Triggered, Poked:
		if slices.ContainsFunc(unread, func(other News) bool { return other == news }) {
			return unread
		}
	case Event:
		for i := len(unread) - 1; i >= maxEvents-1; i-- {
			if last, isEvent := unread[i].(Event); isEvent {
				if merged, ok := merge(last, news); ok {
					unread[i] = merged
					return unread
				}
				break
			}
		}
	}
	return append(unread, news)
}

func merge(earlier, later Event) (Event, bool) {
	later.merged = true
	return later, earlier.Type == watch.Modified && later.Type == watch.Modified
}
