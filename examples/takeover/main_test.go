package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestTakeoverSurvivesCrashes(t *testing.T) {
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		bucket := e.ApplyFile("sample.yaml")[0]
		e.Settle()
		for path, want := range map[string]string{
			"status.resize":       `{"from":"1G","to":"2G"}`,
			"metadata.finalizers": `["buckets.example.com/finalizer"]`,
			`metadata.annotations["kopf.zalando.org/last-handled-configuration"]`: "",
		} {
			if got := bucket.Field(path); got != want {
				e.T.Errorf("%s is %q, want %q", path, got, want)
			}
		}

		bucket.Delete()
		e.Settle()
		if bucket.Exists() || len(e.Calls("provision")) > 0 {
			e.T.Errorf("want the Bucket gone and never provisioned again; the calls were %v", e.Calls())
		}
	}, operatortest.AsDeployed())
}
