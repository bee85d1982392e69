package core

import (
	"context"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func untilCancelled(b *bed.Bed) widgetFunc {
	return func(ctx context.Context, _ *bed.Request) (any, error) {
		b.Calls.Add("start")
		<-ctx.Done()
		b.Calls.Add("end")
		return nil, ctx.Err()
	}
}

func TestADaemonEndsWithItsFilterItsOperatorAndItsObject(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.Daemon("daemon", untilCancelled(b), handler.Labels("run"))
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", returning("beside the daemon"))
	}
	run := b.Start(register, runtime.WithGracePeriod(19*time.Second))
	b.Widgets.Create("w", "{metadata: {labels: {run: x}}, spec: {}}")
	b.Calls.Await("start", 1)
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Await("w", "status.update", "beside the daemon")
	b.Widgets.Patch("w", "{metadata: {labels: null}}")
	b.Calls.Await("end", 1)
	b.Widgets.Patch("w", "{metadata: {labels: {run: x}}}")
	b.Calls.Await("start", 2)
	run.Stop()
	b.Start(register)
	b.Calls.Await("start", 3)
	b.Widgets.Delete("w")
	b.Widgets.Settle("w")
	b.Calls.Are("create w", "start", "end", "start", "end", "start", "end")
	b.Equal("Events", b.Events("w"), []string{})
}

func TestADaemonIsRestartedUntilItReturnsCleanly(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).Daemon("daemon", func(_ context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("%d", r.Attempt); r.Attempt < 3 {
				panic("lost the connection")
			}
			return "finished", nil
		}, handler.Backoff(time.Millisecond, time.Hour))
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Await("w", "status.daemon", "finished")
	edited(b, "{spec: {size: 2G}}")
	b.Calls.Are("1", "2", "3")
	b.AwaitEvent("w", "lost the connection")
}

func TestADaemonReadsAndRecordsAsItRuns(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("update", change(b, "update"))
		bed.Widgets(op).Daemon("daemon", func(ctx context.Context, r *bed.Request) (any, error) {
			for _, size := range []string{"1G", "2G"} {
				if _, err := untilSize(returning(nil), size)(ctx, r); err != nil {
					return nil, err
				}
				r.SetResult(size)
				if err := r.Save(ctx); err != nil {
					return nil, err
				}
			}
			<-ctx.Done()
			return nil, nil
		})
	})
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.Await("w", "status.daemon", "1G")
	b.Widgets.Patch("w", "{spec: {size: 2G}}")
	b.Widgets.Await("w", "status.daemon", "2G")
	b.Widgets.Settle("w")
	b.Calls.Are("update 1G>2G spec.size")
}

func TestDeleteHandlersWaitForDaemonsUpToATimeout(t *testing.T) {
	b := bed.New(t)
	slow, deaf := bed.NewGate(), bed.NewGate()
	defer deaf.Open()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnDelete("delete", b.Calls.Note("delete"))
		widgets.Daemon("slow", func(ctx context.Context, r *bed.Request) (any, error) {
			_, err := untilCancelled(b)(ctx, r)
			<-slow
			b.Calls.Add("returned")
			return nil, err
		}, handler.StopTimeout(time.Hour))
		widgets.Daemon("deaf", func(context.Context, *bed.Request) (any, error) {
			<-deaf
			return nil, nil
		}, handler.StopTimeout(100*time.Millisecond))
	})
	created(b, "{spec: {}}")
	b.Calls.Await("start", 1)
	b.Widgets.Delete("w")
	b.AwaitLog("deaf is still running 100ms after its context ended")
	b.Widgets.AwaitReady("w", "False Progressing delete")
	b.Calls.Await("end", 1)
	slow.Open()
	b.Widgets.AwaitGone("w")
	b.Calls.Are("start", "end", "returned", "delete w")
}
