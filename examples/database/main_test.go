package main

import (
	"testing"
	"time"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestLifeSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		db := e.ApplyFile("sample.yaml")[0]
		config := e.Object("v1", "ConfigMap", "orders-config")
		config.Await("data.size", "1Gi")

		db.Patch("spec: {size: 2Gi}")
		db.Await("status.provision.size", "2Gi")
		if size := config.Field("data.size"); size != "2Gi" {
			e.T.Errorf("the ConfigMap has size %q", size)
		}

		db.Delete()
		e.Settle()
		if db.Exists() || config.Exists() {
			e.T.Error("the Database or its ConfigMap is still there")
		}
	}, operatortest.AsDeployed())
}

func TestDriftIsReported(t *testing.T) {
	t.Parallel()
	e := operatortest.StartWith(t, newOperator, operatortest.AsDeployed())
	db := e.ApplyFile("sample.yaml")[0]
	e.Settle()

	e.Object("v1", "ConfigMap", "orders-config").Patch("data: {size: 9Gi}")
	e.Advance(2 * time.Minute)
	db.Await("status.observedSize", "9Gi")
}
