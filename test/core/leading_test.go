package core

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestOnLeadIsRetriedUntilPermanent(t *testing.T) {
	b := bed.New(t)
	run := b.Start(func(op *runtime.Operator) {
		op.OnLead("sweep", func(ctx context.Context) error {
			b.Calls.Add("sweep %v", runtime.ClientFrom(ctx).Get(ctx, client.ObjectKey{Name: b.Namespace}, &corev1.Namespace{}))
			if len(b.Calls.All()) == 1 {
				return handler.RetryAfter(0, errors.New("not yet"))
			}
			return handler.Permanent(errors.New("never"))
		})
	})
	b.Contains(fmt.Sprint(run.Wait()), "leader handler sweep: never")
	b.Calls.Are("sweep <nil>", "sweep <nil>")
}

func TestObserverSeesListingThenChanges(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("a", "{metadata: {labels: {pet: cat}}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).Observe(handler.Observer[bed.Widget]{
			Put:    func(w *bed.Widget) { b.Calls.Add("put %s", w.Name) },
			Remove: func(w *bed.Widget) { b.Calls.Add("remove %s", w.Name) },
			Listed: func() { b.Calls.Add("listed"); panic("oops") },
		}, handler.Labels("pet"))
	})
	b.AwaitLog("oops")
	b.Widgets.Create("b", "{metadata: {labels: {pet: dog}}}")
	b.Widgets.Patch("a", "{metadata: {labels: null}}")
	b.Widgets.Delete("b")
	b.Calls.Await("remove b", 1)
	b.Calls.Are("put a", "listed", "put b", "remove a", "remove b")
}
