package operatortest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func ExampleInvoke() {
	newOperator := func() *runtime.Operator {
		op := runtime.New("databases.example.com")
		dbs := handler.For[Database](op, "example.com/v1", "Database")
		dbs.OnSync("configure", func(_ context.Context, r *handler.Request[Database]) (any, error) {
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name + "-config"}})
			return "configured", nil
		}, handler.Owns("v1", "ConfigMap"))
		return op
	}

	db := &Database{ObjectMeta: metav1.ObjectMeta{Name: "orders"}}
	out, err := operatortest.Invoke(context.Background(), newOperator, "configure", operatortest.Input[Database]{Object: db})
	if err != nil {
		panic(err)
	}
	fmt.Println(out.Result, out.Err, out.Declared[0].GetName())
	// Output: configured <nil> orders-config
}

// t is the parameter of the test function that an example's body belongs in.
var t *testing.T

func ExampleStart() {
	e := operatortest.Start(t, newOperator)
	e.ApplyYAML("{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}}")
	e.Settle()

	e.Advance(time.Hour)
	e.Settle()
	if runs := len(e.Calls("drift")); runs != 2 {
		t.Errorf("the hourly timer ran %d times", runs)
	}
}

func ExampleCrash() {
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		db := e.ApplyYAML("{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}}")[0]
		e.Settle()
		db.Patch("spec: {size: 2G}")
		e.Settle()
		db.Delete()
		e.Settle()
	}, operatortest.Ignore("Secret", "data.password"))
}
