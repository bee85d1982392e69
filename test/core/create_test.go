package core

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestPromise03OldObjectsAreCreatedButNotDyingOnes(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("old", "{spec: {}}")
	b.Widgets.Create("dying", "{metadata: {finalizers: [example.com/other]}, spec: {}}")
	b.Widgets.Delete("dying")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Settle("old")
	b.Widgets.Settle("dying")
	b.Calls.Are("create old")
	b.Equal("writes to the dying object", b.Widgets.Writes("dying"), 0)
}

func TestPromise03ACopyIsANewObject(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	b.Start(func(op *runtime.Operator) {
		kind := handler.For[corev1.ConfigMap](op, "v1", "ConfigMap")
		for id, on := range map[string]func(string, handler.Func[corev1.ConfigMap], ...handler.Option){"create": kind.OnCreate, "update": kind.OnUpdate} {
			on(id, func(_ context.Context, r *handler.Request[corev1.ConfigMap]) (any, error) {
				b.Calls.Add("%s %s", id, r.Object.Name)
				return nil, nil
			})
		}
	})
	maps.Create("parent", "{data: {a: b}}")
	maps.Settle("parent")
	child := maps.Get("parent")
	child.SetName("child")
	child.SetUID("")
	child.SetResourceVersion("")
	b.Must(b.Client.Create(b.Ctx, child))
	for range 3 {
		maps.Settle("child")
		child = maps.Get("child")
		child.SetAnnotations(maps.Get("parent").GetAnnotations())
		b.Must(b.Client.Update(b.Ctx, child))
	}
	maps.Settle("child")
	b.Calls.Are("create parent", "create child")
}

func TestPromise03ARestoredExportIsCreatedAgain(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) { bed.Widgets(op).OnCreate("create", returning("done")) }
	b.Start(register)
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Settle("w")
	export := b.Widgets.Get("w")
	b.Widgets.Delete("w")
	export.SetUID("")
	export.SetResourceVersion("")
	delete(export.Object, "status")
	b.Must(b.Client.Create(b.Ctx, export))
	b.Widgets.Await("w", "status.create", "done")
}

func TestPromise03WritesAreBoundToTheUID(t *testing.T) {
	b := bed.New(t)
	beforeFirstWrite(b, "/w/status", func() {
		b.Widgets.Delete("w")
		b.Widgets.Create("w", "{metadata: {labels: {skip: x}}, spec: {}}")
		b.Calls.Add("replaced")
	})
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", returning("done"), handler.Labels("!skip"))
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Calls.Await("replaced", 1)
	b.Widgets.Settle("w")
	b.Equal("the new object's status", b.Widgets.Field("w", "status"), "")
}

func TestPromise03LateMatchesAndLaterBuilds(t *testing.T) {
	b := bed.New(t)
	run := b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("gold", b.Calls.Note("gold"), handler.Labels("tier=gold"))
		widgets.OnUpdate("resize", change(b, "resize"), handler.Field("spec.size"))
	})
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.Settle("w")
	b.Widgets.Patch("w", "{spec: {color: red}}")
	b.Widgets.Settle("w")
	run.Stop()

	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("premium", b.Calls.Note("premium"), handler.Labels("tier=gold"), handler.Formerly("gold"))
		widgets.OnCreate("added", b.Calls.Note("added"))
		widgets.OnUpdate("any", change(b, "any"))
		widgets.OnUpdate("phase", change(b, "phase"), handler.Field("status.observedGeneration", "status.phase"), handler.Labels("never"))
	})
	b.Widgets.Settle("w")
	b.Widgets.Patch("w", "{metadata: {labels: {tier: gold}}}")
	b.Widgets.Settle("w")
	b.Calls.Are("any 1G>2G spec.size", "premium w 2G", "any 2G>2G metadata.labels.tier")
}

func TestPromise04UpdatesAndTimersWaitForCreation(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, hourly)
		widgets.OnUpdate("update", change(b, "update"))
		widgets.OnTimer("tick", timer.Every(100*time.Hour), b.Calls.Note("tick"))
		widgets.OnCreate("dependent", b.Calls.Note("dependent"), handler.After("failing"))
		widgets.OnCreate("failing", unless(&mended, b.Calls.Note("failing")))
		widgets.OnCreate("free", b.Calls.Note("free"))
	})
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	b.Calls.Await("free", 1)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Calls.Await("failing", 2)
	b.Widgets.Await("w", "status.observedGeneration", "2")
	mended.Store(true)
	b.Eventually("the retry", func() bool {
		b.Advance(2 * time.Hour)
		return len(b.Calls.With("failing")) == 3
	})
	b.Widgets.Settle("w")
	b.Calls.Are("failing w 1G", "free w 1G", "failing w 2G", "failing w 2G", "dependent w 2G", "update 1G>2G spec.size", "tick w 2G")
}

func TestBestEffortCreateHoldsNothingBackOnceItGivesUp(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("optional", unless(new(atomic.Bool), returning(nil)), handler.MaxAttempts(1), handler.BestEffort())
		widgets.OnCreate("next", b.Calls.Note("next"), handler.After("optional"))
		widgets.OnTimer("tick", timer.Every(time.Hour), b.Calls.Note("tick"))
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Settle("w")
	b.Calls.Are("next w", "tick w")
	b.Equal("Ready", b.Widgets.Ready("w"), "True Succeeded")
}
