package engine_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/kube/shard"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

func TestAShareIsStuckForAWhileIfItsOutcomeCannotBeStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := modelserver.New("Widget")
		server.Create(theWidget, jsondoc.Doc{"spec": jsondoc.Doc{}})
		refuse := func(write modelserver.Write) modelserver.Fault {
			if write.DryRun {
				return modelserver.NoFault
			}
			return modelserver.Unavailable
		}
		shares := run(t, modelserver.Connection{Server: server, Judge: refuse}, func(op handler.Registry) {
			handler.For[widget](op, modelserver.APIVersion, "Widget").OnCreate("make", func(context.Context, *request) (any, error) { return 1, nil })
		}, func(options *engine.Options) { options.Sharded, options.Grace = true, 20*time.Second }).Shares()
		var its shard.Set
		its.Add(shard.Of(server.Get(theWidget).GetUID()))
		expect := func(after time.Duration, want shard.Set) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			if busy, stuck := shares.Busy(), shares.Stuck(shares.Busy()); busy != its || stuck != want {
				t.Fatalf("busy are %v, and stuck %v", slices.Collect(busy.All()), slices.Collect(stuck.All()))
			}
		}
		shares.Gain(its)
		expect(time.Minute, shard.Set{})
		shares.Close(its)
		expect(20*time.Second, shard.Set{})
		expect(5*time.Second, its)
		shares.Close(shard.Set{})
		expect(time.Minute, its)
		expect(5*time.Minute, shard.Set{})
	})
}

func TestPromise27AShareIsBusyUntilADaemonsLastEditIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := modelserver.New("Widget")
		server.Create(theWidget, jsondoc.Doc{"spec": jsondoc.Doc{}})
		var down atomic.Bool
		judge := func(modelserver.Write) modelserver.Fault {
			if down.Load() {
				return modelserver.Unavailable
			}
			return modelserver.NoFault
		}
		shares := run(t, modelserver.Connection{Server: server, Judge: judge}, func(op handler.Registry) {
			handler.For[widget](op, modelserver.APIVersion, "Widget").Daemon("follow", func(ctx context.Context, r *request) (any, error) {
				<-ctx.Done()
				r.Edit(func(o *widget) { o.Annotations = map[string]string{"offset": "7"} })
				return nil, ctx.Err()
			})
		}, func(options *engine.Options) { options.Sharded, options.Grace = true, 20*time.Second }).Shares()
		all := shard.Table{}.Free()
		shares.Gain(all)
		time.Sleep(time.Minute)
		down.Store(true)
		shares.Close(all)
		if time.Sleep(time.Second); shares.Busy().Len() != 1 {
			t.Error("the share could go, and the edit with it")
		}
		down.Store(false)
		if time.Sleep(time.Minute); shares.Busy().Len() != 0 || server.Get(theWidget).GetAnnotations()["offset"] != "7" {
			t.Errorf("%d shares are busy, and the object is %v", shares.Busy().Len(), server.Get(theWidget))
		}
	})
}
