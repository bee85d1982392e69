package plan

import (
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// workerPatience is how long a call keeps its worker after its context has ended.
const workerPatience = time.Second

// callDue starts a call of a due handler, or takes the last step before one. It
// reports false if the handler has to wait for something that will wake the object.
func (s *step) callDue(due Standing, next Plan) (moved bool, _ *Problem) {
	h := due.Handler
	if !s.mayCall() || s.work.turnRefused || h.Cause == registry.Delete && s.awaitsDaemons() {
		return false, nil
	}
	if s.putOffLateTimer(due) {
		return true, nil
	}
	if s.presence == Present {
		if p := s.prepareLedger(h, next); p != finished {
			return s.waitsFor(p), nil
		}
	}
	start := &Start{Handler: h, Why: due.Why, Object: s.work.draft.View()}
	var err error
	if start.Decoded, err = s.decode(h); err == nil {
		start.Claims, err = s.claims(h, start.Decoded)
	}
	switch {
	case err != nil:
		return false, badObject(err)
	case len(start.Claims) > 0:
		s.work.prepared = start
		s.emitLast(TakeTurn{start.Claims})
	default:
		s.begin(start)
	}
	return true, nil
}

// prepareLedger makes sure that the ledger is the newest, and that a call's outcome will fit in it.
func (s *step) prepareLedger(h *registry.Handler, next Plan) progress {
	w, d := s.work, s.work.draft
	if s.trust == mayLag && s.Standby {
		return s.read(Read{IfLagging: true})
	}
	if p := s.seekAdmission(h, next); p != finished {
		return p
	}
	if !h.IsStored() || w.facts.Deleting || s.isStalled() {
		return finished
	}
	writeFirst, err := d.CheckRoom(s.layout())
	if err != nil {
		return s.write(committing, nil, err)
	}
	// A crash in mid-call must not lose that a handler with Finalizes is owed a last call.
	// A resource stores the ledger itself, before it makes or adopts anything.
	if writeFirst && !w.progress || h.Hold != nil && h.Resource == nil && d.Ledger.Record(h.Hold.ID).State == ledger.Owed && d.Found().Ledger.Record(h.Hold.ID).State != ledger.Owed {
		return s.commit(s.ready(next))
	}
	return finished
}

// claims lists the places that a call needs.
func (s *step) claims(h *registry.Handler, decoded any) (claims []turns.Claim, err error) {
	limits := h.Limits
	if limits.Calls > 0 {
		claims = append(claims, turns.Claim{Name: "rate " + s.kind.GVK.String() + " " + h.ID, Limit: 1, For: max(limits.Per/time.Duration(limits.Calls), 1)})
	}
	if limits.Concurrency > 0 {
		claims = append(claims, turns.Claim{Name: "calls " + s.kind.GVK.String() + " " + h.ID, Limit: limits.Concurrency})
	}
	defer registry.Recover("the Name or TakeTurns function of "+h.ID, &err)
	if h.Resource != nil && h.Resource.Name != nil {
		if name := h.Resource.Name(decoded); name != "" {
			claims = append(claims, turns.Claim{Name: "name " + s.kind.GVK.String() + " " + h.ID + " " + name, Limit: 1})
		}
	}
	if limits.TurnKey != nil {
		if key := limits.TurnKey(decoded); key != "" {
			claims = append(claims, turns.Claim{Name: "key " + key, Limit: 1})
		}
	}
	return claims, nil
}

func (n Turn) tell(s *step) {
	w := s.work
	if w.turnRefused = !n.Granted; n.Granted {
		s.begin(w.prepared)
	}
	w.prepared = nil
}

func (s *step) begin(start *Start) {
	h := start.Handler
	in := s.input()
	backfill := in.isBackfill(h, in.record(h))
	a := Begin(in, h)
	a.once = s.presence != Present
	s.work.called = append(s.work.called, h)
	if h.Resource != nil {
		start.Resource = registry.ResourceCall{
			Stored: a.record.Resource, Ending: s.isEnding(), Nudge: a.nudge, LastMessage: a.record.Message, Unavailable: s.dependencyObstacle(h).exists(),
		}
	}
	// Routine calls do not mark the object as in progress, however slow they are.
	routine := h.Cause&(registry.Create|registry.Update|registry.Delete) == 0 && (h.Cause != registry.Sync || !s.isNewToSync()) || backfill
	s.launch(a, start, routine)
}

func (s *step) launch(a *Attempt, start *Start, routine bool) {
	w := s.work
	a.foreignAtStart, w.fruitless = w.foreign, 0
	if a.isDaemon() {
		s.rare().daemons = append(s.rare().daemons, a)
	} else if w.call = a; w.checkpointAt.IsZero() && (w.progress || !routine) {
		w.checkpointAt = s.Now.Add(slowCall)
	}
	s.emit(a.describe(start, snapshot.SaltOf(s.kind.Operator, start.Object.UID)))
}

// describe fills in what a handler is given.
func (a *Attempt) describe(start *Start, salt snapshot.Salt) *Start {
	h := a.Handler
	a.start = start
	start.Attempt, start.Number, start.Started = a, a.Number, a.Started
	start.Timeout, start.Patience, start.Graceful = h.Timeout, workerPatience, true
	if a.isDaemon() { // it never ends by itself
		start.Timeout, start.Patience, start.Graceful = 0, h.StopTimeout, false
	} else if !a.once {
		start.Steps, start.StoresSteps = a.record.Steps, true
	}
	for _, change := range a.Changes {
		start.Diff = append(start.Diff, registry.Change{Path: change.Path.String(), Old: change.Old, New: change.New})
	}
	if !a.Old.IsZero() {
		start.Old, _ = a.Old.JSON(identity(start.Object))
	}
	seen, changes := a.Seen, a.record.Changes
	start.Key = func(work string, ofState bool) string {
		if work == "" || ofState {
			work += workOf(start, salt, seen, changes)
		}
		return uuid.NewSHA1(keySpace, []byte(strings.Join([]string{string(salt), h.FirstID(), work}, "\n"))).String()
	}
	return start
}

func identity(o *object.Object) jsondoc.Doc {
	metadata := jsondoc.Doc{}
	for _, key := range []string{"namespace", "name", "uid", "creationTimestamp"} {
		if value := o.Text("metadata", key); value != "" {
			metadata[key] = value
		}
	}
	return jsondoc.Doc{"apiVersion": o.Text("apiVersion"), "kind": o.Text("kind"), "metadata": metadata}
}

// keySpace is the namespace of idempotency keys. Changing it would change every key.
var keySpace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("gopf.dev"))

