// Takeover is the port of a Kopf operator with the handlers create_fn, resize_fn
// (on spec.size) and delete_fn. The sample is a Bucket that Kopf has created and
// that was resized afterwards, so only resize is called for it.
// Run it with: go run . --install-crds
package main

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Bucket is the kind that the Kopf operator served.
type Bucket struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size string `json:"size"`
	} `json:"spec"`
}

type request = handler.Request[Bucket]

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("buckets.example.com", runtime.TakeOverKopf(runtime.KopfHandlers(map[string]string{
		"create_fn":           "provision",
		"resize_fn/spec.size": "resize",
		"delete_fn":           "teardown",
	})))
	buckets := handler.For[Bucket](op, "example.com/v1", "Bucket", handler.DefineCRD())
	buckets.OnCreate("provision", provision, handler.ResultAt("status.create_fn"))
	buckets.OnUpdate("resize", resize, handler.Field("spec.size"))
	buckets.OnDelete("teardown", teardown)
	return op
}

func provision(_ context.Context, r *request) (any, error) {
	return map[string]string{"size": r.Object.Spec.Size}, nil
}

func resize(_ context.Context, r *request) (any, error) {
	return map[string]string{"from": r.Old.Spec.Size, "to": r.Object.Spec.Size}, nil
}

func teardown(_ context.Context, r *request) (any, error) {
	r.Log.Info("Removing the bucket")
	return nil, nil
}
