package preview

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/requires"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// maxVisits ends the course of an object whose handlers keep waking each other.
const maxVisits = 16

// course is what the build would do with one object. It stands in for the engine's loop.
type course struct {
	*subject
	preview *preview
	// caller is nil if no call is really made.
	caller *caller
	world  plan.World
	// latest is the object with the writes so far.
	latest atomic.Pointer[object.Object]
	// news is what has come of the effects since the last step. inbox is for running calls.
	news  []plan.News
	inbox chan plan.News
	ended chan struct{}
	memos sync.Map

	// rehearsals holds the calls that were really made.
	rehearsals map[*registry.Handler]*rehearsal
	// calling is the last of them.
	calling *rehearsal
	// counted holds the handlers whose calls are more than a restart's.
	counted []*registry.Handler
	// troubled is set once a call has not succeeded.
	troubled bool
	// rest is how the last visit has ended.
	rest plan.Rest
}

func follow(ctx context.Context, p *preview, s *subject) {
	c := newCourse(p, s)
	c.caller = p.caller
	c.run(ctx)
	c.describe()
}

func newCourse(p *preview, s *subject) *course {
	c := &course{subject: s, preview: p, inbox: make(chan plan.News), ended: make(chan struct{}), rehearsals: map[*registry.Handler]*rehearsal{}}
	c.latest.Store(s.object)
	c.world = plan.World{
		Now: p.Operator.Now(), Served: true, Watching: true, Layout: c.layout(), Others: requires.Alone{Graph: p.foreseen},
		OutOfScope: !p.serves(s.object.Namespace),
	}
	for _, record := range s.records() { // so that the plan does not depend on when a retry is due
		if next := record.Next.Time(); next.After(c.world.Now) {
			c.world.Now = next
		}
	}
	return c
}

// layout keeps the ledger where it is.
func (c *course) layout() *draft.Layout {
	k := c.kind
	if kube.IsBuiltIn(k.GVK.Group) || !k.resource.HasStatus || k.Guest || c.object.Annotation(k.Operator.Ledger()) != "" {
		return &draft.Layout{Subresource: k.resource.HasStatus}
	}
	return &draft.FullLayout
}

func (c *course) run(ctx context.Context) {
	defer close(c.ended)
	var life plan.Life
	c.news = []plan.News{plan.Seen{Object: c.object, Inherited: true}}
	for visits := 0; ctx.Err() == nil; {
		effects := life.Step(c.kind.Kind, c.news, c.world, nil)
		c.news = nil
		for _, effect := range effects {
			rest, rests := effect.(plan.Rest)
			if !rests {
				c.carryOut(ctx, effect)
			} else if visits++; visits == maxVisits || !c.revisit(rest) {
				return
			}
		}
	}
}

// revisit reports whether the object would be woken at once.
func (c *course) revisit(rest plan.Rest) bool {
	c.rest = rest
	rewritten := len(c.onceWritten) > 0 && c.latest.Load() != c.object
	if rewritten {
		c.write(c.onceWritten)
		c.onceWritten, c.alteredByCRD = nil, true
	}
	again := rewritten || len(c.news) > 0 || !rest.Wake.IsZero() && !rest.Wake.After(c.world.Now)
	c.news = slices.Insert(c.news, 0, plan.News(plan.Seen{Object: c.latest.Load(), Previous: rest.Object, Inherited: true}))
	return again
}

func (c *course) carryOut(ctx context.Context, effect plan.Effect) {
	reply := func(news plan.News) { c.news = append(c.news, news) }
	switch effect := effect.(type) {
	case *plan.Start:
		c.start(ctx, effect)
	case plan.GiveUp:
		reply(plan.Ended{Attempt: effect.Attempt})
	case plan.Answer:
		effect.Save.Answers <- effect
	case plan.TakeTurn:
		reply(plan.Turn{Granted: true})
	case plan.Await:
		if len(c.news) == 0 {
			select {
			case news := <-c.inbox:
				reply(news)
			case <-ctx.Done():
			}
		}
	case plan.Write:
		if effect.Request.Edit != nil {
			c.calling.describeEdit(effect.Request)
		}
		reply(plan.Reply{Object: c.write(effect.Request.Patch)})
	case plan.Read:
		reply(c.readInVersion(ctx, effect.Version))
	case plan.CheckTarget:
		reply(plan.Reply{Admits: true})
	case plan.CountDependents:
		reply(plan.Reply{})
	case plan.DeleteDependent:
		c.found.add(Statement{Topic: writes, Kind: c.kind.GVK.Kind, Detail: effect.Kind.GVK.Kind + " would be deleted before its owner, which it requires"},
			Entry{Name: nameOf(effect.Key.Namespace, effect.Key.Name), Parent: c.name()})
		reply(plan.Reply{})
	case plan.Report:
		c.troubled = c.troubled || effect.Outcome.Verdict != plan.Succeeded
		if c.calling != nil && c.calling.call.Attempt == effect.Attempt {
			c.calling.describe(effect)
		}
	}
}

