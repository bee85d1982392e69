package core

import (
	"context"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// Kubernetes 1.34 stopped sending creationTimestamp: null in templates.
func TestANullThatGoesAwayIsNoEdit(t *testing.T) {
	b := bed.New(t)
	gadgets := b.Objects("example.com/v1", "Gadget")
	register := func(op *runtime.Operator) {
		note := func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s %s", r.Object.Name, r.Diff[0].Path)
			return nil, nil
		}
		bed.Widgets(op).OnUpdate("update", note)
		handler.For[bed.Widget](op, "example.com/v1", "Gadget", handler.Sensitive("spec.size")).OnUpdate("update", note)
	}
	run := b.Start(register)
	kinds := map[string]bed.Objects{"plain": b.Widgets, "digested": gadgets}
	for name, objects := range kinds {
		objects.Create(name, "spec: {claims: [{metadata: {name: a, creationTimestamp: null}}]}")
		objects.Settle(name)
		b.Contains(objects.Field(name, "spec"), "null")
	}
	run.Stop()
	for name, objects := range kinds {
		objects.Patch(name, "spec: {claims: [{metadata: {name: a}}]}")
	}
	b.Start(register)
	for name, objects := range kinds {
		objects.Settle(name)
	}
	b.Calls.Are()
	gadgets.Patch("digested", "spec: {claims: [{metadata: {name: b}}]}")
	gadgets.Settle("digested")
	b.Calls.Are("digested spec.claims")
}
