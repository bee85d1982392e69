package operatortest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
	"github.com/gopf-dev/gopf/timer"
)

func TestMain(m *testing.M) { operatortest.Main(m, newOperator, "testdata/crds.yaml") }

type Database struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size string `json:"size,omitempty"`
	} `json:"spec"`
}

type request = handler.Request[Database]

const orders = `{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {size: 1G}}`

func newOperator() *runtime.Operator {
	op := runtime.New("databases.example.com")
	dbs := handler.For[Database](op, "example.com/v1", "Database", handler.DefineCRD())
	dbs.OnCreate("provision", provision, handler.Backoff(5*time.Minute, time.Hour))
	dbs.OnUpdate("resize", resize, handler.Field("spec.size"))
	dbs.OnDelete("teardown", nothing)
	dbs.OnTimer("drift", timer.Every(time.Hour), func(context.Context, *request) (any, error) { return "none", nil })
	return op
}

func settings(db *Database) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: db.Name, Namespace: db.Namespace, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "example.com/v1", Kind: "Database", Name: db.Name, UID: db.UID},
		}},
		Data: map[string]string{"size": db.Spec.Size},
	}
}

func provision(ctx context.Context, r *request) (any, error) {
	if r.Object.Spec.Size == "scarce" && r.Attempt < 3 {
		return nil, errors.New("no capacity")
	}
	return map[string]string{"size": r.Object.Spec.Size}, client.IgnoreAlreadyExists(r.Client.Create(ctx, settings(r.Object)))
}

func resize(ctx context.Context, r *request) (any, error) {
	return nil, r.Client.Update(ctx, settings(r.Object))
}

func nothing(context.Context, *request) (any, error) { return nil, nil }

// operatorWith makes operators for a kind whose handlers the test chooses.
func operatorWith(kind string, register func(*handler.Kind[Database])) func() *runtime.Operator {
	return func() *runtime.Operator {
		op := runtime.New("databases.example.com")
		register(handler.For[Database](op, "example.com/v1", kind))
		return op
	}
}
