package core

import (
	"context"
	"fmt"
	"testing"

	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// A large cache holds its objects compressed, both from a listing and after a pass.
func TestALargeCacheKeepsBaselinesAndRestoresLedgers(t *testing.T) {
	const objects = object.PackFrom + 70
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("update %s %s to %s", r.Object.Name, r.Old.Spec.Size, r.Object.Spec.Size)
			return nil, nil
		})
	}
	name := func(i int) string { return fmt.Sprintf("w%03d", i) }
	eraseAndEdit := func(name string) {
		b.Widgets.Settle(name)
		b.Widgets.PatchStatus(name, "gopf: null")
		b.Widgets.Patch(name, "spec: {size: 2G}")
		b.Widgets.Settle(name)
		b.Equal("updates", b.Calls.With("update "+name), []string{"update " + name + " 1G to 2G"})
	}
	for i := range objects {
		b.Widgets.Create(name(i), "spec: {size: 1G}")
	}
	run := b.Start(register)
	for i := range objects {
		b.Widgets.Settle(name(i))
	}
	eraseAndEdit(name(0))
	run.Stop()
	b.Start(register)
	eraseAndEdit(name(objects - 1))
	b.Equal("creates", len(b.Calls.With("create")), objects)
}
