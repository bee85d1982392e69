package endstate

import (
	"slices"
	"testing"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
)

func stateOf(t *testing.T, n Normalizer, manifest string) State {
	t.Helper()
	objects, err := yamldoc.Objects([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	s := State{}
	for _, object := range objects {
		s.AddObject(n, object, []fieldpath.Path{{"data", "password"}})
	}
	return s
}

func TestOnlyRealDifferencesShow(t *testing.T) {
	want := stateOf(t, Normalizer{Namespace: "ns-1", Generated: map[string]string{"db-aaaaa": "db-"}}, `
apiVersion: v1
kind: Service
metadata:
  name: db-aaaaa
  namespace: ns-1
  resourceVersion: "1"
  generation: 1
  finalizers: [a, b]
  labels: {owner: 11111111-1111-1111-1111-111111111111}
  annotations: {op/gopf-applied: one, op/gopf-ledger: one}
spec: {clusterIP: 10.0.0.1, ports: [{port: 80, nodePort: 30001}]}
status:
  observedGeneration: 1
  gopf: {op: one}
  conditions: [{type: A, lastTransitionTime: "2020-01-01T00:00:00Z"}, {type: B, status: "True"}]
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: YQ==, host: bnMtMQ==}}
---
{apiVersion: v1, kind: Pod, metadata: {name: gone}}`)
	got := stateOf(t, Normalizer{Namespace: "ns-2", Generated: map[string]string{"db-bbbbb": "db-"}}, `
apiVersion: v1
kind: Service
metadata:
  name: db-bbbbb
  namespace: ns-2
  resourceVersion: "2"
  generation: 3
  finalizers: [b, a]
  labels: {owner: 22222222-2222-2222-2222-222222222222}
  annotations: {op/gopf-applied: two}
spec: {clusterIP: 10.0.0.2, ports: [{port: 81, nodePort: 30002}]}
status:
  observedGeneration: 2
  conditions: [{type: B}, {type: A, lastTransitionTime: "2021-01-01T00:00:00Z"}]
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: Yg==, host: bnMtMg==}}`)
	if lines := got.Diff(want); !slices.Equal(lines, []string{
		"Pod gone: found 0, want 1",
		"Service <namespace>/db-*: spec.ports.0.port is 81, want 80",
		`Service <namespace>/db-*: status.conditions.B.status is absent, want "True"`,
		`Service <namespace>/db-*: status.observedGeneration is "<behind>", want "<current>"`,
	}) {
		t.Errorf("got %q", lines)
	}
}
