package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/turns"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/stored/snapshot"
)

// slowCall is how long progress may go unstored while a handler runs.
const slowCall = time.Second

// callDue makes an attempt at a handler, or the last preparation for one. It
// reports false if the handler has to wait for something that will wake the object.
func (p *pass) callDue(h *registry.Handler, next plan.Plan) (moved bool, err error) {
	k := p.kind
	if k.engine.running.Err() != nil || h.Cause == registry.Delete && p.daemonsHoldDeletion() {
		return false, nil
	}
	if moved, err := p.verify(); moved || err != nil {
		return true, err
	}
	if h.Cause&plan.Stored != 0 && !p.facts.Deleting {
		writeFirst, err := p.draft.CheckRoom(k.engine.writes)
		if err != nil {
			return true, err
		}
		if writeFirst && !p.progress || p.isHoldUnsaved(h) {
			return true, p.commit(p.ready(next))
		}
	}
	c, err := k.newCall(p.life, h, p.draft.View())
	var claims []turns.Claim
	if err == nil {
		claims, err = k.claims(h, c.request.Object)
	}
	if err != nil {
		return false, &problem{"BadObject", err}
	}
	if len(claims) > 0 && !k.engine.turns.Take(item{k, p.life.key}, claims) {
		return false, nil
	}
	defer k.holdClaims(h, claims)()
	p.called, p.decodes = append(p.called, h), true
	c.begin(plan.Begin(p.input(), h))
	if h.Cause == registry.Daemon {
		k.startDaemon(c)
		return true, nil
	}
	p.invoke(c)
	return true, nil
}

// isHoldUnsaved reports whether a crash in mid-call could lose that the handler is owed a last call.
func (p *pass) isHoldUnsaved(h *registry.Handler) bool {
	return h.Hold != nil && p.draft.Ledger.Record(h.Hold.ID).State == ledger.Owed && p.draft.Found().Ledger.Record(h.Hold.ID).State != ledger.Owed
}

// verify reads the object if the cached version could predate a stored success.
func (p *pass) verify() (moved bool, err error) {
	k, l, ctx := p.kind, p.life, p.kind.engine.writes
	if l.verified {
		return false, nil
	}
	k.mu.Lock()
	doubtful := l.suspect
	k.mu.Unlock()
	if !doubtful {
		if doubtful, err = k.mayLag(ctx, l.key.Namespace); err != nil {
			return false, err
		}
	}
	if doubtful {
		before := p.draft.Base()
		if err := p.draft.Refresh(ctx); err != nil {
			return false, err
		}
		if p.draft.Base() != before { // what this process concluded from the old version is void
			l.memory = plan.Memory{}
		}
	}
	l.verified = true
	return doubtful, nil
}

func (c *call) begin(attempt *plan.Attempt) {
	c.attempt, c.request.Attempt, c.request.Started = attempt, attempt.Number, attempt.Started
	for _, change := range attempt.Changes {
		c.request.Diff = append(c.request.Diff, registry.Change{Path: change.Path.String(), Old: change.Old, New: change.New})
	}
	if attempt.Old.IsZero() {
		return
	}
	if text, whole := attempt.Old.JSON(identity(c.seen)); whole {
		c.old = text
		c.request.Old, _ = c.handler.Codec.Decode(text) // nil if T has changed too much since
	}
}

func identity(o *object.Object) jsondoc.Doc {
	metadata := jsondoc.Doc{"name": o.Name, "uid": string(o.UID), "creationTimestamp": o.Text("metadata", "creationTimestamp")}
	if o.Namespace != "" {
		metadata["namespace"] = o.Namespace
	}
	return jsondoc.Doc{"apiVersion": o.Text("apiVersion"), "kind": o.Text("kind"), "metadata": metadata}
}

// invoke runs a call with the pass unlocked, and leaves it to be closed.
func (p *pass) invoke(c *call) {
	c.store, c.foreignAtStart = p, p.foreign
	// Routine calls do not mark the object as in progress, however slow they are.
	routine := c.handler.Cause&(registry.Create|registry.Update|registry.Delete) == 0 && (c.handler.Cause != registry.Sync || !p.isNewToSync())
	if p.draft != nil && (p.progress || !routine) {
		p.watchSlow()
	}
	p.inCall = true
	p.unlocked(c.run)
	p.inCall = false
	if p.slow != nil {
		p.slow.Stop()
		p.slow = nil
	}
	p.closing, p.progress = c, true
	if c.handler.NoFinalizer && (c.outcome.Verdict == plan.Succeeded || c.outcome.Verdict == plan.GaveUp) {
		p.kind.mu.Lock()
		p.life.rare().deleted = append(p.life.rare().deleted, c.handler)
		p.kind.mu.Unlock()
	}
}

func (p *pass) unlocked(userCode func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	userCode()
}

// isNewToSync tells a sync for a new object or an edit from one for a restart or a child.
func (p *pass) isNewToSync() bool {
	observed := p.draft.Base().Field(fieldpath.Path{"status", "observedGeneration"})
	return p.draft.Found().Ledger == nil || observed != "" && observed != strconv.FormatInt(p.facts.Generation, 10)
}

// watchSlow stores the progress so far if the running handler takes its time.
func (p *pass) watchSlow() {
	if p.slow != nil {
		return
	}
	if p.slowSince.IsZero() {
		p.slowSince = time.Now()
	}
	var timer *time.Timer
	timer = time.AfterFunc(time.Until(p.slowSince.Add(slowCall)), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.slow != timer {
			return
		}
		p.slow = nil
		if err := p.persist(p.checkpoint); err != nil && !errors.Is(err, writer.ErrGone) && p.kind.engine.writes.Err() == nil {
			p.slowSince = time.Now()
			p.watchSlow()
		}
	})
	p.slow = timer
}

