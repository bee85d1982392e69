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
		app.Await("status.deploy.readyReplicas", "0")
		app.AwaitReason("Ready", "Waiting")

		before := deployment.Field(digest)
		secret.Patch("stringData: {API_KEY: rotated}")
		e.Eventually("the Pods to be rolled", func() bool { return deployment.Field(digest) != before })

		deployment.PatchStatus(`status: {observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
			conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
		app.AwaitReason("Ready", "Succeeded")
		app.Await("status.deploy.readyReplicas", "1")

		app.Delete()
		e.Eventually("the children to go", func() bool {
			return !deployment.Exists() && !e.Object("v1", "Service", "shop").Exists() && !e.Object("v1", "ConfigMap", "shop").Exists()
		})
	}, operatortest.Ignore("Deployment", digest))
}
