// Package write sends the planner's requests for an object, and says how each ended.
// It keeps nothing about any object, and calls nothing back.
package write

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine/draft"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
)

// ErrRewound says that the server has an older version of an object than it once sent.
var ErrRewound = errors.New("the API server has an older version of the object than before, as after a restore")

// Writer serves the objects of one kind.
type Writer struct {
	Kind    *draft.Kind
	Cluster *kube.Cluster
	// Writes is by target and outcome.
	Writes *prometheus.CounterVec

	// probing lets one worker find the layout for all.
	probing sync.Mutex
	layout  atomic.Pointer[draft.Layout]

	mayPut, mayPutStatus permission
	// altersMetadata is set once admission has changed a write's spec or metadata.
	altersMetadata atomic.Bool
}

func (w *Writer) parser(resource *kube.Resource) object.Parser {
	return object.Parser{Operator: w.Kind.Operator, Kind: resource.Kind}
}

func patchOf(r *draft.Request) kube.Patch {
	return kube.Patch{Key: r.Base.Key(), Subresource: r.Subresource, Body: r.Body()}
}

// Write sends a request.
func (w *Writer) Write(ctx context.Context, resource *kube.Resource, write plan.Write) plan.Reply {
	r := write.Request
	reply, err := w.send(ctx, resource, write)
	w.count(r.Subresource, err)
	if err != nil {
		failure := w.failure(ctx, resource, r.Base, err)
		if failure.Result == plan.Denied && r.Edit != nil {
			return w.diagnoseEdit(ctx, resource, r, err)
		}
		return failure
	}
	if deletedBy(r, reply) {
		return plan.Reply{Result: plan.NotFound}
	}
	if w.missedStatusEndpoint(ctx, r, reply) {
		w.ForgetLayout()
		return plan.Reply{Result: plan.Conflict, Object: reply}
	}
	return plan.Reply{Object: reply}
}

// deletedBy reports whether a request has removed the last finalizer. That deletes the
// object, and the reply has the old version.
func deletedBy(r *draft.Request, reply *object.Object) bool {
	_, finalizing := jsondoc.Child(r.Patch, "metadata")["finalizers"]
	return finalizing && r.Base.Deleting && reply.ResourceVersion == r.Base.ResourceVersion && len(reply.Finalizers()) == 0
}

// missedStatusEndpoint finds out whether a status was dropped because the CRD has
// gained the status subresource.
func (w *Writer) missedStatusEndpoint(ctx context.Context, r *draft.Request, reply *object.Object) bool {
	if r.Subresource != "" || r.Status == nil || kube.IsBuiltIn(w.Kind.GVK.Group) || jsondoc.Equal(reply.Status(), jsondoc.Doc(r.Status)) {
		return false
	}
	now, err := w.Cluster.Discover(ctx, w.Kind.GVK)
	return err == nil && now.HasStatus
}

// failure is the Reply for the error of a patch to base.
func (w *Writer) failure(ctx context.Context, resource *kube.Resource, base *object.Object, err error) plan.Reply {
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		current := w.Read(ctx, resource, base)
		if current.Result == plan.Accepted {
			if current.Result = plan.Conflict; apierrors.IsNotFound(err) { // the object is there, so the endpoint is not
				w.ForgetLayout()
			}
		}
		return current
	case kube.IsTooLarge(err):
		return plan.Reply{Result: plan.TooLarge, Err: err}
	case kube.BreaksSchema(err):
		return plan.Reply{Result: plan.Invalid, Err: err}
	case kube.IsRefusal(err):
		return plan.Reply{Result: plan.Denied, Err: err}
	}
	return plan.Reply{Result: plan.Unanswered, Err: err}
}

func isRefusal(r plan.Reply) bool {
	return r.Result == plan.Invalid || r.Result == plan.Denied || r.Result == plan.TooLarge
}

// Read fetches the present version of an object.
func (w *Writer) Read(ctx context.Context, resource *kube.Resource, base *object.Object) plan.Reply {
	get := resource.Get
	if w.Kind.NeedsNoGet() {
		get = resource.GetByListing
	}
	text, err := get(ctx, base.Key())
	var current *object.Object
	if err == nil {
		current, err = w.parser(resource).Parse(text)
	}
	switch {
	case apierrors.IsNotFound(err), err == nil && current.UID != base.UID:
		return plan.Reply{Result: plan.NotFound}
	case err != nil:
		return plan.Reply{Result: plan.Unanswered, Err: err}
	case current.IsBehind(base):
		return plan.Reply{Result: plan.Unanswered, Err: ErrRewound}
	}
	return plan.Reply{Object: current}
}

// ReadInVersion fetches base in another version of its kind.
func (w *Writer) ReadInVersion(ctx context.Context, resource *kube.Resource, base *object.Object, version string) plan.Reply {
	reply := w.Read(ctx, resource.InVersion(version), base)
	if _, notServed := errors.AsType[*kube.NotServedError](reply.Err); notServed || reply.Result == plan.NotFound {
		return plan.Reply{}
	}
	if reply.Result == plan.Accepted && reply.Object.ResourceVersion != base.ResourceVersion {
		if reply = w.Read(ctx, resource, base); reply.Result == plan.Accepted {
			reply.Result = plan.Conflict
		}
	}
	return reply
}

func (w *Writer) count(subresource string, err error) {
	target, outcome := "object", "success"
	if subresource != "" {
		target = subresource
	}
	switch {
	case apierrors.IsConflict(err):
		outcome = "conflict"
	case err != nil:
		outcome = "error"
	}
	w.Writes.WithLabelValues(target, outcome).Inc()
}
