package handler_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

type Database struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size string `json:"size"`
	} `json:"spec"`
}

type request = handler.Request[Database]

func report(_ context.Context, r *request) (any, error) { return r.Object.Spec.Size, nil }

func ExampleFor() {
	op := runtime.New("databases.example.com")
	dbs := handler.For[Database](op, "example.com/v1", "Database", handler.Labels("!trial"))
	dbs.OnCreate("provision", report)
	dbs.OnCreate("announce", report, handler.After("provision"), handler.MaxAttempts(5), handler.BestEffort())
	dbs.OnUpdate("resize", report, handler.Field("spec.size"))
	dbs.OnDelete("teardown", report)
	dbs.OnTimer("backup", timer.Cron("TZ=Europe/Paris 0 3 * * *"), report, handler.Concurrency(4))
	op.Main()
}

// createServer stands for an outside API that takes an idempotency key.
func createServer(_ context.Context, key, size string) (id string, err error) { return key + size, nil }

func serverState(context.Context, string) (string, error) { return "up", nil }

func ExampleStep() {
	provision := func(ctx context.Context, r *handler.Request[Database]) (any, error) {
		if r.Object.Spec.Size == "" {
			return nil, handler.Permanent(errors.New("spec.size is empty"))
		}
		id, err := handler.Step(ctx, r, "create", func(ctx context.Context) (string, error) {
			return createServer(ctx, r.IdempotencyKey(), r.Object.Spec.Size)
		})
		if err != nil {
			return nil, err
		}
		state, err := serverState(ctx, id)
		if err == nil && state != "up" {
			return nil, handler.Wait(10*time.Second, "server is %s", state)
		}
		return map[string]string{"id": id}, err
	}

	op := runtime.New("databases.example.com")
	handler.For[Database](op, "example.com/v1", "Database").OnCreate("provision", provision, handler.RetryFor(time.Hour))
	op.Main()
}

func ExampleRequest_Edit() {
	op := runtime.New("databases.example.com")
	dbs := handler.For[Database](op, "example.com/v1", "Database")
	dbs.OnCreate("defaults", func(_ context.Context, r *handler.Request[Database]) (any, error) {
		r.Edit(func(db *Database) {
			if db.Spec.Size == "" {
				db.Spec.Size = "1Gi"
			}
		})
		r.SetCondition(metav1.Condition{Type: "Sized", Status: metav1.ConditionTrue, Reason: "Defaulted"})
		return nil, nil
	})
	op.Main()
}

func ExampleDiff_Has() {
	diff := handler.Diff{{Path: "spec.disk.size", Old: "1Gi", New: "2Gi"}}
	fmt.Println(diff.Has("spec.disk"), diff.Has("spec.replicas"))
	// Output: true false
}

func ExampleBackfill() {
	op := runtime.New("databases.example.com")
	dbs := handler.For[Database](op, "example.com/v1", "Database")
	dbs.OnCreate("enrol", report, handler.Backfill(), handler.Rate(10, time.Minute))
	op.Main()
}