// checkpoint is the step that stores everything while a handler is running.
func (p *pass) checkpoint() (done bool, err error) {
	if errors.Is(p.draft.Found().Err, ledger.ErrNewer) {
		return true, p.draft.Found().Err
	}
	next, problem := p.makePlan()
	if problem != nil {
		return true, p.fail(problem)
	}
	return true, p.commit(p.ready(next))
}

// close stores a call's edits, and only then notes its outcome.
func (p *pass) close() error {
	c := p.closing
	if err := p.flush(p.kind.engine.writes, c); err != nil {
		refused, ok := errors.AsType[*writer.RefusedError](err)
		if !ok {
			return err
		}
		if c.blame(refused.Err) {
			p.unlocked(c.giveUp)
		}
		return nil
	}
	p.closing, p.closed = nil, append(p.closed, c)
	c.report()
	if c.attempt == nil {
		return nil
	}
	_ = p.gather() // a filter's failure shows in the plan that follows
	in := p.input()
	c.ledgerAtEnd = in.Ledger.Clone()
	if c.outcome.Verdict != plan.Succeeded {
		plan.Carry(in, c.attempt.Seen, c.attempt.Left)
	}
	c.attempt.Finish(in, c.outcome)
	if p.foreign != c.foreignAtStart {
		in.Memory.EndWaits()
	}
	return nil
}

// retract turns the call whose changes the server refused into a failure. It
// reports false if that call is still running, and so has to be told.
func (p *pass) retract(refused *writer.RefusedError) bool {
	for i, c := range slices.Backward(p.closed) {
		if c.handler.ID != refused.Author {
			continue
		}
		p.closed = slices.Delete(p.closed, i, i+1)
		cause := fmt.Errorf("its result or status edits cannot be stored: %w", refused.Err)
		succeeded := c.outcome.Verdict == plan.Succeeded || c.outcome.Verdict == plan.Waits
		c.err, c.outcome = cause, plan.Outcome{Verdict: plan.GaveUp, Message: c.message(cause)}
		c.report()
		if c.attempt != nil && succeeded {
			c.attempt.Retract(p.input(), c.ledgerAtEnd, c.outcome.Message)
		}
		return true
	}
	return p.saving == nil || p.saving.handler.ID != refused.Author
}

// The methods below make a pass the store of its calls.

func (p *pass) currentDraft() *writer.Draft { return p.draft }

func (p *pass) writeEdit(ctx context.Context, c *call, e *writer.Edit) error {
	e.Stored = func(before, after *object.Object) {
		if c.attempt != nil {
			c.attempt.Left = c.attempt.Left.Edited(snapshot.State{Essence: before.Essence()}, snapshot.State{Essence: after.Essence()})
		}
	}
	return p.draft.WriteEdit(ctx, e)
}

// during runs fn for a handler that is in mid-call.
func (p *pass) during(c *call, fn func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draft == nil {
		return writer.ErrGone
	}
	p.saving = c
	defer func() { p.saving = nil }()
	return p.persist(func() (bool, error) { return true, fn() })
}

func (p *pass) save(ctx context.Context, c *call) error {
	return p.during(c, func() error {
		if err := p.flush(ctx, c); err != nil {
			return err
		}
		_, err := p.checkpoint()
		return err
	})
}

// flush takes in a call's changes, and then the steps that were waiting for them.
func (p *pass) flush(ctx context.Context, c *call) error {
	p.byEvent = p.byEvent || c.handler.Cause == registry.Event && !c.dropChanges && c.hasEdits()
	err := c.flush(ctx, p)
	if _, refused := errors.AsType[*writer.RefusedError](err); refused {
		c.unrecorded = nil
	}
	if err != nil {
		return err
	}
	for id, value := range c.unrecorded {
		c.attempt.FinishStep(p.input(), id, value)
		p.progress = true
	}
	c.unrecorded = nil
	return nil
}

// finishStep records a step no sooner than its edits, since a retry will skip it.
// If those cannot be written just now, both wait for the next chance.
func (p *pass) finishStep(ctx context.Context, c *call, id string, value []byte) error {
	p.mu.Lock()
	if c.unrecorded == nil {
		c.unrecorded = map[string][]byte{}
	}
	c.unrecorded[id] = value
	p.mu.Unlock()
	err := p.during(c, func() error {
		defer p.watchSlow()
		return p.flush(ctx, c)
	})
	if isLasting(err) || errors.Is(err, writer.ErrStale) {
		return nil
	}
	return err
}

// holdFinalizer makes the clean-up of a parent's distant children owed, and stores that.
func (p *pass) holdFinalizer(c *call) error {
	return p.during(c, func() error {
		cleanup := p.kind.Handler(registry.ChildCleanupID)
		// The clean-up waits for a hold, so it is still to come.
		holds := c.handler.Hold != nil && p.draft.HasFinalizer() && p.draft.Ledger.Record(c.handler.Hold.ID).State == ledger.Owed
		if p.draft.Base().Deleting && !holds || cleanup == nil {
			return errDeleted
		}
		if p.draft.HasFinalizer() && p.draft.Found().Ledger.Record(cleanup.ID).State != ledger.Idle {
			return nil
		}
		if p.draft.Ledger == nil {
			p.draft.Ledger = &ledger.Ledger{UID: p.draft.Base().UID, Version: p.kind.GVK.Version}
		}
		plan.Owe(p.input(), cleanup)
		if !p.draft.HasFinalizer() {
			if err := p.addFinalizer(); err != nil {
				return err
			}
		}
		_, err := p.checkpoint()
		return err
	})
}