// workOf tells one piece of a handler's work from its others.
func workOf(start *Start, salt snapshot.Salt, seen snapshot.State, changes int) string {
	switch h := start.Handler; h.Cause {
	case registry.Create, registry.Delete:
		return ""
	case registry.Update, registry.Sync:
		return strconv.Itoa(changes) + " " + salt.Fingerprint(seen, h.Fields)
	case registry.Event:
		return string(start.Event) + " " + start.Object.ResourceVersion
	}
	return strconv.FormatInt(int64(ledger.At(start.Started)), 10)
}

// Rehearse describes a call of h as an operator would make it, whatever its filters
// say. old is the state that an update handler last completed on, or nil.
func Rehearse(kind *Kind, h *registry.Handler, start Start, old *object.Object) (*Start, error) {
	facts, _ := kind.Gather(start.Object, start.Object) // filters do not count
	in := Input{Kind: kind.Kind.Kind, Object: facts, Ledger: &ledger.Ledger{Settled: facts.State}, Memory: &Memory{}, Now: start.Started}
	record := ledger.Record{ID: h.ID, State: ledger.Owed, Attempts: start.Number - 1, First: old == nil && h.FirstValue}
	if old != nil {
		in.Ledger.Settled = snapshot.Take(old, kind.Watched)
	}
	in.put(h, record)
	a := Begin(in, h)
	if a.once = true; old == nil {
		a.Old = snapshot.State{}
	}
	var err error
	start.Handler, start.Resource = h, registry.ResourceCall{Stored: ledger.Resource{Stage: ledger.Unmade}, Ending: start.Object.Deleting}
	start.Decoded, err = h.Codec.DecodeObject(start.Object)
	return a.describe(&start, facts.Salt), err
}
