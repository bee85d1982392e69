package webhooks

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// A webhook holds the server between its look for finalizers and the deletion.
func TestDeleteHandlersRunIfTheServerOverlooksTheFinalizer(t *testing.T) {
	t.Parallel()
	t.Run("all succeed", func(t *testing.T) { overlookFinalizer(t, nil, "backup", "drop w s") })
	t.Run("one fails", func(t *testing.T) { overlookFinalizer(t, errors.New("no space"), "backup") })
}

func overlookFinalizer(t *testing.T, backupErr error, calls ...string) {
	b := bed.New(t)
	gate := bed.NewGate()
	var held atomic.Bool
	start(b, func(op *runtime.Operator) {
		widgets, taken := bed.Widgets(op), handler.Labels("taken")
		widgets.Validate("hold", func(ctx context.Context, _ *review) error {
			held.Store(true)
			return gate.Pass(ctx)
		}, handler.Operations("DELETE"))
		widgets.OnCreate("child", func(ctx context.Context, r *bed.Request) (any, error) {
			return nil, r.Apply(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: b.Namespace}})
		}, taken, handler.Owns("rbac.authorization.k8s.io/v1", "ClusterRole"))
		widgets.OnCreate("create", b.Calls.Note("create"), taken)
		widgets.OnDelete("owed", b.Calls.Note("owed"), handler.Labels("once"))
		widgets.OnDelete("backup", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("backup")
			return nil, backupErr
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

	b.Widgets.Patch("w", "metadata: {labels: {taken: x, once: x}}")
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Patch("w", "metadata: {labels: {once: null}}")
	roles := b.Objects("rbac.authorization.k8s.io/v1", "ClusterRole").In("")
	b.Equal("the distant child is there", roles.Get(b.Namespace) != nil, true)
	gate.Open()
	b.Must(<-deleted)
	b.Equal("gone at once", b.Widgets.Get("w") == nil, true)
	b.Widgets.Settle("w")
	b.Calls.Are(slices.Concat([]string{"create w s", "owed w s"}, calls, []string{"release <nil>"})...)
	b.Equal("the distant child is left", roles.Get(b.Namespace) != nil, backupErr != nil)
	b.Contains(b.Log.String(), "in spite of the finalizer")
}
