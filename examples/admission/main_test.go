package main

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestProvisioningSurvivesCrashes(t *testing.T) {
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		e.ApplyFile("sample.yaml")[0].Await("status.provision.pool", "standard")
	}, operatortest.AsDeployed())
}

func TestVolumesAreCheckedAcrossARestart(t *testing.T) {
	e := operatortest.StartWith(t, newOperator, operatortest.AsDeployed())
	old := e.ApplyFile("sample.yaml")[0]
	current := e.Object("example.com/v2", "Volume", "scratch")
	if tier, spec := old.Field("spec.tier"), current.Field("spec"); tier != "standard" || spec != `{"class":"standard","gibibytes":10}` {
		t.Fatalf("v1 has the tier %q, and v2 the spec %s", tier, spec)
	}

	e.Restart()
	current.Patch("spec: {gibibytes: 20}")
	var volume unstructured.Unstructured
	old.Get(&volume)
	err := e.Client.Patch(t.Context(), &volume, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":5}}`)))
	if err == nil || !strings.Contains(err.Error(), "ask for at least 20 GiB") {
		t.Errorf("shrinking gave %v", err)
	}
}
