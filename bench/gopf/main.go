// Gopf is the benchmark's gopf operator, with default settings.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

type load struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size     string            `json:"size"`
		Settings map[string]string `json:"settings"`
	} `json:"spec"`
}

// wait stands for a slow service outside the cluster.
var wait, _ = time.ParseDuration(os.Getenv("BENCH_WAIT"))

func provision(_ context.Context, r *handler.Request[load]) (any, error) {
	if time.Sleep(wait); r.Object.Spec.Size == "failing" {
		return nil, errors.New("backend is down")
	}
	return map[string]string{"size": r.Object.Spec.Size}, nil
}

func main() {
	op := runtime.New("bench.example.com")
	loads := handler.For[load](op, "example.com/v1", "Load", handler.ResultAt("status.result"))
	loads.OnCreate("create", provision)
	loads.OnUpdate("update", provision)
	loads.OnDelete("delete", func(context.Context, *handler.Request[load]) (any, error) { return nil, nil })
	if os.Getenv("BENCH_TIMER") != "" {
		loads.OnTimer("timer", timer.Every(10*time.Second), provision)
	}
	op.Main()
}
