package runtime

import (
	"context"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
)

// OnLead runs fn in a goroutine of its own in the replica that calls handlers, for
// work that belongs to no object. Its context ends when the operator stops or loses
// its lease, and the lease is released only after fn has returned. An error is
// retried with backoff; one from handler.Permanent stops the operator.
func (op *Operator) OnLead(id string, fn func(context.Context) error) {
	registry.Of(op).AddHook(registry.Caller(), registry.Lead, id, fn)
}

// Graceful takes the context of an [Operator.OnLead] function, and returns one for
// work that should finish once begun. In a clean stop it lasts through the grace
// period; it ends at once if the lease is lost.
func Graceful(ctx context.Context) context.Context { return operator.Graceful(ctx) }

// ClientFrom returns the client that handlers get, given the context of an
// OnStartup, OnLead or OnCleanup function. For a context that does not come from
// an operator it returns nil.
func ClientFrom(ctx context.Context) client.Client {
	if e := operator.EngineFrom(ctx); e != nil {
		return e.Client
	}
	return nil
}

// ConfigFrom is like [ClientFrom], but returns a copy of the operator's connection
// settings, for making other clients.
func ConfigFrom(ctx context.Context) *rest.Config {
	if e := operator.EngineFrom(ctx); e != nil {
		return rest.CopyConfig(e.Config)
	}
	return nil
}
