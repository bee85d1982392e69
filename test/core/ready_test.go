package core

import (
	"context"
	"testing"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestSavingInARoutineSyncLeavesReadyAlone(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			defer b.Calls.Add("sync")
			return nil, r.Save(ctx)
		})
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	run.Stop()
	before := b.Widgets.Writes("w")
	b.Start(register)
	b.Calls.Await("sync", 2)
	b.Widgets.Settle("w")
	b.Equal("writes", b.Widgets.Writes("w"), before)
}
