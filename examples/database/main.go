// Database is an operator that keeps a ConfigMap for each Database.
// Run it with: go run . --install-crds
package main

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

// Database is kept as a ConfigMap. The type names only the fields that the handlers need.
type Database struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size string `json:"size" required:"true"`
	} `json:"spec"`
}

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("databases.example.com")
	dbs := handler.For[Database](op, "example.com/v1", "Database", handler.DefineCRD(), handler.Owns("v1", "ConfigMap"))
	dbs.OnCreate("provision", provision)
	dbs.OnUpdate("resize", provision, handler.Field("spec.size"), handler.ResultAt("status.provision"))
	dbs.OnDelete("teardown", teardown)
	dbs.OnTimer("drift", timer.Every(time.Minute), observe, handler.ResultAt("status.observedSize"))
	return op
}

func configFor(db *Database) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + "-config"}}
}

func provision(ctx context.Context, r *handler.Request[Database]) (any, error) {
	config := configFor(r.Object)
	config.Data = map[string]string{"size": r.Object.Spec.Size}
	if err := r.Apply(ctx, config); err != nil {
		return nil, err // retried with backoff
	}
	return map[string]any{"provisioned": true, "size": r.Object.Spec.Size}, nil // goes into status
}

func teardown(ctx context.Context, r *handler.Request[Database]) (any, error) {
	config := configFor(r.Object)
	err := r.Client.Get(ctx, client.ObjectKeyFromObject(config), config)
	if err == nil && metav1.IsControlledBy(config, r.Object) {
		err = r.Client.Delete(ctx, config, client.Preconditions{UID: &config.UID})
	}
	return nil, client.IgnoreNotFound(err)
}

func observe(ctx context.Context, r *handler.Request[Database]) (any, error) {
	config := configFor(r.Object)
	if err := r.Client.Get(ctx, client.ObjectKeyFromObject(config), config); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if size := config.Data["size"]; size != r.Object.Spec.Size {
		r.Eventf(corev1.EventTypeWarning, "Drift", "the ConfigMap has size %q, not %q", size, r.Object.Spec.Size)
	}
	return config.Data["size"], nil
}
