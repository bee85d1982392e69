package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestLifeSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		const selector = `{"statefulset.kubernetes.io/pod-name":"web-0"}`
		pod := e.ApplyFile("sample.yaml")[0]
		service := e.Object("v1", "Service", "web-0")
		service.Await("spec.selector", selector)

		service.Patch("spec: {selector: {app: other}}")
		service.Await("spec.selector", selector)

		pod.Patch("metadata: {annotations: {" + portAnnotation + ": null}}")
		service.Await("metadata.name", "")

		pod.Patch("metadata: {annotations: {" + portAnnotation + `: "8080"}}`)
		service.Await("spec.ports", `[{"port":8080,"protocol":"TCP","targetPort":8080}]`)

		pod.Delete()
		service.Await("metadata.name", "")
	}, operatortest.AsDeployed())
}
