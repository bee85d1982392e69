package core

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestSelectorIsAppliedByTheServer(t *testing.T) {
	b := bed.New(t)
	secrets := b.Objects("v1", "Secret")
	for i := range 20 {
		secrets.Create(fmt.Sprint("s", i), fmt.Sprintf("{metadata: {labels: {shard: s%d}}}", i%10))
	}
	b.Start(func(op *runtime.Operator) {
		handler.For[corev1.Secret](op, "v1", "Secret", handler.Selector("shard=s1")).OnEvent("audit", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
			b.Calls.Add("%s", r.Object.Name)
			return nil, nil
		})
	}).AwaitReady()
	secrets.Settle("s1")
	secrets.Settle("s11")
	b.Equal("objects seen", len(b.Calls.All()), 2)
	for _, request := range b.Proxy.Requests() {
		if strings.HasSuffix(request.Path, "/secrets") && request.Query.Get("labelSelector") == "" {
			t.Errorf("%s asks for every Secret", request)
		}
	}
}

func selected(b *bed.Bed, opts ...handler.Option) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		widgets := bed.Widgets(op, append(opts, handler.Selector("tier=gold"))...)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", b.Calls.Note("update"), handler.Field("spec"))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	}
}

func TestAnObjectThatLeavesTheSelectorIsNeverStranded(t *testing.T) {
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("while down ", down), func(t *testing.T) {
			b := bed.New(t)
			run := b.Start(selected(b))
			created(b, "{metadata: {labels: {tier: gold}}, spec: {}}")
			b.Equal("writes", b.Widgets.Writes("w"), 2)
			if down {
				run.Stop()
			}
			b.Widgets.Patch("w", "{metadata: {labels: {tier: null}}, spec: {size: 2G}}")
			if down {
				b.Start(selected(b))
			}
			b.Widgets.Settle("w")
			b.Calls.Are("create w")
			edited(b, "{metadata: {labels: {tier: gold}}}")
			edited(b, "{metadata: {labels: {tier: null}}}")
			b.Widgets.Delete("w")
			b.Widgets.AwaitGone("w")
			b.Widgets.Settle("w")
			b.Calls.Are("create w", "update w 2G", "delete w 2G")
		})
	}
}

func TestLeavingTheSelectorIsNotTakenForDeletion(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Selector("tier=gold"))
		widgets.OnDelete("delete", b.Calls.Note("delete"), handler.NoFinalizer())
		widgets.OnEvent("audit", audit(b))
	})
	created(b, "{metadata: {labels: {tier: gold}}, spec: {size: 1G}}")
	b.Widgets.Patch("w", "{metadata: {labels: null}}")
	b.Widgets.Create("last", "{metadata: {labels: {tier: gold}}, spec: {size: 2G}}")
	b.Widgets.Settle("last")
	b.Widgets.Delete("last")
	b.Widgets.Settle("last")
	b.Calls.Are("ADDED 1G", "ADDED 2G", "DELETED 2G", "delete last 2G")
}

func TestCleanUpOnLeavingTheSelector(t *testing.T) {
	b := bed.New(t)
	b.Start(selected(b, handler.CleanUpUnmatched()))
	created(b, "{metadata: {labels: {tier: gold}}, spec: {}}")
	b.Widgets.Patch("w", "{metadata: {labels: {tier: null}}}")
	b.Widgets.Await("w", ledgerInStatus, "")
	b.Equal("what is left", b.Widgets.Field("w", "metadata.finalizers")+b.Widgets.Field("w", "metadata.labels"), "")
	edited(b, "{metadata: {labels: {tier: gold}}}")
	b.Calls.Are("create w", "delete w", "create w")
}

func TestAddingASelectorLabelsTheObjectsAlreadyHeld(t *testing.T) {
	b := bed.New(t)
	run := b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnDelete("delete", returning(nil)) })
	created(b, "{metadata: {labels: {tier: gold}}, spec: {}}")
	run.Stop()
	b.Start(selected(b))
	b.Widgets.Await("w", `metadata.labels["`+bed.Name+`/gopf-held"]`, "true")
}
