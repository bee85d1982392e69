package handler

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/timer"
)

// Registry is what handlers are registered with: a *runtime.Operator.
type Registry interface{ registry.Holder }

// Func is a handler. What it returns becomes status.<id>; nil writes nothing. An
// error or a panic is retried with backoff, unless it comes from [Permanent],
// [RetryAfter] or [Wait].
type Func[T any] func(ctx context.Context, r *Request[T]) (any, error)

func (fn Func[T]) untyped() func(context.Context, *registry.Call) (any, error) {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, call *registry.Call) (any, error) { return fn(ctx, newRequest[T](call)) }
}

// Kind registers handlers for the objects of one kind, decoded as T. Register
// everything before the operator runs, which then reports any mistakes together.
type Kind[T any] struct {
	scopeHandle
	scope *registry.Scope
}

// The aliases keep the embedded fields unexported.
type (
	scopeHandle = registry.ScopeHandle
	callHandle  = registry.CallHandle
)

// For opens a kind. T is any struct that the object's JSON decodes into, and may
// leave out fields; a built-in type; or unstructured.Unstructured. The options
// are defaults for the handlers registered on the result, and filters add up.
func For[T any](op Registry, apiVersion, kind string, opts ...Option) *Kind[T] {
	scope := registry.Of(op).For(registry.Caller(), apiVersion, kind, registry.CodecFor[T](), unwrap(opts))
	return &Kind[T]{registry.HandleOfScope(scope), scope}
}

// OnCreate calls fn until it has succeeded once for each matching object that the
// operator has not created yet; see [Backfill] for the others. A crash can repeat a
// call whose success was not stored yet.
func (k *Kind[T]) OnCreate(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Create, id, fn.untyped(), unwrap(opts))
}

// OnUpdate calls fn when a created object's spec, data, labels or annotations
// differ from what fn last completed on. Quick edits may arrive as one.
func (k *Kind[T]) OnUpdate(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Update, id, fn.untyped(), unwrap(opts))
}

// OnField is OnUpdate with [Field], plus a call with a nil Old if the field is
// already set when the object is created.
func (k *Kind[T]) OnField(id, path string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Update, id, fn.untyped(), append(unwrap(opts), Field(path).option)).FirstValue = true
}

// OnDelete keeps a finalizer on each matching object, and removes it once fn has
// succeeded after the object's deletion. It runs even if creation never
// finished, so fn must cope with things that are not there.
func (k *Kind[T]) OnDelete(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Delete, id, fn.untyped(), unwrap(opts))
}

// OnTimer calls fn on a schedule, from when the create handlers have succeeded
// until the object is deleted. Runs never overlap or pile up.
func (k *Kind[T]) OnTimer(id string, s timer.Schedule, fn Func[T], opts ...Option) {
	source := registry.Caller()
	k.scope.Add(source, registry.Timer, id, fn.untyped(), unwrap(opts)).Schedule = s
	if err := s.Err(); err != nil {
		k.scope.Registry.Mistake(source, "handler %q: %w", id, err)
	}
}

// OnEvent calls fn for each watch event, in order, with the object as that event
// had it. Calls are not retried, and events while the operator is down are missed.
func (k *Kind[T]) OnEvent(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Event, id, fn.untyped(), unwrap(opts))
}

// OnResume calls fn, until it succeeds, once per start of the operator for each
// object that had been created by then.
func (k *Kind[T]) OnResume(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Resume, id, fn.untyped(), unwrap(opts))
}

// OnSync calls fn once the create handlers have succeeded, on each edit, once
// after a restart, and whenever a child or related object changes. It is told
// only the present state, and should make the world match it.
func (k *Kind[T]) OnSync(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Sync, id, fn.untyped(), unwrap(opts))
}

// Daemon runs fn in a goroutine of its own for each matching, created object. Its
// context ends when the object is deleted, paused or stops matching, and when the
// operator stops or loses its lease. If fn fails it is restarted with backoff; if
// it returns nil, it stays ended until the operator restarts or the object
// matches anew.
func (k *Kind[T]) Daemon(id string, fn Func[T], opts ...Option) {
	k.scope.Add(registry.Caller(), registry.Daemon, id, fn.untyped(), unwrap(opts))
}

// Get reads one object from the API server while the operator runs. The
// namespace is empty for a cluster-scoped kind.
func (k *Kind[T]) Get(ctx context.Context, namespace, name string) (*T, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	text, err := k.scope.Registry.Read(ctx, k.scope.Kind.GVK, key)
	if err != nil {
		return nil, fmt.Errorf("get %s %s: %w", k.scope.Kind.GVK.Kind, key, err)
	}
	decoded, err := k.scope.Codec.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("get %s %s: %w", k.scope.Kind.GVK.Kind, key, err)
	}
	return decoded.(*T), nil
}

// Trigger has the object's sync handlers called, its outside resources looked at and
// its waits ended. It is for news from outside. Any goroutine in any replica may call
// it; a burst is merged. Outside the replica that handles the object, it sets the
// annotation NAME/gopf-trigger, if the object matches a handler there or has the ledger
// or the finalizer. nil means accepted, not done.
func (k *Kind[T]) Trigger(ctx context.Context, namespace, name string) error {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	err := ctx.Err()
	if err == nil {
		err = k.scope.Registry.Trigger(k.scope.Kind.GVK, key)
	}
	if err != nil {
		return fmt.Errorf("trigger %s %s: %w", k.scope.Kind.GVK.Kind, key, err)
	}
	return nil
}

// Object makes a T fit for Request.Client, Apply, Ensure and Declare. It copies
// value as it is now, and Request.Client and Ensure decode their replies back
// into value.
func (k *Kind[T]) Object(value *T) client.Object {
	return registry.NewPlain(value, k.scope.Codec, k.scope.Kind.GVK)
}
