package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestOpeningSurvivesCrashes(t *testing.T) {
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		tenant := e.ApplyFile("sample.yaml")[0]
		e.Settle()
		login := e.Object("v1", "Secret", "acme-login")
		password := login.Field("data.password")
		if password == "" || e.Object("v1", "ConfigMap", "acme-settings").Field("data.secret") != "acme-login" {
			e.T.Fatal("the Tenant lacks its password or its settings")
		}

		e.Restart()
		tenant.Patch("spec: {plan: free}")
		tenant.Await("status.plan", "free")
		if login.Field("data.password") != password {
			e.T.Error("the password has changed")
		}
	}, operatortest.AsDeployed(), operatortest.Ignore("Secret", "data.password"))
}
