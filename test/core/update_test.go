package core

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func created(b *bed.Bed, body string) {
	b.T.Helper()
	b.Widgets.Create("w", body)
	b.Widgets.Settle("w")
}

func edited(b *bed.Bed, patch string) {
	b.T.Helper()
	b.Widgets.Patch("w", patch)
	b.Widgets.Settle("w")
}

func TestPromise05EachHandlerHasItsOwnBaseline(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("a", change(b, "a"))
		bed.Widgets(op).OnUpdate("b", unless(&mended, change(b, "b")), hourly)
	}
	run := b.Start(register)
	created(b, "{spec: {size: 0G}}")
	b.Widgets.Patch("w", "{spec: {size: 1G}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	run.Stop()
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	mended.Store(true)
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("a 0G>1G spec.size", "b 0G>1G spec.size", "a 1G>2G spec.size", "b 0G>2G spec.size")
}

func TestPromise05EditDuringACall(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnUpdate("update", untilSize(change(b, "update"), "1G")) })
	created(b, "{spec: {size: 1G}}")
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Calls.Await("update", 1)
	b.Widgets.Patch("w", "{spec: {size: 1G}}")
	b.Widgets.Settle("w")
	b.Calls.Are("update 1G>2G spec.size", "update 2G>1G spec.size")
}

func TestPromise05FailedHandlerStaysDueAfterAnUndo(t *testing.T) {
	b := bed.New(t)
	var mended atomic.Bool
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", unless(&mended, change(b, "update")), hourly)
	}
	run := b.Start(register)
	created(b, "{spec: {size: 1G}}")
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.AwaitReady("w", "False Retrying")
	run.Stop()
	mended.Store(true)
	b.Widgets.Patch("w", "{spec: {size: 1G}}")
	b.Start(register)
	b.Widgets.Settle("w")
	b.Calls.Are("update 1G>2G spec.size", "update 1G>1G spec.size")
}

func TestPromise05CreateHandlersThatSawDifferentStates(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("first", untilSize(b.Calls.Note("first"), "2G"))
		widgets.OnCreate("second", untilSize(b.Calls.Note("second"), "1G"))
		widgets.OnUpdate("update", change(b, "update"))
	})
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Calls.Await("first", 1)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Calls.Await("second", 1)
	b.Widgets.Patch("w", "{spec: {size: 1G}}")
	b.Widgets.Settle("w")
	b.Calls.Are("first w 1G", "second w 2G", "update 1G>1G spec.size")
}

func TestPromise06OnlyTheEssenceCallsUpdateHandlers(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("update %s", paths(r.Diff))
			r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
			return time.Now().String(), nil
		})
	})
	created(b, "{spec: {size: 1G}}")
	b.Widgets.PatchStatus("w", "{phase: other}")
	edited(b, `{metadata: {finalizers: [example.com/other], annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}",
		deployment.kubernetes.io/revision: "2", kopf.zalando.org/x: y1, other.example.com/gopf-ledger: z}}}`)
	b.Calls.Are()
	b.Equal("writes", b.Widgets.Writes("w"), 1)
	edited(b, "{metadata: {annotations: {note: hello}}}")
	b.Calls.Are("update metadata.annotations.note")
	b.Equal("count", b.Widgets.Field("w", "spec.count"), "1")
}

func TestPromise06AHandlerHearsItsOwnEditAtANamedPath(t *testing.T) {
	b := bed.New(t)
	next := map[any]string{"A": "B", "B": "C"}
	beforeFirstWrite(b, "/w/status", func() { b.Widgets.Patch("w", "{metadata: {annotations: {race: x}}}") })
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.PatchStatus("w", "{state: A}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnField("advance", "status.state", func(_ context.Context, r *bed.Request) (any, error) {
			state := r.Object.Status["state"]
			b.Calls.Add("%v", state)
			if next[state] != "" {
				r.Edit(func(w *bed.Widget) { w.Status["state"] = next[state] })
			}
			return nil, nil
		})
	})
	b.Widgets.Settle("w")
	b.Calls.Are("A", "B", "C")
}

