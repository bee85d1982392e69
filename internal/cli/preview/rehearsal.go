package preview

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/dryrun"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
)

// thing is an id or a name that ledgers have for one resource.
type thing struct {
	handler  *registry.Handler
	idOrName string
}

// errNotDone ends the call of a resource at its first change.
var errNotDone = errors.New("a plan changes nothing outside")

// rehearsal is one call of a sync handler that is really made, and its call.Host.
type rehearsal struct {
	*course
	call    *call.Call
	journal dryrun.Journal
	// action is the change to its thing that a resource has asked for, if any.
	action string
	// leavesGap is set if later handlers would go on from something that is not known.
	leavesGap bool
}

// rehearse starts a call, unless it says why not and reports false.
func (c *course) rehearse(ctx context.Context, start *plan.Start, finalizes bool) bool {
	h, caller, r := start.Handler, c.caller, &rehearsal{course: c}
	c.rehearsals[h] = r
	followsGap := slices.ContainsFunc(h.After, func(id string) bool {
		earlier := c.rehearsals[c.kind.Handler(id)]
		return earlier != nil && earlier.leavesGap
	})
	var why string
	switch {
	case h.RunsProgram:
		why = "it runs another program, whose changes a dry run cannot hold back"
	case finalizes && h.Resource == nil:
		why = "it would clean up for real"
	case followsGap:
		why = "it comes after a handler whose outcome is not known"
	case c.needsForeseen(start):
		why = "an object that it requires would first have to become ready"
	}
	if r.leavesGap = why != ""; r.leavesGap {
		c.say(unchecked, h.ID, "not called, since "+why)
		return false
	}
	setting := &call.Setting{Kind: c.kind.Kind.Kind, Log: logr.Discard(), Client: caller.engine.Client, Actor: r.act, Now: caller.Operator.Now, Secrets: caller.secrets}
	r.call, c.calling = call.New(dryrun.WithJournal(ctx, &r.journal), setting, r, start), r
	go func() {
		ended := plan.Ended{Attempt: start.Attempt, Err: errors.New("the handler ended its goroutine"), Describe: r.call.Describe}
		defer func() { r.Tell(ended) }()
		ended = r.run(ctx)
	}()
	return true
}

func (r *rehearsal) run(ctx context.Context) plan.Ended {
	caller, c := r.caller, r.call
	err := caller.awaitCaches(ctx, c.Handler, c.Object)
	if err == nil {
		err = caller.takeTurn(ctx, c.Claims)
	}
	if err != nil {
		return plan.Ended{Attempt: c.Attempt, Err: err, Describe: c.Describe}
	}
	defer caller.turns.Return(c.Claims)
	ended := c.Run()
	if r.action != "" { // taken to succeed, like the calls that are not made
		ended.Err, ended.Finalized, r.leavesGap = nil, c.Start.Resource.Ending, r.action == "Create"
	}
	return ended
}

func (r *rehearsal) act(_ context.Context, info call.Info, action string, _ func() (string, error)) (string, error) {
	r.action = action
	r.note(resources, r.call.Handler.ID, "it would be "+strings.ToLower(action)+"d", r.call.Hide(info.About))
	return "", errNotDone
}

func (r *rehearsal) author() author {
	return author{preview: r.preview, hide: r.call.Hide, parent: r.name(), statement: Statement{Kind: r.kind.GVK.Kind, Handler: r.call.Handler.ID}}
}

// describe tells of what the call would write, and of an outcome other than the stored one.
func (r *rehearsal) describe(report plan.Report) {
	r.author().describe(&r.journal)
	id, outcome, record := report.Handler.ID, report.Outcome, r.recordOf(report.Handler)
	_, refused := r.journal.Contents()
	fails, failed := outcome.Verdict == plan.Retries || outcome.Verdict == plan.GaveUp, record.State == ledger.Retrying || record.State == ledger.Failed
	switch {
	case kube.LacksPermission(report.Err):
		r.caller.hindrance.CompareAndSwap(nil, new(errors.New("--call needs the operator's permissions, although it stores nothing\n"+outcome.Message)))
		r.note(unchecked, id, "the rest of the call, for the lack of a permission", outcome.Message)
	case errors.Is(report.Err, errNoCaches):
		r.caller.hindrance.CompareAndSwap(nil, new(errors.New(id+": "+outcome.Message)))
		r.note(unchecked, id, "not called", outcome.Message)
	case fails && len(refused) > 0:
		r.note(unchecked, id, "the rest of the call, which failed after a request was refused", outcome.Message)
	case fails && !failed && r.journal.Doubted():
		r.note(outcomes, id, "it might fail, though perhaps only in a plan, which stores none of its earlier writes", outcome.Message)
	case fails && !failed:
		r.note(outcomes, id, "it would fail", outcome.Message)
	case outcome.Verdict == plan.Waits && (record.State != ledger.Waiting || record.Reason != outcome.Reason):
		r.note(outcomes, id, strings.TrimSuffix("it would wait, with the reason "+outcome.Reason, ", with the reason "), outcome.Message)
	case outcome.Verdict == plan.Succeeded && failed:
		r.say(outcomes, id, "it would no longer fail")
	}
}

func (r *rehearsal) describeEdit(request *draft.Request) {
	before, by := request.Base.Doc(), r.author()
	by.parent = ""
	by.describeChange(dryrun.Change{
		Kind: r.kind.GVK.GroupKind(), Key: request.Base.Key(), Existed: true, Before: before, After: jsondoc.Merge(before, request.Patch),
	})
}

// Tell is part of call.Host.
func (r *rehearsal) Tell(news plan.News) bool {
	if _, overdue := news.(plan.Overdue); overdue { // nothing waits for its worker
		return true
	}
	select {
	case r.inbox <- news:
		return true
	case <-r.ended:
		return false
	}
}

// Latest is part of call.Host.
func (r *rehearsal) Latest() *object.Object { return r.latest.Load() }

// Post is part of call.Host.
func (*rehearsal) Post(_, _, _ string) {}

// Memo is part of call.Host.
func (r *rehearsal) Memo(valueType reflect.Type) any {
	memo, _ := r.memos.LoadOrStore(valueType, reflect.New(valueType).Interface())
	return memo
}

// Family is part of call.Host.
func (r *rehearsal) Family(c *call.Call) call.Family {
	return r.caller.families.Open(children.Parent{
		Kind: r.kind.registered, Handler: c.Handler, Object: c.Object, Conceal: r.caller.secrets.Add, HoldFinalizer: c.OweCleanup, Warn: func(_, _ string) {},
	})
}

// Follow is part of call.Host.
func (*rehearsal) Follow(*call.Call, client.Object) error { return nil }

// Config is part of call.Host.
func (r *rehearsal) Config() *rest.Config { return r.caller.connection.Config(&r.journal) }

// Rivals is part of call.Host.
func (r *rehearsal) Rivals(_ context.Context, h *registry.Handler, idOrName string) []registry.Rival {
	return slices.DeleteFunc(slices.Clone(r.preview.rivals[thing{h, idOrName}]), func(rival registry.Rival) bool { return rival.Key == r.object.Key() })
}
