package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestCountingSurvivesCrashes(t *testing.T) {
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		boiler := e.ApplyFile("sample.yaml")[0]
		boiler.Await("status.reading.members", "1")

		pump := e.ApplyYAML("{apiVersion: example.com/v1, kind: Gauge, metadata: {name: pump}, spec: {group: basement}}")[0]
		e.Eventually("each Gauge to count both", func() bool {
			return boiler.Field("status.reading.members") == "2" && pump.Field("status.reading.members") == "2"
		})

		pump.Delete()
		boiler.Await("status.reading.members", "1")
	}, operatortest.AsDeployed())
}
