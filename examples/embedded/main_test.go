package main

import (
	"context"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestCountingSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		const bytes = `metadata.annotations["example.com/bytes"]`
		sample := e.ApplyFile("sample.yaml")[0]
		sample.Await(bytes, "10")
		sample.Patch("data: {german: hallo}")
		sample.Await(bytes, "15")
	})
}

func TestHandlerAndReconcilerShareAManager(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	box, err := sandbox.Start(t.Context(), sandbox.Options{NoControllerManager: true})
	must(err)
	defer func() { must(box.Stop()) }()
	admin, err := client.New(box.Config, client.Options{})
	must(err)

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, box.Config, ctrl.Options{
			LeaderElection: true, LeaderElectionNamespace: "default", LeaderElectionID: "embedded",
			Controller: config.Controller{SkipNameValidation: new(true)}, // for -count
		})
	}()
	defer func() {
		stop()
		must(<-ended)
	}()

	var sample corev1.ConfigMap
	text, err := os.ReadFile("sample.yaml")
	must(err)
	must(yaml.UnmarshalStrict(text, &sample))
	sample.Namespace = "default"
	await := func(keys, bytes string) {
		t.Helper()
		err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			err := admin.Get(ctx, client.ObjectKeyFromObject(&sample), &sample)
			return sample.Annotations["example.com/keys"] == keys && sample.Annotations["example.com/bytes"] == bytes, err
		})
		if err != nil {
			t.Fatalf("waiting for %s keys and %s bytes in %v: %v", keys, bytes, sample.Annotations, err)
		}
	}
	must(admin.Create(ctx, &sample))
	await("2", "10")
	must(admin.Patch(ctx, &sample, client.RawPatch(types.MergePatchType, []byte(`{"data":{"german":"hallo"}}`))))
	await("3", "15")
}
