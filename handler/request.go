package handler

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Request is one call of a handler. It is valid until the handler returns.
type Request[T any] struct {
	// Object is the handler's own copy, with earlier handlers' results and edits.
	// Changing it stores nothing: use Edit.
	Object *T
	// Old is the state that an update handler last completed on: identity, labels,
	// annotations, everything outside metadata and status, and watched paths. It
	// is nil if only digests of that state are known.
	Old *T
	// Diff is what changed since Old.
	Diff Diff
	// Event is the type of watch event, for an event handler.
	Event watch.EventType
	// Attempt is 1 on the first try. It survives restarts.
	Attempt int
	// Started is the time of the first try. It survives restarts.
	Started time.Time
	// Log carries the kind, namespace, name, handler and attempt.
	Log logr.Logger
	// Client talks straight to the API server.
	Client client.Client

	callHandle
}

func newRequest[T any](call *registry.Call) *Request[T] {
	r := &Request[T]{
		Object: call.Object.(*T), Event: call.Event, Attempt: call.Attempt, Started: call.Started,
		Log: call.Log, Client: call.Client, callHandle: registry.HandleOfCall(call),
	}
	r.Old, _ = call.Old.(*T)
	for _, change := range call.Diff {
		r.Diff = append(r.Diff, Change(change))
	}
	return r
}

func (r *Request[T]) session() registry.Session {
	call := registry.CallOf(r)
	if call == nil {
		panic("handler: this Request was not made by an operator: to call a handler in a test, use package operatortest")
	}
	return call.Session
}

// Change is one difference. Old and New are decoded JSON, and nil where the field
// is absent or only a digest of it is known. Lists are compared whole.
type Change struct {
	Path     string
	Old, New any
}

// Diff lists changes in the order of their paths.
type Diff []Change

// Has reports whether anything changed at, above or below path. Lists are compared
// whole, so "spec.users[0]" asks about all of spec.users. Nothing changes at a text that
// is not a path.
func (d Diff) Has(path string) bool {
	changes := make([]registry.Change, len(d))
	for i, change := range d {
		changes[i] = registry.Change(change)
	}
	return registry.Touches(changes, path)
}

// Apply creates or updates child by server-side apply, in this object's namespace
// unless it names one, and with this object as its owner. It refuses an existing
// object that this one does not own, unless adoption was asked for with [Owns].
func (r *Request[T]) Apply(ctx context.Context, child client.Object) error {
	return r.session().Family().Apply(ctx, child)
}

// Ensure is like Apply but never updates: it creates child if it is absent, and
// otherwise reads the stored one into child. Use it for generated passwords.
func (r *Request[T]) Ensure(ctx context.Context, child client.Object) error {
	return r.session().Family().Ensure(ctx, child)
}

// Edit changes this object, status included, and shows the change in Object. It
// is written however the call ends. If someone else writes first, change runs
// again on the newer state, so it should do nothing but set fields.
func (r *Request[T]) Edit(change func(*T)) {
	r.session().Edit(r.Object, func(decoded any) { change(decoded.(*T)) })
}

// SetCondition sets a condition in status, however the call ends. The transition
// time and observed generation are filled in. Once a handler has set Ready, the
// operator leaves that condition to it.
func (r *Request[T]) SetCondition(condition metav1.Condition) { r.session().SetCondition(condition) }

// SetResult records a result without returning. A daemon follows it with Save.
func (r *Request[T]) SetResult(result any) { r.session().SetResult(result) }

// Save writes the edits, conditions and results so far now, not when the call ends.
func (r *Request[T]) Save(ctx context.Context) error { return r.session().Save(ctx) }

// Latest returns a copy of the object's newest known state, with no request to
// the API server.
func (r *Request[T]) Latest() (*T, error) {
	decoded, err := r.session().Latest()
	latest, _ := decoded.(*T)
	return latest, err
}

// Eventf posts a Kubernetes Event, of type "Normal" or "Warning", on the object.
func (r *Request[T]) Eventf(eventType, reason, format string, args ...any) {
	r.session().Event(eventType, reason, fmt.Sprintf(format, args...))
}

// Now is the clock that timers, retries and waits use, which tests can move.
func (r *Request[T]) Now() time.Time { return r.session().Now() }

// Redact masks these values, raw or in base64, in what the operator makes of this
// call from now on: its error, conditions and Events. Values of Secrets that the call
// applied, declared, ensured or read from the cache are masked already. Those under
// 4 bytes are not.
func (r *Request[T]) Redact(values ...string) { r.session().Redact(values) }

// IdempotencyKey is the same for every repetition of one piece of work, across
// retries and restarts, for outside APIs that take such a key. For create and
// delete handlers it depends only on the operator, the UID and the handler. For
// an update it also differs for each completed change and each target state.
func (r *Request[T]) IdempotencyKey() string { return r.session().IdempotencyKey() }

// Memo returns the object's own value of type M, zero at first and shared by all
// of its handlers. It lives in memory until the object or the process is gone.
// Daemons run beside other handlers, so an M that they use needs its own lock.
func Memo[M, T any](r *Request[T]) *M { return r.session().Memo(reflect.TypeFor[M]()).(*M) }
