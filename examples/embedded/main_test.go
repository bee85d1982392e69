package main

import (
	"context"
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

const (
	keysPath  = `metadata.annotations["example.com/keys"]`
	bytesPath = `metadata.annotations["example.com/bytes"]`
)

func TestCountingSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		sample := e.ApplyFile("sample.yaml")[0]
		sample.Await(bytesPath, "10")
		sample.Patch("data: {german: hallo}")
		sample.Await(bytesPath, "15")
	}, operatortest.AsDeployed())
}

// The manager serves every namespace, so this test is not parallel.
func TestHandlerAndReconcilerShareAManager(t *testing.T) {
	e := operatortest.StartWith(t, newOperator, operatortest.AsDeployed())
	e.Stop() // the manager runs it instead
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, e.Config, ctrl.Options{
			LeaderElection: true, LeaderElectionNamespace: e.Namespace, LeaderElectionID: "embedded",
			Controller: config.Controller{SkipNameValidation: new(true)}, // for -count
		})
	}()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()

	sample := e.ApplyFile("sample.yaml")[0]
	sample.Await(keysPath, "2")
	sample.Await(bytesPath, "10")
	sample.Patch("data: {german: hallo}")
	sample.Await(keysPath, "3")
	sample.Await(bytesPath, "15")
}
