package operatortest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/endstate"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// Call is one call of a handler.
type Call struct {
	Handler               string
	Kind, Namespace, Name string
	Attempt               int
	// Err is what the call ended with, and nil while it runs.
	Err error
}

// Write is one request by the operator to change something. Events, access reviews,
// dry runs and the registration of webhooks do not count.
type Write struct {
	// Method is POST, PUT, PATCH or DELETE.
	Method    string
	Namespace string
	// Target is like "configmaps", "configmaps/orders" or "databases/orders/status".
	Target string
	// Handler is empty for what the operator stores between calls.
	Handler string
	// Code is the reply's HTTP status, or 0 if there was none.
	Code int
}

// Calls lists the calls so far, across restarts, in the order that they began. If
// ids are given, it lists only the calls of those handlers.
func (e *Env) Calls(ids ...string) []Call {
	e.journal.mu.Lock()
	defer e.journal.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.journal.calls), func(c Call) bool { return len(ids) > 0 && !slices.Contains(ids, c.Handler) })
}

// Writes lists the operator's writes so far, across restarts, in the order that
// they ended. Those that handlers made through their Client are included.
func (e *Env) Writes() []Write {
	e.journal.mu.Lock()
	defer e.journal.mu.Unlock()
	return slices.Clone(e.journal.writes)
}

// journal records what happens in one Env.
type journal struct {
	mu     sync.Mutex
	calls  []Call
	writes []Write
	// written holds each object that anyone wrote to, and whether that created it.
	written map[kubepath.Target]bool
	// generated maps each name that the server made up to its prefix.
	generated map[string]string
	delays    map[work]delay
	// owners holds the resources' owner tags, and unknown the calls that have ended in CreateUnknown.
	owners  map[string]bool
	unknown map[work]engine.CallInfo
	// running holds the handler that is being called for an object, daemons aside.
	running map[types.NamespacedName]string
	// busy counts the calls and writes under way, and changed is when the last write
	// ended. Daemons count for neither, since they never rest.
	busy    int
	changed time.Time
}

// work is one handler's for one object.
type work struct {
	uid     types.UID
	handler string
}

// delay is the time before a call that failed or waits is made again.
type delay struct {
	until time.Time
	// injected is set if a fault of ours was the cause.
	injected bool
	// waits counts the calls in a row that have waited, and is 0 for a failure.
	waits int
	// forPerson is set for a wait that time does not end.
	forPerson bool
	// skipped is set once the clock has been moved over it.
	skipped bool
}

// activeCall travels in a call's context, so that its requests can be told apart.
type activeCall struct {
	handler   *registry.Handler
	disturbed atomic.Bool
}

type activeCallKey struct{}

func callOf(ctx context.Context) *activeCall {
	if active, ok := ctx.Value(activeCallKey{}).(*activeCall); ok {
		return active
	}
	return &activeCall{handler: &registry.Handler{}}
}

func newJournal() *journal {
	return &journal{
		written: map[kubepath.Target]bool{}, generated: map[string]string{}, delays: map[work]delay{},
		owners: map[string]bool{}, unknown: map[work]engine.CallInfo{}, running: map[types.NamespacedName]string{},
	}
}

func (j *journal) locked(fn func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fn()
}

func (j *journal) occupy(h *registry.Handler) (release func()) {
	if h.Cause == registry.Daemon {
		return func() {}
	}
	j.locked(func() { j.busy++ })
	return func() { j.locked(func() { j.busy-- }) }
}

// call makes a call of a handler, and notes it in the journal.
func (e *Env) call(ctx context.Context, info engine.CallInfo, next func(context.Context) error) error {
	j := e.journal
	defer j.occupy(info.Handler)()
	at, waits, key, active := 0, 0, work{info.UID, info.Handler.ID}, &activeCall{handler: info.Handler}
	j.locked(func() {
		waits = j.delays[key].waits
		delete(j.delays, key)
		if info.Handler.Resource != nil {
			j.owners[info.Handler.OwnerTag(e.model.Name, info.Kind.GroupKind(), info.Key)] = true
		}
		if info.Handler.Cause != registry.Daemon {
			j.running[info.Key] = key.handler
		}
		at = len(j.calls)
		j.calls = append(j.calls, Call{Handler: key.handler, Kind: info.Kind.Kind, Namespace: info.Key.Namespace, Name: info.Key.Name, Attempt: info.Attempt})
	})
	err := next(context.WithValue(ctx, activeCallKey{}, active))
	after, again := delayAfter(info, err)
	d := delay{until: e.Now().Add(after), injected: active.disturbed.Load()}
	wait, isWait := errors.AsType[*registry.WaitError](err)
	if isWait {
		d.waits, d.forPerson = waits+1, wait.Reason != "" && wait.Reason != names.ReasonDrifted
		d.injected = d.injected || wait.Unseen && e.trial.hasStruck()
	}
	j.locked(func() {
		j.calls[at].Err = err
		if j.running[info.Key] == key.handler {
			delete(j.running, info.Key)
		}
		if again && !errors.Is(ctx.Err(), context.Canceled) {
			j.delays[key] = d
		}
		if isWait && wait.Reason == names.ReasonCreateUnknown {
			j.unknown[key] = info
		}
	})
	return err
}

