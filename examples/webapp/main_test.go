package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

const digest = `spec.template.metadata.annotations["webapps.example.com/config"]`

func TestLifeSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		objects := e.ApplyFile("sample.yaml")
		app, secret := objects[0], objects[1]
		deployment := e.Object("apps/v1", "Deployment", "shop")
		rolledOut := func(revision string) bool {
			return deployment.Field(`metadata.annotations["deployment.kubernetes.io/revision"]`) == revision &&
				deployment.Condition("Progressing").Reason == "NewReplicaSetAvailable" && deployment.Field("status.replicas") == "1" &&
				app.Condition("Ready").Reason == "Succeeded" && app.Field("status.deploy.readyReplicas") == "1"
		}
		e.Eventually("the Pod to be ready", func() bool { return rolledOut("1") })

		secret.Patch("stringData: {API_KEY: rotated}")
		e.Eventually("the Pod to be replaced", func() bool { return rolledOut("2") })

		app.Delete()
		e.Eventually("the children to go", func() bool {
			return !deployment.Exists() && !e.Object("v1", "Service", "shop").Exists() && !e.Object("v1", "ConfigMap", "shop").Exists()
		})
	}, operatortest.AsDeployed(), operatortest.Workloads(), operatortest.Ignore("Deployment", digest))
}
