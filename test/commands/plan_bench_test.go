package commands

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/cli"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

type load[S any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              S `json:"spec"`
}

func loads[S any](created *atomic.Int64) *runtime.Operator {
	op := runtime.New(bed.Name, runtime.WithConfig(bed.Sandbox.Config))
	kind := handler.For[load[S]](op, "bench.example.com/v1", "Load", handler.DefineCRD())
	kind.OnCreate("create", func(context.Context, *handler.Request[load[S]]) (any, error) { return created.Add(1), nil })
	kind.OnUpdate("update", nothing)
	kind.OnDelete("delete", nothing)
	return op
}

// BenchmarkPlan gives the figures in docs/performance.md.
func BenchmarkPlan(b *testing.B) {
	const objects = 10000
	type deployed struct {
		ConnLimit int               `json:"connLimit,omitempty"`
		Settings  map[string]string `json:"settings"`
	}
	type renamed struct {
		MaxConns int               `json:"maxConns,omitempty" default:"10" rule:"self > 0"`
		Settings map[string]string `json:"settings"`
	}
	var created atomic.Int64
	first := loads[deployed](&created)
	crds, err := operator.Of(first).CRDs()
	must(err)
	must(sandbox.InstallCRDs(b.Context(), bed.Sandbox.Config, crds...))
	admin, err := client.New(bed.Sandbox.Config, client.Options{})
	must(err)
	var senders errgroup.Group
	senders.SetLimit(32)
	for i := range objects {
		settings := map[string]any{}
		for j := range 16 {
			settings[fmt.Sprint("setting-", j)] = fmt.Sprintf("%048d", 16*i+j)
		}
		// The finalizer saves a write for each.
		metadata := map[string]any{"namespace": "default", "name": fmt.Sprint("load-", i), "finalizers": []any{keys.Finalizer()}}
		senders.Go(func() error {
			return admin.Create(b.Context(), &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "bench.example.com/v1", "kind": "Load", "metadata": metadata, "spec": map[string]any{"connLimit": 50, "settings": settings},
			}})
		})
	}
	must(senders.Wait())
	running, stop := context.WithCancel(b.Context())
	operator.Of(first).Log = funcr.New(func(_, _ string) {}, funcr.Options{})
	senders.Go(func() error { defer stop(); return first.Run(running) })
	_ = wait.PollUntilContextCancel(running, time.Second, true, func(context.Context) (bool, error) { return created.Load() >= objects, nil })
	stop()
	must(senders.Wait())

	for _, tc := range []struct {
		name, want string
		build      func(*atomic.Int64) *runtime.Operator
	}{
		{"unchanged", fmt.Sprintf("nothing that was checked. Looked at %d objects", objects), loads[deployed]},
		{"renamed", fmt.Sprintf("changed at spec.connLimit, spec.maxConns (%d objects)", objects), loads[renamed]},
	} {
		b.Run(tc.name, func(b *testing.B) {
			for b.Loop() {
				var stdout strings.Builder
				if cli.Main(b.Context(), operator.Of(tc.build(&created)), "operator", []string{"plan"}, &stdout, io.Discard); !strings.Contains(stdout.String(), tc.want) {
					b.Fatalf("the plan lacks %q:\n%s", tc.want, &stdout)
				}
			}
		})
	}
}
