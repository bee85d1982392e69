package plan

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Effect is something for the engine to do. The last one of each step is a request,
// TakeTurn, Await, Rest or Forget, and no other is.
type Effect interface{ effect() }

// Start begins a call, which ends in Ended.
type Start struct {
	// Attempt names the call in news and effects. Its fields are the planner's own.
	Attempt *Attempt
	Handler *registry.Handler
	// Why is that of the handler's Standing.
	Why string
	// Object is the version that the handler gets, and Decoded its *T.
	Object  *object.Object
	Decoded any
	// Old is the JSON of Request.Old, or empty.
	Old     string
	Diff    []registry.Change
	Event   watch.EventType
	Number  int
	Started time.Time
	// Resource is for the handler of a thing outside the cluster.
	Resource registry.ResourceCall
	// Key works out the idempotency key. A resource names its piece of work, and says whether the essence counts.
	Key func(work string, ofState bool) string
	// Steps holds the values of the steps that have succeeded. Unless StoresSteps
	// is set, nothing would read them again, and steps simply run.
	Steps       map[string]json.RawMessage
	StoresSteps bool
	// Timeout is 0 for none.
	Timeout time.Duration
	// Graceful calls may go on for the grace period when the operator stops.
	Graceful bool
	// Patience is how long the call may outlast its context before it is Overdue.
	Patience time.Duration
	// Claims have been taken for the call, and are given back when it ends.
	Claims []turns.Claim
}

// GiveUp calls a handler's OnGiveUp function, which ends in Ended.
type GiveUp struct {
	Attempt *Attempt
	Err     error
}

// Cancel ends a call's context.
type Cancel struct {
	Attempt *Attempt
	Cause   error
}

// Answer ends a Save.
type Answer struct {
	Save *Save
	// Object is the object with what was saved.
	Object *object.Object
	Err    error
}

// Report shows a call's outcome in the log, the metrics and, for a failure, an Event.
// Nothing more is asked of the call after that.
type Report struct {
	*Start
	Outcome Outcome
	Err     error
	Took    time.Duration
	// Routine is set for a success that is worth no line in the log by default.
	Routine bool
	// Alarming is set for a wait that a person may have to end, when it begins.
	Alarming bool
}

// Warn shows a problem in the log and as an Event.
type Warn struct {
	Object          *object.Object
	Reason, Message string
	// Once, if set, names a warning that is given only once for the kind.
	Once string
}

// Note is a line for the log.
type Note struct{ Message string }

// ForgetLayout says that the kind's schema may have changed.
type ForgetLayout struct{}

// Write sends a request, and ends in a Reply.
type Write struct {
	Request *draft.Request
	// MayGuess lets the Reply have an object.Guess, since the watch will soon say if that is wrong.
	MayGuess bool
}

// Read asks the server for the object, and ends in a Reply.
type Read struct {
	Base *object.Object
	// Version, if set, is another version of the kind to read it in. The Reply has no
	// Object if that is no longer served.
	Version string
	// IfLagging skips the request, and gives no Object, if the watch has caught up
	// with the last leader's writes.
	IfLagging bool
}

// FindLayout finds out what the kind's status can hold, and ends in a Reply. If the
// server takes no dry run, that is Invalid or Denied, with a Layout to go on with.
type FindLayout struct{ Object *object.Object }

// Diagnose finds, by dry runs, whose changes the server has refused. It ends in a Reply.
type Diagnose struct {
	Refusal error
	// All has the changes of every handler, and None those of none.
	All, None *draft.Request
	Suspects  []Suspect
}

// Suspect is one handler in a Diagnose.
type Suspect struct {
	Author         string
	Alone, Without *draft.Request
}

// CheckTarget asks the server whether a target exists and is not being deleted. It ends in a Reply.
type CheckTarget struct{ Target Target }

// CountDependents asks the server for a target's dependents, and ends in a Reply.
type CountDependents struct {
	Target Target
	// Fresh is set if an earlier count has found some.
	Fresh bool
}

// DeleteDependent deletes a dependent if it still has an owner, and ends in a Reply.
type DeleteDependent struct {
	Dependent
	Owner types.UID
}

// TakeTurn asks for the claims of a call, and ends in a Turn. After a refusal, the
// object is woken when it is worth asking again.
type TakeTurn struct{ Claims []turns.Claim }

// Await keeps the worker until there is news, or until a time unless that is zero.
type Await struct{ Until time.Time }

// Rest ends the visit.
type Rest struct {
	// Object is the version that the visit ended on.
	Object *object.Object
	// Wake is when to come back without news, or zero.
	Wake time.Time
	// Settled says that only timers and failures that rest lie ahead.
	Settled bool
	// Patient says that nothing lies ahead but what waits for something outside the operator.
	Patient bool
	// Busy says that calls run, or outcomes await storing. A clean stop waits for that.
	Busy bool
	// Doubted says that it is still unknown whether the object exists.
	Doubted bool
	Problem *Problem
	// Awaits are the dependencies whose return is to wake the object.
	Awaits []*registry.Dependency
	// Marks are the object's, if Marked is set. Otherwise they stay as they were.
	Marks  []Mark
	Marked bool
}

// Forget ends the life of an object that is gone or out of sight.
type Forget struct{}

// Mark is something that the metrics count objects by.
type Mark struct {
	Kind MarkKind
	// Handler is an id, for the kinds of mark that concern one handler.
	Handler string
	// State is that of a resource.
	State string
}

// MarkKind is a kind of Mark.
type MarkKind int

// The kinds of Mark.
const (
	MarkRetrying MarkKind = iota
	MarkFailed
	MarkStuckDeleting
	MarkPaused
	MarkBackfill
	MarkResource
)

func (*Start) effect()          {}
func (GiveUp) effect()          {}
func (Cancel) effect()          {}
func (Answer) effect()          {}
func (Report) effect()          {}
func (Warn) effect()            {}
func (Note) effect()            {}
func (ForgetLayout) effect()    {}
func (Write) effect()           {}
func (Read) effect()            {}
func (FindLayout) effect()      {}
func (Diagnose) effect()        {}
func (CheckTarget) effect()     {}
func (CountDependents) effect() {}
func (DeleteDependent) effect() {}
func (TakeTurn) effect()        {}
func (Await) effect()           {}
func (Rest) effect()            {}
func (Forget) effect()          {}
