package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Presence says whether an object exists.
type Presence uint8

// The presences. An object only ever moves down this list.
const (
	// Present objects exist, as far as is known.
	Present Presence = iota
	// Missing says that a request has found the object gone. Its life goes on until
	// the watch agrees, or a late event could bring back a version without the ledger.
	Missing
	// Deleted objects are gone.
	Deleted
	// Overlooked objects were deleted in spite of our finalizer. The server does not
	// look for finalizers again once it has decided on a deletion, so ours can arrive
	// too late: https://github.com/kubernetes/kubernetes/issues/77988.
	Overlooked
	// Dropped objects may well exist, but are no longer this process's to handle.
	Dropped
)

// trust says how far the cached version can be believed.
type trust uint8

const (
	// mayLag versions may lack the last leader's writes. They are checked before the first call.
	mayLag trust = iota
	trusted
	// doubted objects may be long gone. They are read before anything else is done.
	doubted
)

// Life is the state of one object, from when it is first seen to when it is forgotten.
// The worker that holds the object's queue key owns it. The zero Life is ready.
type Life struct {
	presence Presence
	trust    trust
	memory   Memory
	stored   draft.Memory
	// work is nil while the object is idle.
	work   *work
	extras *extras
}

// extras is what most objects never need.
type extras struct {
	daemons []*Attempt
	// events are yet to be seen by event handlers, from the handler at nextHandler on.
	events      []Event
	nextHandler int
	// ownWrites are our writes whose events are yet to be handled.
	ownWrites []ownWrite
	// fallback is the layout to go on with while the server takes no dry run.
	fallback fallback
	census   census
}

func (l *Life) rare() *extras {
	if l.extras == nil {
		l.extras = &extras{}
	}
	return l.extras
}

// work is the state of an object that is not idle. It outlasts a visit if a call is
// still running or a write has failed, so that no handler is called again for that.
type work struct {
	draft *draft.Draft
	// facts are those of factsOn.
	facts   Object
	factsOn *object.Object
	fit     fit
	// foreign counts the changes by others.
	foreign int

	// call is the handler that is running, or whose edits are not stored yet. Only daemons run beside it.
	call *Attempt
	// prepared waits for the answer to TakeTurn.
	prepared *Start
	saves    []*Save
	unstored
	requests
	visit
}

// visit is the part of work that starts afresh each time that a worker takes the object.
type visit struct {
	// called holds the handlers that have had their one call.
	called []*registry.Handler
	// turnRefused is set once a call has had to get in line.
	turnRefused bool
	// ending is how the visit ends once its last commit is through, unless there is news.
	ending *ending
	// refusedBy is a target that the server has shown to be on its way out.
	refusedBy types.UID
	// unseenDependents are known from the server alone, and deletedDependents have been seen to.
	unseenDependents  []Dependent
	deletedDependents []types.UID
	// kopfStatusOn and kopfMetadataOn are the versions on which Kopf's state was last removed.
	kopfStatusOn, kopfMetadataOn *object.Object
}

// Handover says how far an object is on its way to another replica.
type Handover uint8

// The stages of a Handover. It may be called off at any of them.
const (
	Staying Handover = iota
	// Draining objects get no new call, and their daemons end. Outcomes are still stored.
	Draining
	// Overstayed objects have had the grace period, so their calls are cancelled.
	Overstayed
)

// World is what a step knows beyond the object.
type World struct {
	Now time.Time
	// Stopping says that no call may start, and that what is unstored gets a few more tries.
	Stopping bool
	Handover Handover
	// OutOfScope is set if the object's namespace is not served.
	OutOfScope bool
	// Standby is set if another process may have written while the cache filled.
	Standby bool
	// Served is unset while the cluster has no such kind, and Watching while the watch is down.
	Served, Watching bool
	// Layout is nil until it has been found.
	Layout *draft.Layout
	// Outage is when the server or a dependency was last out of order, or zero.
	Outage time.Time
	Others Others
}

// step is one run of Life.Step.
type step struct {
	*Life
	World
	kind    *Kind
	effects []Effect
	// over is set once effects has its last one.
	over bool
}

