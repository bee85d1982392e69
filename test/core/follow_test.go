package core

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestResyncAfterCallsOnceMoreAndStaysReady(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("sync"); len(b.Calls.All()) == 1 {
				r.ResyncAfter(time.Hour)
				r.ResyncAfter(5 * time.Hour)
			}
			return nil, nil
		})
	})
	b.Widgets.Create("w", `{spec: {}}`)
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Settle("w")
	b.Calls.Are("sync")
	b.Advance(61 * time.Minute)
	b.Calls.Await("sync", 2)
	b.Widgets.Settle("w")
	b.Advance(10 * time.Hour)
	b.Widgets.Settle("w")
	b.Calls.Are("sync", "sync")
}

func TestFollowHearsOfEditsAndDeletionsButNotStatus(t *testing.T) {
	b := bed.New(t)
	elsewhere := b.NewNamespace("elsewhere")
	services := b.Objects("v1", "Service").In(elsewhere)
	services.Create("s", `{spec: {ports: [{port: 1}]}}`)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			var service corev1.Service
			if err := r.Client.Get(ctx, client.ObjectKey{Namespace: elsewhere, Name: "s"}, &service); err != nil {
				b.Calls.Add("gone")
				return nil, client.IgnoreNotFound(err)
			}
			port := service.Spec.Ports[0].Port
			b.Calls.Add("port %d", port)
			if port == 2 { // a change between the read and Follow is not lost
				newer := service.DeepCopy()
				newer.Spec.Ports[0].Port = 3
				if err := r.Client.Update(ctx, newer); err != nil {
					return nil, err
				}
			}
			return nil, r.Follow(&service)
		})
	})
	b.Widgets.Create("w", `{spec: {}}`)
	b.Widgets.AwaitReady("w", "True")
	services.PatchStatus("s", `{conditions: [{type: Up, status: "True", reason: Up, message: up, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
	b.Widgets.Settle("w")
	services.Patch("s", `{spec: {ports: [{port: 2}]}}`)
	b.Calls.Await("port 3", 1)
	services.Delete("s")
	b.Calls.Await("gone", 1)
	b.Widgets.Settle("w")
	b.Calls.Are("port 1", "port 2", "port 3", "gone")
}

func TestConfigReachesTheOperatorsCluster(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("found", func(ctx context.Context, r *bed.Request) (any, error) {
			clients, err := kubernetes.NewForConfig(r.Config())
			if err != nil {
				return nil, err
			}
			return true, clients.CoreV1().RESTClient().Get().Resource("namespaces").Name(b.Namespace).Do(ctx).Error()
		})
	})
	b.Widgets.Create("w", `{spec: {}}`)
	b.Widgets.Await("w", "status.found", "true")
}

func TestAnObjectIsNotSettledDuringACallThatTheClockBegan(t *testing.T) {
	b := bed.New(t)
	gate, opened := bed.NewGate(), make(chan struct{})
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("sync"); len(b.Calls.All()) == 1 {
				r.ResyncAfter(2 * time.Second)
				return nil, nil
			}
			return nil, gate.Pass(ctx)
		})
	})
	b.Widgets.Create("w", `{spec: {}}`)
	b.Calls.Await("sync", 2)
	time.AfterFunc(200*time.Millisecond, func() {
		close(opened)
		gate.Open()
	})
	b.Widgets.Settle("w")
	select {
	case <-opened:
	default:
		t.Fatal("the object counted as settled while its handler ran")
	}
}