// write changes the copy. Its text keeps the real resource version, for a handler's own requests.
func (c *course) write(patch jsondoc.Doc) *object.Object {
	before := c.latest.Load()
	after := before.Patched(jsondoc.Parse(jsondoc.Text(patch)))
	after.ResourceVersion = before.ResourceVersion + "0"
	c.latest.Store(after)
	return after
}

func (c *course) readInVersion(ctx context.Context, version string) plan.Reply {
	if version == c.kind.resource.Kind.Version {
		return plan.Reply{Object: c.inSource}
	}
	text, err := c.kind.resource.InVersion(version).Get(ctx, c.object.Key())
	if _, retired := errors.AsType[*kube.NotServedError](err); err != nil && !retired {
		c.note(unchecked, "", "whether it has changed since its ledger was written in "+version, err.Error())
	}
	o, _ := object.Parser{Operator: c.kind.Operator}.Parse(text) // nil has the generation tell
	return plan.Reply{Object: o}
}

func (c *course) start(ctx context.Context, start *plan.Start) {
	h, record := start.Handler, c.recordOf(start.Handler)
	// Any restart makes such a call, and nothing says that it would end in another way.
	goesOn := record.Trouble() != "" && slices.Contains([]string{plan.WaitIsOver, plan.RetryIsDue, plan.OperatorStarted}, start.Why)
	matches, _ := h.Filter.Matches(start.Object, h.Codec) // a filter that fails has ended the course
	finalizes := h.Hold != nil && (start.Object.Deleting || start.Resource.Ending || !matches)
	if why := c.reasonFor(start, record, finalizes); why != "" && !goesOn && !slices.Contains(c.counted, h) {
		c.counted = append(c.counted, h)
		c.say(calls, h.ID, h.Cause.String()+", since "+why)
	}
	if c.caller != nil && h.Cause == registry.Sync && c.rehearsals[h] == nil && c.rehearse(ctx, start, finalizes) {
		return
	}
	ended := plan.Ended{Attempt: start.Attempt, Finalized: finalizes, Describe: error.Error}
	if goesOn {
		ended.Err = &registry.WaitError{Delay: time.Hour, Reason: record.Reason}
	}
	c.news = append(c.news, ended)
}

// reasonFor is "" for a call that every restart makes.
func (c *course) reasonFor(start *plan.Start, record ledger.Record, finalizes bool) string {
	switch h := start.Handler; {
	case h.Cause&(registry.Timer|registry.Resume|registry.Daemon) != 0 || !h.IsStored():
		return ""
	case h.Cause == registry.Delete || finalizes:
		if start.Object.Deleting {
			return "the object is being deleted"
		}
		return "the object no longer matches"
	case h.Cause == registry.Update && start.Why != plan.IsBackfilled && len(start.Diff) > 0 && !start.Attempt.Old.IsZero():
		return c.changeFor(start)
	case c.ledger == nil:
		return "the object is new to the operator"
	case h.Cause != registry.Sync || record.Trouble() != "":
		return start.Why
	case h.Resource != nil && !h.Resource.OnlyObserved && record.Resource.Stage == "":
		return "the object has no record of this resource"
	case c.alteredByCRD:
		return "the CRD changes the object"
	}
	return ""
}

// changeFor names the paths that an update handler is called for.
func (c *course) changeFor(start *plan.Start) string {
	var paths []string
	for _, change := range start.Attempt.Changes {
		if fields := start.Handler.Fields; len(fields) == 0 || slices.ContainsFunc(fields, change.Path.Overlaps) {
			paths = append(paths, change.Path.String())
		}
	}
	if c.alteredByCRD {
		return "under the new CRD it has changed at " + listed(paths)
	}
	return "it has changed at " + listed(paths)
}