// delayAfter is the longest that the engine may wait before it calls again.
func delayAfter(info engine.CallInfo, err error) (d time.Duration, again bool) {
	h := info.Handler
	if _, permanent := errors.AsType[*registry.PermanentError](err); permanent || h.Cause&registry.Retried == 0 {
		return 0, false
	}
	if wait, ok := errors.AsType[*registry.WaitError](err); ok {
		return wait.Delay, true
	}
	if h.MaxAttempts > 0 && info.Attempt >= h.MaxAttempts {
		return 0, false
	}
	if delayed, ok := errors.AsType[*registry.DelayError](err); ok {
		return delayed.Delay, true
	}
	return plan.Delay(h.FirstDelay, h.MaxDelay, info.Attempt) * 5 / 4, err != nil // past any jitter
}

// takeDelay returns the first delay that is wanted, and notes that it is being skipped.
func (j *journal) takeDelay(wanted func(delay) bool) (first delay, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var of work
	for key, d := range j.delays {
		if !d.skipped && wanted(d) && (!found || d.until.Before(first.until)) {
			of, first, found = key, d, true
		}
	}
	if first.skipped = true; found {
		j.delays[of] = first
	}
	return first, found
}

func (j *journal) hasDelay(wanted func(delay) bool) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(j.delays)), func(d delay) bool { return !d.skipped && wanted(d) })
}

// recountWaits gives each handler that waits its full number of skips again.
func (j *journal) recountWaits() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for key, d := range j.delays {
		d.waits = min(d.waits, 1)
		j.delays[key] = d
	}
}

// writeTarget reports whether a request asks to store something that lasts.
func writeTarget(request *http.Request) (kubepath.Target, bool) {
	target, ok := kubepath.Parse(request.URL.Path)
	switch target.Resource.GroupResource().String() {
	case "events", "events.events.k8s.io":
		return target, false
	}
	isReview := target.Resource.Group == "authorization.k8s.io" || target.Resource.Group == "authentication.k8s.io"
	return target, ok && !isReview && request.Method != http.MethodGet && !request.URL.Query().Has("dryRun")
}

// write sends one of the operator's writes.
func (j *journal) write(request *http.Request, target kubepath.Target, next http.RoundTripper) (*http.Response, error) {
	h := callOf(request.Context()).handler
	defer j.occupy(h)()
	reply, err := j.send(request, next)
	entry := Write{Method: request.Method, Namespace: target.Namespace, Target: target.Short(), Handler: h.ID}
	if err == nil {
		entry.Code = reply.StatusCode
	}
	j.locked(func() { j.writes = append(j.writes, entry) })
	return reply, err
}

// send sends anyone's request, and notes the object if it is a write.
func (j *journal) send(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	target, isWrite := writeTarget(request)
	if !isWrite || request.Context().Err() != nil {
		return next.RoundTrip(request)
	}
	// A write that has left lands even if its sender dies, and must be known of.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), kit.Patience)
	defer cancel()
	reply, err := next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err = errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))

	j.mu.Lock()
	defer j.mu.Unlock()
	if callOf(request.Context()).handler.Cause != registry.Daemon {
		j.changed = time.Now()
	}
	created := reply.StatusCode == http.StatusCreated && target.Subresource == ""
	if target.Subresource = ""; created {
		target.Name = gjson.GetBytes(body, "metadata.name").Str
		if prefix := gjson.GetBytes(body, "metadata.generateName").Str; prefix != "" {
			j.generated[target.Name] = prefix
		}
	}
	if target.Name != "" && (reply.StatusCode < http.StatusMultipleChoices || reply.StatusCode == http.StatusConflict) {
		j.written[target] = j.written[target] || created
	}
	return reply, nil
}

func (j *journal) writtenObjects() (targets []kubepath.Target) {
	j.locked(func() { targets = slices.Collect(maps.Keys(j.written)) })
	return targets
}

func (j *journal) createdObjects() []kubepath.Target {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(j.written)), func(target kubepath.Target) bool { return !j.written[target] })
}

// quiet is for how long nothing has been written, or 0 while work is under way.
func (j *journal) quiet() time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy > 0 {
		return 0
	}
	return time.Since(j.changed)
}

func (j *journal) runningFor(target kubepath.Target) (id string) {
	j.locked(func() { id = j.running[types.NamespacedName{Namespace: target.Namespace, Name: target.Name}] })
	return id
}

// stir ends the quiet.
func (j *journal) stir() { j.locked(func() { j.changed = time.Now() }) }

func (j *journal) normalizer(namespace string) endstate.Normalizer {
	j.mu.Lock()
	defer j.mu.Unlock()
	return endstate.Normalizer{Namespace: namespace, Generated: maps.Clone(j.generated), Owners: slices.Collect(maps.Keys(j.owners))}
}
