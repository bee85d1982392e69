// Labeller is an operator on a built-in kind. It labels each ConfigMap that asks
// for it with a checksum of its data, and logs what happens to them.
// Run it with: go run .
package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

type request = handler.Request[corev1.ConfigMap]

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("labeller.example.com")
	maps := handler.For[corev1.ConfigMap](op, "v1", "ConfigMap", handler.Selector("example.com/checksummed"))
	maps.OnCreate("label", label)
	maps.OnUpdate("relabel", label, handler.Field("data"))
	maps.OnEvent("audit", func(_ context.Context, r *request) (any, error) {
		r.Log.Info("ConfigMap event", "type", r.Event)
		return nil, nil
	})
	return op
}

// A ConfigMap has no status for a result, so the handler edits the object.
func label(_ context.Context, r *request) (any, error) {
	data, err := json.Marshal(r.Object.Data)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	r.Edit(func(c *corev1.ConfigMap) {
		metav1.SetMetaDataLabel(&c.ObjectMeta, "example.com/checksum", hex.EncodeToString(sum[:8]))
	})
	return nil, nil
}
