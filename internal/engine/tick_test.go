package engine_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/operator/logging"
	"github.com/gopf-dev/gopf/internal/testenv/modelrun"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
	"github.com/gopf-dev/gopf/timer"
)

// BenchmarkThousandTimerRuns is of timers whose results stay the same, on objects with 1 KiB of spec.
func BenchmarkThousandTimerRuns(b *testing.B) {
	const objects = 1000
	type load struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct{ Settings map[string]string } `json:"spec"`
	}
	server := modelserver.New("Widget")
	for i := range objects {
		settings := jsondoc.Doc{}
		for j := range 16 {
			settings[fmt.Sprint("setting-", j)] = fmt.Sprintf("%.24x", sha256.Sum256(fmt.Append(nil, i, j)))
		}
		server.Create(widgetKey(i), jsondoc.Doc{"spec": jsondoc.Doc{"settings": settings}})
	}
	var runs, skipped atomic.Int64
	work := func(context.Context, *handler.Request[load]) (any, error) {
		return map[string]string{"size": "1G"}, nil
	}
	p, err := modelrun.Start(modelserver.Connection{Server: server}, func(op handler.Registry, _ *modelrun.Process) {
		kind := handler.For[load](op, modelserver.APIVersion, "Widget", handler.ResultAt("status.result"))
		kind.OnCreate("create", work)
		kind.OnUpdate("update", work)
		kind.OnDelete("delete", work)
		kind.OnTimer("tick", timer.Every(time.Hour), func(ctx context.Context, r *handler.Request[load]) (any, error) {
			runs.Add(1)
			return work(ctx, r)
		})
	}, func(options *engine.Options) {
		options.Log, _ = logging.New(io.Discard, "json", 0)
		options.Now = func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
	})
	if err != nil {
		b.Fatal(err)
	}
	defer p.Kill()
	awaitRuns := func(goal int64) {
		for seen := int64(-1); runs.Load() < goal; time.Sleep(5 * time.Millisecond) {
			if now := runs.Load(); now == seen { // none is due
				skipped.Add(int64(2 * time.Hour))
				p.WakeAll()
			}
			seen = runs.Load()
		}
	}
	awaitRuns(3 * objects)
	b.ReportAllocs()
	for b.Loop() {
		awaitRuns(runs.Load() + objects)
	}
}
