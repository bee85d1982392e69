package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestLabellingSurvivesCrashes(t *testing.T) {
	const checksum = `metadata.labels["example.com/checksum"]`
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		asking := e.ApplyFile("sample.yaml")[0]
		other := e.ApplyYAML("{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}")[0]
		e.Settle()
		first := asking.Field(checksum)
		if first == "" || other.Field(checksum) != "" {
			e.T.Fatalf("the checksums are %q and %q, want one on the first ConfigMap only", first, other.Field(checksum))
		}

		asking.Patch("data: {theme: light}")
		e.Settle()
		if second := asking.Field(checksum); second == first || second == "" {
			e.T.Errorf("the checksum went from %q to %q", first, second)
		}
	}, operatortest.AsDeployed())
}
