package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/writer"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

func (k *kind) startDaemon(c *call) {
	e, own := k.engine, &daemonStore{call: c}
	c.store = own
	ctx := c.open(e.calls)
	e.daemons.Go(func() {
		// A daemon never ends by itself, so it gets no grace period.
		defer context.AfterFunc(e.running, func() { c.cancel(errStopping) })()
		c.execute(ctx)
		own.saveLast()
		c.report()
		c.finish()
		c.finished.Store(true)
		k.mu.Lock()
		defer k.mu.Unlock()
		c.life.settled, c.life.stirred = false, true
		e.enqueue(item{k, c.life.key}, priorityChange)
	})
}

// holdsDeletion reports whether delete handlers must wait for this daemon.
func (c *call) holdsDeletion() bool { return !c.finished.Load() && !c.overdue.Load() }

func (p *pass) daemons() []*call {
	p.kind.mu.Lock()
	defer p.kind.mu.Unlock()
	if p.life.more == nil {
		return nil
	}
	return slices.Clone(p.life.more.daemons)
}

func (p *pass) daemonsHoldDeletion() bool {
	return slices.ContainsFunc(p.daemons(), (*call).holdsDeletion)
}

// collectDaemons notes the outcomes of the daemons that have ended.
func (p *pass) collectDaemons() {
	for _, c := range p.daemons() {
		if !c.finished.Load() {
			continue
		}
		// Judged by the present state, since a daemon follows the object as it runs.
		c.attempt.Left = p.facts.State
		c.attempt.Finish(p.input(), c.outcome)
		p.kind.mu.Lock()
		p.life.more.daemons = slices.DeleteFunc(p.life.more.daemons, func(other *call) bool { return other == c })
		p.kind.mu.Unlock()
	}
}

// stopDaemons cancels every daemon that the standings do not have as running.
func (p *pass) stopDaemons(standings []plan.Standing) {
	running := p.daemons()
	for _, c := range running {
		if !slices.ContainsFunc(standings, func(s plan.Standing) bool { return s.Handler == c.handler && s.Phase == plan.Running }) {
			c.cancel(errUnwanted)
		}
	}
	// One that has ended starts afresh when the object matches anew.
	for _, s := range standings {
		if s.Handler.Cause == registry.Daemon && s.Phase == plan.Unmatched && s.Record.State != ledger.Idle && !p.life.memory.Slot(s.Handler).Running {
			p.life.memory.Reset(s.Handler)
		}
	}
}

// daemonStore writes for a daemon, beside the passes and without the ledger.
type daemonStore struct {
	call  *call
	mu    sync.Mutex
	draft *writer.Draft
}

func (s *daemonStore) Wrote(o *object.Object) {
	s.call.kind.wrote(s.call.life, o, false)
	s.Read(o)
}

func (s *daemonStore) Read(o *object.Object) {
	k, l := s.call.kind, s.call.life
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fetched(l, o)
	k.wake(l, priorityWake) // the watch's event will bring nothing new
}

func (*daemonStore) HasProgress() bool { return false }

func (s *daemonStore) currentDraft() *writer.Draft { return s.draft }

func (s *daemonStore) writeEdit(ctx context.Context, _ *call, e *writer.Edit) error {
	return s.draft.WriteEdit(ctx, e)
}

func (s *daemonStore) save(ctx context.Context, c *call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.kind.engine.writes, cancel)()
	for conflicts := 0; ; conflicts++ {
		if newest := c.kind.newest(c.life); s.draft == nil {
			s.draft = c.kind.writer.Open(newest, nil, s)
		} else if !newest.OlderThan(s.draft.Base().ResourceVersion) {
			s.draft.Rebase(newest)
		}
		err := c.flush(ctx, s)
		if err == nil {
			err = s.draft.Commit(ctx, metav1.Condition{})
		}
		if !errors.Is(err, writer.ErrStale) || conflicts == maxConflicts {
			return err
		}
	}
}

// saveLast stores what the daemon left, for as long as writes are allowed.
func (s *daemonStore) saveLast() {
	c, ctx := s.call, s.call.kind.engine.writes
	for failures := 1; ctx.Err() == nil && (c.hasChanges() || s.draft != nil && s.draft.HasChanges()); failures++ {
		err := s.save(ctx, c)
		if refused, ok := errors.AsType[*writer.RefusedError](err); ok {
			if c.blame(refused.Err) {
				c.giveUp()
			}
			continue
		}
		if err == nil || errors.Is(err, writer.ErrGone) || c.kind.newest(c.life).Deleting {
			return
		}
		<-after(ctx, writeDelay(failures))
	}
}