func TestAnEditBesideAHandlersOwnIsNotMistakenForIt(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", func(ctx context.Context, r *bed.Request) (any, error) {
			r.Edit(func(w *bed.Widget) { w.Spec.Color = "red" })
			return change(b, "update")(ctx, r)
		})
	})
	created(b, "{spec: {size: 1G}}")
	beforeFirstWrite(b, "/w", func() { b.Widgets.Patch("w", "{spec: {size: 3G}}") })
	edited(b, "{spec: {size: 2G}}")
	b.Calls.Are("update 1G>2G spec.size", "update 2G>3G spec.size")
}

func TestFieldAndOnField(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnUpdate("update", change(b, "update"), handler.Field("spec.size"))
		widgets.OnField("field", "spec.size", change(b, "field"))
	})
	b.Widgets.Create("with", "{spec: {size: 1G}}")
	b.Widgets.Settle("with")
	b.Calls.Are("field nil>1G spec.size")
	created(b, "{spec: {}}")
	for _, size := range []string{"2G", "3G", "null"} {
		edited(b, "{spec: {size: "+size+"}}")
	}
	edited(b, "{spec: {color: red}}")
	b.Equal("update", b.Calls.With("update"), []string{"update >2G spec.size", "update 2G>3G spec.size", "update 3G> spec.size"})
	b.Equal("field", b.Calls.With("field")[1:], []string{"field >2G spec.size", "field 2G>3G spec.size", "field 3G> spec.size"})
}

func TestFiltersOnOldAndNewValues(t *testing.T) {
	for name, opts := range map[string][]handler.Option{"plain": nil, "digests": {handler.Sensitive("spec.color")}} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			register := func(op *runtime.Operator) {
				widgets := bed.Widgets(op, opts...)
				widgets.OnField("done", "status.succeeded", b.Calls.Note("done"), handler.FieldIs("status.succeeded", 1))
				widgets.OnUpdate("from", b.Calls.Note("from"), handler.ChangedFrom("spec.size", "2G"))
				widgets.OnUpdate("to", b.Calls.Note("to"), handler.ChangedTo("spec.size", "2G"))
				widgets.OnUpdate("set", b.Calls.Note("set"), handler.ChangedFrom("spec.size", nil), handler.ChangedTo("spec.size", handler.Present()))
			}
			run := b.Start(register)
			created(b, "{spec: {}}")
			for _, size := range []string{"1G", "2G", "3G", "2G"} {
				run.Stop()
				b.Widgets.Patch("w", "{spec: {size: "+size+"}}")
				run = b.Start(register)
				b.Widgets.Settle("w")
			}
			for _, count := range []string{"0", "1", "2"} {
				b.Widgets.PatchStatus("w", "{succeeded: "+count+"}")
				b.Widgets.Settle("w")
			}
			b.Calls.Are("set w 1G", "to w 2G", "from w 3G", "to w 2G", "done w 2G")
		})
	}
}

func TestTwoOperatorsDoNotFight(t *testing.T) {
	b := bed.New(t)
	gadgets := b.Objects("example.com/v1", "Gadget")
	for _, name := range []string{"a.example.com", "b.example.com"} {
		op := runtime.New(name)
		for _, kind := range []string{"Widget", "Gadget"} {
			handler.For[bed.Widget](op, "example.com/v1", kind).OnUpdate("update", b.Calls.Note(kind+name[:1]))
		}
		b.Launch(op)
	}
	for objects, ledgers := range map[bed.Objects]string{b.Widgets: "status.gopf", gadgets: "metadata.annotations"} {
		kind, sizes := objects.Kind.Kind, map[int]int{}
		objects.Create("w", "{spec: {size: s10}}")
		b.Eventually("both ledgers", func() bool { return containsAll(objects.Field("w", ledgers), "a.example.com", "b.example.com") })
		for i := 1; i <= 20; i++ {
			objects.Patch("w", fmt.Sprintf("{spec: {size: s%d}}", 10+i))
			b.Calls.Await(kind+"a", i)
			b.Calls.Await(kind+"b", i)
			sizes[i] = len(objects.Field("w", ledgers))
		}
		objects.Settle("w")
		b.Equal("calls", []int{len(b.Calls.With(kind + "a")), len(b.Calls.With(kind + "b"))}, []int{20, 20})
		b.Equal("the ledgers have grown", sizes[20] > sizes[3]+300, false)
	}
}
