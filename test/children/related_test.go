package children

import (
	"context"
	"crypto/rand"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestAReadByNameSubscribes(t *testing.T) {
	b := bed.New(t)
	sources := b.Objects("v1", "ConfigMap")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s", r.Object.Name)
			namespace := r.Object.Namespace
			if r.Object.Name == "nosy" {
				namespace = "default"
			}
			source, err := handler.Related[corev1.ConfigMap](r, "v1", "ConfigMap").Get(namespace, r.Object.Spec.Color)
			if apierrors.IsNotFound(err) {
				return "absent", nil
			} else if err != nil {
				return nil, handler.Permanent(err)
			}
			return source.Data["size"], nil
		}, handler.Watches("v1", "ConfigMap"))
	})
	b.Widgets.Create("w", "spec: {color: first}")
	b.Widgets.Await("w", "status.sync", "absent")
	sources.Create("first", "data: {size: a}")
	b.Widgets.Await("w", "status.sync", "a")
	sources.Patch("first", "data: {size: b}")
	b.Widgets.Await("w", "status.sync", "b")

	b.Widgets.Create("other", "spec: {color: first}")
	b.Widgets.Patch("w", "spec: {color: second}")
	b.Widgets.Await("w", "status.sync", "absent")
	b.Widgets.Await("other", "status.sync", "b")
	sources.Delete("first")
	b.Widgets.Await("other", "status.sync", "absent")
	b.Widgets.Settle("w")
	b.Equal("calls", len(b.Calls.With("w")), 4)

	b.Widgets.Create("nosy", "spec: {color: first}")
	awaitMessage(b, "nosy", "handler.FromAnyNamespace()")
}

func TestAListSubscribes(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			selector, err := labels.Parse(r.Object.Spec.Color)
			if err != nil {
				return nil, err
			}
			found, err := handler.Related[corev1.ConfigMap](r, "v1", "ConfigMap").List("", selector)
			return len(found), err
		}, handler.Watches("v1", "ConfigMap", handler.FromAnyNamespace(), handler.OnlyLabeled("test="+b.Namespace)))
	})
	parents := map[string]string{"equal": "tier=gold", "among": "tier in (gold,silver)", "unequal": "tier!=tin"}
	expect := func(count string) {
		for name := range parents {
			b.Widgets.Await(name, "status.sync", count)
		}
	}
	for name, selector := range parents {
		b.Widgets.Create(name, `spec: {color: "`+selector+`"}`)
	}
	far.Create("unlabeled", "metadata: {labels: {tier: gold}}")
	expect("0")
	far.Create("c", "metadata: {labels: {tier: gold, test: "+b.Namespace+"}}")
	expect("1")
	far.Patch("c", "metadata: {labels: {tier: tin}}")
	expect("0")
}

func TestAParentsOwnStatusIsNoNews(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("sync")
			_, err := handler.Related[bed.Widget](r, "example.com/v1", "Widget").List("", nil)
			return rand.Text(), err
		}, handler.Watches("example.com/v1", "Widget"), handler.Labels("!bystander"))
	})
	b.Widgets.Create("w", "{}")
	b.Widgets.Settle("w")
	b.Widgets.Create("other", "metadata: {labels: {bystander: x}}")
	b.Calls.Await("sync", 2)
	b.Widgets.Settle("w")
	b.Calls.Are("sync", "sync")
}

func TestSyncWaitsForAMissingKind(t *testing.T) {
	b := bed.New(t)
	kind := "Late" + b.Namespace[len("test-"):]
	run := b.Start(declaring(b, colorMaps, handler.Owns("example.com/v1", kind)))
	b.Widgets.Create("w", "spec: {size: a}")
	b.AwaitLog("does not serve " + kind)
	b.Contains(run.Problem(), kind)
	b.Calls.Are()
	b.Install(bed.CRD(kind, bed.Anything))
	b.Widgets.Await("w", "status.sync", "a")
}

func TestALoopThroughARelatedObjectIsReported(t *testing.T) {
	b := bed.New(t)
	sources := b.Objects("v1", "ConfigMap")
	sources.Create("c", "data: {size: a}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			source, err := handler.Related[corev1.ConfigMap](r, "v1", "ConfigMap").Get(b.Namespace, "c")
			if err != nil {
				return nil, err
			}
			source.Data["size"] = rand.Text()
			return nil, b.Client.Update(ctx, source)
		}, handler.Watches("v1", "ConfigMap"))
	})
	b.Widgets.Create("w", "{}")
	b.Contains(b.AwaitEvent("w", "Warning RelatedUnstable"), "ConfigMap "+b.Namespace+"/c keeps changing in data.size")
}
