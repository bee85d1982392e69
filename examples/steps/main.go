// Steps is an operator that opens a Tenant in two steps, of which a retry repeats
// only the one that has not succeeded. Run it with: go run . --install-crds
package main

import (
	"context"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Tenant is a customer with credentials and settings.
type Tenant struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Plan string `json:"plan" enum:"free,paid" default:"free"`
	} `json:"spec"`
}

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("tenants.example.com")
	tenants := handler.For[Tenant](op, "example.com/v1", "Tenant",
		handler.DefineCRD(), handler.Owns("v1", "Secret"), handler.Owns("v1", "ConfigMap"))
	tenants.OnCreate("open", open, handler.RetryFor(time.Hour))
	tenants.OnField("plan", "spec.plan", func(_ context.Context, r *handler.Request[Tenant]) (any, error) {
		return r.Object.Spec.Plan, nil
	})
	tenants.OnResume("greet", func(_ context.Context, r *handler.Request[Tenant]) (any, error) {
		r.Log.Info("Serving a tenant from before the restart")
		return nil, nil
	})
	return op
}

func open(ctx context.Context, r *handler.Request[Tenant]) (any, error) {
	secretName, err := handler.Step(ctx, r, "credentials", func(ctx context.Context) (string, error) {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name + "-login"},
			StringData: map[string]string{"password": rand.Text()},
		}
		return secret.Name, r.Ensure(ctx, secret) // an existing password is kept
	})
	if err != nil {
		return nil, err
	}
	return handler.Step(ctx, r, "settings", func(ctx context.Context) (string, error) {
		return "done", r.Apply(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name + "-settings"},
			Data:       map[string]string{"secret": secretName},
		})
	})
}
