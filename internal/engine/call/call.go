// Package call runs one handler once. It collects what the handler asks to have
// stored, and hands that to its Host as news. Operators and the test kit both use it.
package call

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// deafAfter is how long a handler may outlast its context before the log names it.
const deafAfter = 10 * time.Second

// Host is what a call has around it.
type Host interface {
	// Tell hands news to whoever looks after the object. It reports false if nobody does any more.
	Tell(plan.News) bool
	// Latest is the object's newest known version.
	Latest() *object.Object
	Post(eventType, reason, message string)
	// Memo returns the object's pointer to a value of the given type.
	Memo(reflect.Type) any
	// Family is asked for at most once in a call.
	Family(*Call) Family
	Follow(*Call, client.Object) error
	Config() *rest.Config
	Rivals(ctx context.Context, h *registry.Handler, idOrName string) []registry.Rival
}

// Family is a call's access to children and related objects.
type Family interface {
	registry.Family
	// Settle makes the cluster match what a successful sync handler declared.
	Settle(context.Context) error
}

// Info describes a call to a Middleware.
type Info struct {
	Kind    schema.GroupVersionKind
	Key     types.NamespacedName
	UID     types.UID
	Handler *registry.Handler
	Attempt int
	// Message gives an error's text without the object's secret values.
	Message func(error) string
	// About names, for an Actor, the thing and its drift.
	About string
}

// Middleware must call next once and return its error.
type Middleware func(ctx context.Context, info Info, next func(context.Context) error) error

// Setting is what the calls of one kind have in common.
type Setting struct {
	Kind *draft.Kind
	Log  logr.Logger
	// Client is what handlers get.
	Client client.Client
	// Around wraps every call of a handler, the first outermost.
	Around []Middleware
	// Actor, if set, wraps each change to a thing outside the cluster.
	Actor Actor
	Now   func() time.Time
	// Secrets, if set, are masked in every call's messages.
	Secrets *redact.Pool
}

// Call is one run of a handler's function, and its registry.Session.
type Call struct {
	*plan.Start
	setting *Setting
	host    Host
	request registry.Call
	// ctx is the handler's, and cancel ends it.
	ctx    context.Context
	cancel context.CancelCauseFunc

	openFamily sync.Once
	family     Family

	// mu guards what the handler's goroutines may change. No other lock is taken under it.
	mu sync.Mutex
	gathered
	// concealed holds the secret values that are not the object's own.
	concealed redact.Secrets
	steps     map[string]bool
	stepBytes int
	resync    time.Duration
	// annotated holds what Annotate has set.
	annotated   map[string]string
	work        string
	workOfState bool
	// misuse is the first error of a method that cannot return one.
	misuse error
}

// New prepares a call that ends with ctx, or with Cancel.
func New(ctx context.Context, setting *Setting, host Host, start *plan.Start) *Call {
	c := &Call{Start: start, setting: setting, host: host}
	o := start.Object
	c.request = registry.Call{
		Handler: start.Handler, Object: start.Decoded, Diff: start.Diff, Event: start.Event, Attempt: start.Number, Started: start.Started, Client: setting.Client, Session: c,
		Log: setting.Log.WithValues("namespace", o.Namespace, "name", o.Name, "handler", start.Handler.ID, "attempt", start.Number),
	}
	c.ctx, c.cancel = context.WithCancelCause(logr.NewContext(ctx, c.request.Log))
	c.editBase = o
	return c
}

// Log carries the object, the handler and the attempt.
func (c *Call) Log() logr.Logger { return c.request.Log }

// Cancel ends the handler's context.
func (c *Call) Cancel(cause error) { c.cancel(cause) }

func (c *Call) info() Info {
	return Info{Kind: c.setting.Kind.GVK, Key: c.Object.Key(), UID: c.Object.UID, Handler: c.Handler, Attempt: c.Number, Message: c.Describe}
}

// Run calls the handler, and returns how it ended.
func (c *Call) Run() plan.Ended {
	defer c.cancel(nil)
	if c.Old != "" {
		c.request.Old, _ = c.Handler.Codec.Decode(c.Old) // nil if T has changed too much since
	}
	next := c.callHandler
	for i := len(c.setting.Around) - 1; i >= 0; i-- {
		around, inner := c.setting.Around[i], next
		next = func(ctx context.Context) (err error) {
			defer registry.Recover("a call wrapper", &err)
			return around(ctx, c.info(), inner)
		}
	}
	return c.run(c.ctx, c.Timeout, next)
}

// GiveUp calls the handler's OnGiveUp function. It has a context of its own, since
// the handler's may be what ran out.
func (c *Call) GiveUp(ctx context.Context, cause error) plan.Ended {
	ended := c.run(logr.NewContext(ctx, c.request.Log), c.Handler.Timeout, func(ctx context.Context) (err error) {
		defer registry.Recover("the OnGiveUp function", &err)
		c.Handler.GiveUp(ctx, &c.request, cause)
		return nil
	})
	if ended.Err != nil {
		c.request.Log.Error(errors.New(c.Describe(ended.Err)), "OnGiveUp failed")
	}
	return ended
}

func (c *Call) run(ctx context.Context, timeout time.Duration, fn func(context.Context) error) plan.Ended {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() { c.awaitReturn(returned) })()

	began := time.Now()
	ended := plan.Ended{Attempt: c.Attempt, Err: fn(ctx), Describe: c.Describe}
	ended.Took, ended.Cancelled, ended.Finalized = time.Since(began), context.Cause(ctx), c.request.Finalized
	if errors.Is(ended.Cancelled, context.DeadlineExceeded) && errors.Is(ended.Err, context.DeadlineExceeded) {
		ended.Err = fmt.Errorf("timed out after %v: %w", timeout, ended.Err)
	}
	ended.Changes = c.takeChanges()
	c.mu.Lock()
	defer c.mu.Unlock()
	ended.Resync = c.resync
	return ended
}

func (c *Call) callHandler(ctx context.Context) (err error) {
	defer registry.Recover("the handler", &err)
	if c.Handler.Cause == registry.Sync { // which ends the last call's subscriptions
		c.Family()
	}
	result, err := c.Handler.Func(ctx, &c.request)
	if err == nil {
		err = c.misused()
	}
	if err == nil {
		err = c.addResult(result)
	}
	// The result is stored whatever comes of the children.
	if err == nil && c.Handler.Cause == registry.Sync {
		err = c.family.Settle(ctx)
	}
	if err != nil || c.request.OnSuccess == nil {
		return err
	}
	c.request.OnSuccess()
	return c.misused()
}

// awaitReturn deals with a handler that goes on after its context has ended.
func (c *Call) awaitReturn(returned <-chan struct{}) {
	overdue, named := c.Patience, c.Patience
	if c.Graceful {
		named = deafAfter
	}
	outlasts := func(d time.Duration) bool {
		select {
		case <-returned:
			return false
		case <-time.After(d):
			return true
		}
	}
	if !outlasts(overdue) {
		return
	}
	if named > overdue {
		c.host.Tell(plan.Overdue{Attempt: c.Attempt})
		if !outlasts(named - overdue) {
			return
		}
	}
	c.request.Log.Error(fmt.Errorf("%s is still running %v after its context ended: make it return when ctx.Done() is closed", c.Handler.ID, named),
		"Handler ignores its context")
	c.host.Tell(plan.Overdue{Attempt: c.Attempt})
}
