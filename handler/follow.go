package handler

import (
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ResyncAfter has a sync handler that succeeds or waits called again after d, unless
// something else calls it sooner. It holds for this call only, and the shortest d wins.
func (r *Request[T]) ResyncAfter(d time.Duration) { r.session().ResyncAfter(d) }

// Follow has a sync handler called again once an object is deleted, or differs
// outside status from the given version, which is as the server returned it. It
// holds until the handler's next call.
//
// It is for kinds that are only known at run time; otherwise use [Owns] or [Watches].
// The kind is watched from then on, and is not in the generated RBAC. While the
// operator may not list or watch it, the operator is unready.
func (r *Request[T]) Follow(object client.Object) error { return r.session().Follow(object) }

// Config returns a copy of the operator's connection, credentials included, for
// what Client cannot do: another client library, or a program that the handler runs.
func (r *Request[T]) Config() *rest.Config { return r.session().Config() }