// Step takes in news, and appends what to do next to effects.
func (l *Life) Step(kind *Kind, news []News, world World, effects []Effect) []Effect {
	s := &step{Life: l, World: world, kind: kind, effects: effects}
	for _, n := range news {
		n.tell(s)
	}
	s.retryWhenDue()
	s.cancelOvertaken()
	s.cancelForHandover()
	for !s.over {
		s.next()
	}
	return s.effects
}

// next does the most urgent thing that the object needs.
func (s *step) next() {
	switch w := s.work; {
	case s.presence != Present:
		s.nextForAbsent()
	case !s.Served: // the listing that follows the kind's return wakes every object
		s.answerAll(errNotServed)
		s.pause()
	case s.trust == doubted:
		if s.read(Read{}) == failed {
			s.answerAll(w.failure)
			s.pause()
		}
	case w.ending != nil:
		s.end()
	case s.retryParkedEdits(), s.serveSaves(), s.closeCalls():
	case w.call != nil:
		s.attendCall()
	default:
		s.advance()
	}
}

func (s *step) mayCall() bool { return !s.Stopping && s.Handover == Staying }

func (s *step) emit(effect Effect) { s.effects = append(s.effects, effect) }

func (s *step) emitLast(effect Effect) {
	for _, pruned := range s.work.draft.TakePruned() {
		if !s.kind.Adapted { // the toolkits write their status whatever the schema keeps of it
			s.emit(Warn{Object: s.base(), Reason: "ResultPruned", Message: pruned.Message, Once: pruned.Key})
		}
	}
	s.effects, s.over = append(s.effects, effect), true
}

func (s *step) base() *object.Object { return s.work.draft.Base() }

// reconsider has the object planned again before the visit ends.
func (s *step) reconsider() { s.work.ending = nil }

func (n Seen) tell(s *step) {
	before := n.Previous
	switch {
	case s.work == nil:
		s.work = &work{draft: draft.Open(s.kind.Kind, n.Object, n.Previous, &s.stored)}
		if before != nil && before.ResourceVersion != n.Object.ResourceVersion {
			s.noteForeign(before)
		}
	case !n.Object.Same(s.base()):
		s.rebase(n.Object)
		s.retryNow()
	}
	if !s.memory.Started() {
		s.memory.Inherited = n.Inherited
	}
	s.presence = max(s.presence, n.Presence)
}

// rebase moves the draft onto a version that someone else wrote.
func (s *step) rebase(newer *object.Object) {
	w, before := s.work, s.base()
	if landed := w.draft.Rebase(newer, w.progress || w.call != nil); landed != nil {
		s.editStored(landed, landed.Base.Patched(landed.Patch)) // not newer, which may hold other people's edits too
	}
	if newer.ResourceVersion == before.ResourceVersion && before.Guess != object.NoGuess {
		s.reconsider()
	} else {
		s.noteForeign(before)
	}
}

// noteForeign takes in a change to the object that no waiting handler has made.
func (s *step) noteForeign(before *object.Object) {
	s.work.foreign++
	s.work.fit = fit{}
	s.memory.EndWaits()
	s.reconsider()
	s.pokeForStatus(before)
	if key := s.kind.Operator.Trigger(); s.base().Annotation(key) != "" && s.base().Annotation(key) != before.Annotation(key) {
		s.pokeAll()
	}
}

func (Triggered) tell(s *step) {
	s.work.foreign++ // so that a wait which a running call is about to begin ends too
	s.memory.EndWaits()
	s.pokeAll()
	s.reconsider()
}

func (s *step) pokeAll() {
	for _, h := range s.kind.Handlers {
		if h.Cause == registry.Sync {
			s.memory.Poke(h)
		}
	}
}

func (Doubted) tell(s *step) {
	s.trust = doubted
	s.retryNow()
}

func (Woken) tell(s *step) { s.retryNow() }

func (n Poked) tell(s *step) {
	s.memory.Poke(n.Handler)
	s.reconsider()
}
