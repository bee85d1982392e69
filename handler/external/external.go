// Package external manages things outside the cluster, such as databases and buckets.
// You say how to observe, create, update and delete one. The operator decides which to
// call, so that crashes and races make nothing twice, leak nothing, and change nothing
// that is someone else's. docs/external.md has the rules, and their limits.
package external

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Resource says how to manage one thing for each object. S is its state, or
// struct{} to record none. Only Observe is required.
type Resource[T, S any] struct {
	// Observe changes nothing. It returns nil, nil if the thing does not exist.
	// id is "" until one is known: look by name or by tag then, and only then, since
	// the name in the spec may have changed.
	Observe func(ctx context.Context, r *handler.Request[T], id string) (*Found[S], error)
	// Create makes the thing, with [Owner] as its tag if it can have one. It returns
	// the id that Observe will give, or "" if Observe can find that out, and [ErrExists]
	// if the name is taken. If it is nil, the thing is never made.
	Create func(ctx context.Context, r *handler.Request[T]) (id string, err error)
	// Update undoes the drift, and tags a thing that has been adopted. If it is nil,
	// drift is only reported.
	Update func(ctx context.Context, r *handler.Request[T], found *Found[S]) error
	// Delete removes the thing, or begins to. If it is nil, the thing is never deleted.
	Delete func(ctx context.Context, r *handler.Request[T], found *Found[S]) error

	// Name gives the outside name, where we choose it.
	Name func(*T) string
	// ID gives an id from the spec or from an earlier build. It is a hint for Observe, never proof.
	ID func(*T) string
	// Adopt says whether the object may take over a thing that it did not make. nil means no.
	Adopt func(*T) bool
	// Retain says whether the thing outlives the object. nil means no.
	Retain func(*T) bool

	// Scope tells apart clusters that share an outside account. It is part of [Owner].
	Scope string
	// Every is the time between looks at a settled thing. 0 means 5 minutes.
	Every time.Duration
	// CreateIfMissing makes the thing again if it vanishes.
	CreateIfMissing bool
	// OnlyByID says that Observe cannot find the thing without its id.
	OnlyByID bool
}

// Found is a thing as Observe sees it.
type Found[S any] struct {
	// ID is the thing's id.
	ID string
	// Owner is the thing's owner tag, where it can have one.
	Owner string
	// State is recorded at status.<id>, with its schema in a CRD that the operator defines.
	State S
	// Drift names what differs from the spec. It shows in Ready, so leave values out.
	Drift []string
	// Busy says why the thing is not usable yet.
	Busy string
}

// ErrExists is what Create returns, or wraps, if the thing's name is taken.
var ErrExists = errors.New("the name is taken")

const (
	defaultEvery = 5 * time.Minute
	// minEvery catches Every: 30, which means 30 ns.
	minEvery = time.Millisecond
)

// Manage keeps a thing for each matching object of a kind. It takes a sync handler's
// options, and the resource's functions may make a sync handler's calls, such as
// [handler.Related]. [handler.After] with its id waits until the thing is usable. An
// object's resources are deleted in reverse order.
func Manage[T, S any](kind *handler.Kind[T], id string, resource Resource[T, S], opts ...handler.Option) {
	scope, source := registry.ScopeOf(kind), registry.Caller()
	for _, problem := range resource.mistakes() {
		scope.Registry.Mistake(source, "resource %q: %s", id, problem)
	}
	resource.Every = cmp.Or(resource.Every, defaultEvery)
	marker := &registry.Resource{Scope: resource.Scope, OnlyObserved: resource.onlyReports()}
	if state := reflect.TypeFor[S](); state.Size() > 0 {
		marker.State = state
	}
	if resource.Name != nil {
		marker.Name = func(decoded any) string { return resource.Name(decoded.(*T)) }
	}
	scope.AsResource(source, marker, resource.Delete != nil, func() {
		kind.OnSync(id, func(ctx context.Context, r *handler.Request[T]) (any, error) {
			return nil, newLook(&resource, r).run(ctx)
		}, opts...)
	})
}

func (r *Resource[T, S]) mistakes() (problems []string) {
	for _, check := range []struct {
		fails   bool
		problem string
	}{
		{r.Observe == nil, "Observe is nil: say how to find the thing"},
		{r.Every != 0 && r.Every < minEvery, "Every is below a millisecond: give it with a unit, such as 30*time.Second"},
		{r.CreateIfMissing && r.Create == nil, "CreateIfMissing has no effect without Create: add one, or remove it"},
		{r.Retain != nil && r.Delete == nil, "Retain has no effect without Delete: add one, or remove it"},
		{r.Adopt != nil && r.onlyReports(), "Adopt has no effect on a resource that is only observed: remove it"},
	} {
		if check.fails {
			problems = append(problems, check.problem)
		}
	}
	return problems
}

func (r *Resource[T, S]) onlyReports() bool {
	return r.Create == nil && r.Update == nil && r.Delete == nil
}

// Owner is the tag to put on what Create makes, and to give as [Found.Owner]. It is 32
// hex digits, from the scope, the operator, the object's group, kind, namespace and
// name, and the id that the resource first had. Call it only from a Resource's functions.
func Owner[T any](r *handler.Request[T]) string {
	call := registry.CallOf(r)
	if call == nil || call.Handler.Resource == nil {
		panic("external.Owner is for the functions of a Resource, and this Request is not one of theirs")
	}
	operator, kind, key, _ := call.Session.Identity()
	return call.Handler.OwnerTag(operator, kind.GVK.GroupKind(), key)
}
