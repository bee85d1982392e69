package handler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
)

// ReviewFunc is an admission handler. An error refuses the request, and is shown
// to whoever made it. It has 10 seconds.
type ReviewFunc[T any] func(ctx context.Context, r *Review[T]) error

// Review is a request that the API server has not carried out yet.
type Review[T any] struct {
	// Object is what would be stored or, for a deletion, what would go. A
	// mutating handler changes it in place.
	Object *T
	// Old is the stored object that an update replaces. It is nil otherwise, and
	// also if that object does not decode into T, so that it can be mended.
	Old       *T
	Operation admissionv1.Operation
	// DryRun is set if nothing will be stored. The handler must then change
	// nothing outside Object.
	DryRun bool
	// User made the request.
	User authenticationv1.UserInfo
	// Log carries the kind, namespace, name and handler.
	Log logr.Logger
	// Client talks straight to the API server. In a dry run, its writes are dry runs.
	Client client.Client

	warn func(string)
}

// Warnf shows a warning to whoever made the request, whether or not it is refused.
func (r *Review[T]) Warnf(format string, args ...any) {
	if r.warn != nil {
		r.warn(fmt.Sprintf(format, args...))
	}
}

func (fn ReviewFunc[T]) untyped() func(context.Context, *registry.Review) error {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, review *registry.Review) error {
		r := &Review[T]{
			Object: review.Object.(*T), Operation: review.Operation, DryRun: review.DryRun, User: review.User,
			Log: review.Log, Client: review.Client, warn: review.Warn,
		}
		r.Old, _ = review.Old.(*T)
		return fn(ctx, r)
	}
}

// Validate has the API server ask fn before it creates or updates a matching
// object. Updates that change only status, finalizers or what operators keep on
// the object are not asked about. While fn cannot answer, requests are refused.
func (k *Kind[T]) Validate(id string, fn ReviewFunc[T], opts ...Option) {
	k.scope.AddReviewer(registry.Caller(), registry.Validate, id, fn.untyped(), unwrap(opts))
}

// Mutate is like Validate, but runs before it, and what fn changes in Object is
// stored. What it leaves alone stays as it was sent, unknown fields included.
func (k *Kind[T]) Mutate(id string, fn ReviewFunc[T], opts ...Option) {
	k.scope.AddReviewer(registry.Caller(), registry.Mutate, id, fn.untyped(), unwrap(opts))
}

// Operations names the requests that an admission handler is asked about, out of
// "CREATE", "UPDATE" and, for Validate, "DELETE". The default is the first two.
func Operations(operations ...admissionv1.Operation) Option {
	return handlerOption("Operations", registry.Admission, func(h *registry.Handler) error {
		if len(operations) == 0 {
			return errors.New("name at least one of CREATE, UPDATE and DELETE")
		}
		for _, operation := range operations {
			switch {
			case operation == admissionv1.Delete && h.Cause == registry.Mutate:
				return errors.New("a deletion has nothing to mutate: use Validate")
			case operation != admissionv1.Create && operation != admissionv1.Update && operation != admissionv1.Delete:
				return fmt.Errorf("%q is not an operation: use CREATE, UPDATE or DELETE", operation)
			case !slices.Contains(h.Review.Operations, operation):
				h.Review.Operations = append(h.Review.Operations, operation)
			}
		}
		return nil
	}).individual()
}

// FailOpen lets a request through if the admission handler cannot answer: the
// operator is down or slow, the handler panics, or the object does not fit T. An
// error that the handler returns still refuses the request.
func FailOpen() Option {
	return handlerOption("FailOpen", registry.Admission, func(h *registry.Handler) error {
		h.Review.FailOpen = true
		return nil
	})
}
