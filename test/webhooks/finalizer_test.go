package webhooks

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// A webhook holds the server between its look for finalizers and the deletion.
func TestDeleteHandlersRunIfTheServerOverlooksTheFinalizer(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	var held atomic.Bool
	start(b, func(op *runtime.Operator) {
		widgets, taken := bed.Widgets(op), handler.Labels("taken")
		widgets.Validate("hold", func(ctx context.Context, _ *review) error {
			held.Store(true)
			return gate.Pass(ctx)
		}, handler.Operations("DELETE"))
		widgets.OnCreate("create", b.Calls.Note("create"), taken)
		widgets.OnDelete("backup", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("backup")
			return nil, errors.New("no space")
		}, taken)
		widgets.OnDelete("drop", b.Calls.Note("drop"), taken, handler.After("backup"))
		widgets.OnDelete("other", b.Calls.Note("other"), handler.Labels("other"))
		widgets.OnDelete("release", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("release %v", ctx.Err())
			return nil, nil
		}, taken)
	})
	w := b.Widgets.Create("w", "spec: {size: s}")
	b.Widgets.Settle("w")
	deleted := make(chan error, 1)
	go func() { deleted <- b.Client.Delete(b.Ctx, w) }()
	b.Eventually("the deletion to reach the webhook", held.Load)

	b.Widgets.Patch("w", "metadata: {labels: {taken: x}}")
	b.Calls.Await("create", 1)
	gate.Open()
	b.Must(<-deleted)
	b.Equal("gone at once", b.Widgets.Get("w") == nil, true)
	b.Widgets.Settle("w")
	b.Calls.Are("create w s", "backup", "release <nil>")
	b.Contains(b.Log.String(), "in spite of the finalizer")
}
