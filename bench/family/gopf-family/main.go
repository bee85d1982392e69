// Gopf-family is the benchmark's gopf operator with children, with default settings.
package main

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/bench/family"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

type load struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              family.Spec `json:"spec"`
}

func deploy(_ context.Context, r *handler.Request[load]) (any, error) {
	r.Declare(family.Children(&r.Object.ObjectMeta, r.Object.Spec))
	return map[string]string{"size": r.Object.Spec.Size}, nil
}

func main() {
	op := runtime.New("bench.example.com")
	handler.For[load](op, "example.com/v1", "Load").OnSync("result", deploy,
		handler.Owns("v1", "ConfigMap"), handler.Owns("apps/v1", "Deployment"), handler.Owns("v1", "Service"))
	op.Main()
}
