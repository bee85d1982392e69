package main

import (
	"testing"

	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator) }

func TestLifeSurvivesCrashes(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		// Runs share the cluster, so each selects by a label of its own.
		label := func(namespace, value string) {
			e.Object("v1", "Namespace", e.OtherNamespace(namespace)).Patch("metadata: {labels: {for: " + value + "}}")
		}
		label("a", e.Namespace)
		label("b", "nobody")
		e.Stop()
		objects := e.ApplyFile("sample.yaml")
		source, rule := objects[0], objects[1]
		rule.Patch("spec: {namespaceSelector: for=" + e.Namespace + "}")
		e.Restart()
		a, b := source.In("a"), source.In("b")
		a.Await("data.token", "Zmlyc3Q=")

		source.Patch("stringData: {token: second}")
		a.Await("data.token", "c2Vjb25k")

		label("b", e.Namespace)
		b.Await("data.token", "c2Vjb25k")
		label("a", "nobody")
		a.Await("metadata.name", "")

		rule.Delete()
		rule.Await("metadata.name", "")
		if b.Exists() || !source.Exists() {
			e.T.Error("a copy is still there, or the source is not")
		}
	}, operatortest.AsDeployed())
}
