package core

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestAStatusThatMayNotBeClearedStillGetsReady(t *testing.T) {
	b := bed.New(t)
	b.Install(bed.CRD("Keeper", `{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {id: {type: string}},
		x-kubernetes-validations: [{rule: "!has(oldSelf.id) || has(self.id)"}]}`))
	b.Widgets = b.Objects("example.com/v1", "Keeper")
	register := func(op *runtime.Operator) {
		keepers := handler.For[bed.Widget](op, "example.com/v1", "Keeper")
		keepers.OnCreate("id", returning("7"))
		keepers.OnUpdate("update", unless(new(atomic.Bool), returning(nil)), handler.MaxAttempts(1))
	}
	run := b.Start(register)
	created(b, "{spec: {}}")
	run.Stop()
	b.Start(register)
	edited(b, "{spec: {size: 2G}}")
	b.Equal("Ready", b.Widgets.Ready("w"), "False Failed update: backend is down")
}

func TestAStatusWithRequiredFieldsPutsTheLedgerInAnAnnotation(t *testing.T) {
	b := bed.New(t)
	b.Install(bed.CRD("Stickler", `{type: object, x-kubernetes-preserve-unknown-fields: true, required: [id], properties: {id: {type: string}}}`))
	b.Widgets = b.Objects("example.com/v1", "Stickler")
	b.Start(createAndUpdate(b, "example.com/v1", "Stickler"))
	created(b, "{spec: {}}")
	b.Contains(b.Widgets.Field("w", ledgerInAnnotation), `"created":true`)
}

func TestAFinalizerThatDoesNotStickIsAnErrorAndNoLoop(t *testing.T) {
	b := bed.New(t)
	onWrite(b, "/w", rewriting(`"finalizers":["`+bed.Name+`/finalizer"]`, `"finalizers":[]`))
	b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
	b.Widgets.Create("w", "{spec: {}}")
	b.Contains(b.AwaitEvent("w", "WriteFailed"), "did not keep", "exempt")
	b.Calls.Are()
}

func TestFiltersAndFieldsOnWhatTheOperatorKeepsInStatus(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", returning(nil))
		widgets.OnTimer("tick", timer.Every(time.Hour), b.Calls.Note("tick"), handler.FieldIs("status.observedGeneration", 1))
		widgets.OnUpdate("status", b.Calls.Note("status"), handler.Field("status", "status.conditions"))
	}).AwaitReady()
	beforeFirstWrite(b, "/w/status", func() { b.Proxy.HoldWatches() }) // so that no echo wakes the object
	b.Widgets.Create("w", "{spec: {}}")
	b.Calls.Await("tick", 1)
	b.Widgets.Settle("w")
	b.Calls.Are("tick w")
}
