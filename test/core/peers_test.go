package core

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const peerName = "peer.example.com"

// peer is a second operator, whose handler gives up until it is mended.
func peer(b *bed.Bed, mended *atomic.Bool, kind []handler.Option, opts ...handler.Option) *runtime.Operator {
	op := runtime.New(peerName)
	bed.Widgets(op, kind...).OnCreate("backup", func(context.Context, *bed.Request) (any, error) {
		if b.Calls.Add("backup"); !mended.Load() {
			return nil, handler.Permanent(errDown)
		}
		return "done", nil
	}, opts...)
	return op
}

func working(op *runtime.Operator) { bed.Widgets(op).OnCreate("create", returning("done")) }

const peerFails = "False Failed backup: backend is down (operator " + peerName + "; if it is gone, run its release command)"

func TestReadyIsNotTrueWhileAnotherOperatorFails(t *testing.T) {
	for name, c := range map[string]struct {
		kind                 []handler.Option
		peerFirst, ownerGone bool
	}{
		"that came second": {}, "that came first": {peerFirst: true}, "that is a guest": {kind: []handler.Option{handler.Guest()}},
		"after the first has gone": {ownerGone: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			var mended atomic.Bool
			b.Widgets.Create("w", "spec: {}")
			if c.peerFirst {
				b.Launch(peer(b, &mended, c.kind))
				b.Widgets.AwaitReady("w", "False Failed")
			}
			first := b.Start(working)
			b.Widgets.Await("w", "status.create", "done")
			if c.ownerGone {
				first.Stop()
			}
			if !c.peerFirst {
				b.Launch(peer(b, &mended, c.kind))
			}
			b.Widgets.AwaitReady("w", peerFails)
			b.Widgets.Settle("w")

			mended.Store(true)
			b.Widgets.Patch("w", "spec: {size: 2G}")
			b.Widgets.AwaitReady("w", "True")
			b.Widgets.Settle("w")
			if writes := b.Widgets.Writes("w"); writes > 14 { // conflicts included
				t.Errorf("the two operators took %d writes: they fight", writes)
			}
		})
	}
}

func TestReadyPassesOverWhatAnotherOperatorsReadyWould(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "spec: {}")
	run := b.Launch(peer(b, &atomic.Bool{}, nil, handler.BestEffort()))
	b.Widgets.AwaitReady("w", "True")
	b.Start(working)
	b.Eventually("the peer to mark its failure", func() bool { return strings.Contains(b.Widgets.Field("w", "status.gopf"), "uncounted") })
	b.Widgets.AwaitReady("w", "True")
	run.Stop()
	b.Widgets.Settle("w")
	b.Equal("Ready", b.Widgets.Ready("w"), "True Succeeded")
}

func TestReadyRecoversOnceAFailingOperatorIsReleased(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "spec: {}")
	run := b.Launch(peer(b, &atomic.Bool{}, nil))
	b.Widgets.AwaitReady("w", "False Failed")
	run.Stop()
	b.Start(working)
	b.Widgets.Settle("w")
	b.Equal("Ready", b.Widgets.Ready("w"), peerFails)
	b.Widgets.PatchStatus("w", "{gopf: {"+peerName+": null}}")
	b.Widgets.AwaitReady("w", "True")
}
