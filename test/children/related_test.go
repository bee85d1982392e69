package children

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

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

func TestAChangeDuringACallEndsTheWaitThatItBegins(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			find := func() error {
				_, err := handler.Related[corev1.ConfigMap](r, "v1", "ConfigMap").Get(r.Object.Namespace, "late")
				return err
			}
			if find() == nil {
				return "found", nil
			}
			b.Calls.Add("missed")
			for ctx.Err() == nil && find() != nil {
				time.Sleep(10 * time.Millisecond)
			}
			return nil, handler.Wait(time.Hour, "it is not there")
		}, handler.Watches("v1", "ConfigMap"))
	})
	b.Widgets.Create("w", "{}")
	b.Eventually("the first call", func() bool { return len(b.Calls.With("missed")) == 1 })
	b.Objects("v1", "ConfigMap").Create("late", "{}")
	b.Widgets.Await("w", "status.sync", "found")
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

func TestAnAbsentKindHoldsBackOnlyThoseThatNeedIt(t *testing.T) {
	b := bed.New(t)
	crd, monitors, maps := bed.CRD("Monitor", bed.Anything), b.Objects("optional.example.com/v1", "Monitor"), b.Objects("v1", "ConfigMap")
	crd.Spec.Group, crd.Name = monitors.Kind.Group, "monitors."+monitors.Kind.Group
	version := monitors.Kind.GroupVersion().String()
	run := b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			r.Declare(configMap(r.Object.Name, r.Object.Spec.Size))
			monitor := named(r.Object.Name, "{apiVersion: "+version+", kind: Monitor}")
			_, err := handler.Children[bed.Widget](ctx, r, version, "Monitor")
			switch r.Object.Name {
			case "declares":
				r.Declare(monitor)
			case "applies":
				err = r.Apply(ctx, monitor)
			case "reads":
				_, err = handler.Related[bed.Widget](r, version, "Monitor").List(b.Namespace, nil)
			}
			return nil, err
		}, ownsMaps, handler.Owns(version, "Monitor", handler.AwaitReady()), handler.Watches(version, "Monitor"), handler.Backoff(time.Hour, time.Hour))
	}, runtime.WithNamespaces(b.Namespace, b.NewNamespace("second")))
	needy := []string{"declares", "applies", "reads"}
	for _, name := range append(needy, "plain") {
		b.Widgets.Create(name, "{}")
	}
	for round, size := range []string{"before its CRD", "after its CRD is removed"} {
		if round > 0 {
			b.Must(b.Client.Delete(b.Ctx, crd.DeepCopy()))
		}
		for _, name := range needy {
			b.Widgets.AwaitReady(name, "False Waiting sync: the cluster does not serve Monitor")
		}
		for _, name := range []string{"plain", "declares"} {
			b.Widgets.Patch(name, sized(size))
			maps.Await(name, "data.size", size)
		}
		b.Widgets.AwaitReady("plain", "True")
		b.Contains(run.Problem(), "Monitor")

		b.Install(crd.DeepCopy())
		for _, name := range needy {
			b.Widgets.AwaitReady(name, "True")
		}
		b.Equal("made "+size, []bool{monitors.Get("declares") != nil, monitors.Get("applies") != nil}, []bool{true, true})
		run.AwaitReady()
	}
}

func TestAFollowThatMayNotBeWatchedMakesTheOperatorUnready(t *testing.T) {
	b := bed.New(t)
	token := b.Objects("v1", "Secret").Create("token", "{}")
	allow := forbid(b, "/secrets")
	run := b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) { return nil, r.Follow(token) })
	}).AwaitReady()
	b.Widgets.Create("w", "{}")
	b.Eventually("the problem", func() bool { return strings.Contains(run.Problem(), "no permission to list secrets") })
	allow()
	run.AwaitReady()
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
