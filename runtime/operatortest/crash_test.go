//go:build !quick

package operatortest_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func createAndDelete(e *operatortest.Env) {
	db := e.ApplyYAML(orders)[0]
	e.Settle()
	db.Delete()
	e.Settle()
}

// crashFailures maps the name of each run that failed to its message.
func crashFailures(t *testing.T, newOperator func() *runtime.Operator, scenario func(*operatortest.Env), opts ...operatortest.CrashOption) map[string]string {
	var mu sync.Mutex
	failures := map[string]string{}
	operatortest.CrashWith(t, func(name string, run func(testing.TB)) bool {
		failure := failureOf(t, run)
		mu.Lock()
		defer mu.Unlock()
		if failure != "" {
			failures[name] = failure
		}
		return failure == ""
	}, newOperator, scenario, opts)
	return failures
}

func TestCrashPassesAnIdempotentOperator(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, newOperator, func(e *operatortest.Env) {
		db := e.ApplyYAML(orders)[0]
		db.Await("status.drift", "none")
		e.Restart()
		db.Patch("spec: {size: 2G}")
		e.Object("v1", "ConfigMap", "orders").Await("data.size", "2G")
		db.Delete()
		e.Settle()
	})
}

// The deletion at the end takes the duplicate with it, so only the wait can show it.
func TestCrashCatchesGenerateName(t *testing.T) {
	t.Parallel()
	failures := crashFailures(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnCreate("provision", func(ctx context.Context, r *request) (any, error) {
			child := settings(r.Object)
			child.Name, child.GenerateName = "", "orders-"
			err := r.Client.Create(ctx, child)
			return child.Name, err
		})
	}), createAndDelete)
	// Which of the status writes fail depends on whether the call was slow.
	for name, fails := range map[string]bool{
		"no fault": false,
		"killed before POST configmaps by provision": false,
		"killed after POST configmaps by provision":  true,
		"lost reply to POST configmaps by provision": true,
	} {
		wantEqual(t, name+" fails", failures[name] != "", fails)
	}
	for name, failure := range failures {
		wantText(t, failure, name+": at wait 1", "ConfigMap <namespace>/orders-*: found 2, want 1")
	}
}

func TestCrashComparesTheOutsideWorld(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	bills, sizes := map[string]int{}, map[string][]string{}
	failures := crashFailures(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnCreate("bill", func(_ context.Context, r *request) (any, error) {
			mu.Lock()
			defer mu.Unlock()
			bills[r.Object.Namespace]++
			return rand.Text(), nil
		})
		dbs.OnEvent("audit", func(_ context.Context, r *request) (any, error) {
			mu.Lock()
			defer mu.Unlock()
			if seen := sizes[r.Object.Namespace]; !slices.Contains(seen, r.Object.Spec.Size) {
				sizes[r.Object.Namespace] = append(seen, r.Object.Spec.Size)
			}
			return nil, nil
		})
	}), func(e *operatortest.Env) {
		db := e.ApplyYAML(orders)[0]
		e.Settle()
		db.Patch("spec: {size: 2G}")
		db.Patch("spec: {size: 1G}")
		e.Settle()
	}, operatortest.Ignore("Database", "status.bill"), operatortest.Outside(func(e *operatortest.Env) any {
		mu.Lock()
		defer mu.Unlock()
		return map[string]any{"bills": bills[e.Namespace], "sizes": len(sizes[e.Namespace])}
	}))
	wantText(t, failures["killed before PATCH databases:orders:status"], "outside: bills is 2, want 1")
	wantText(t, failures["events dropped before wait 2"], "outside: sizes is 1, want 2")
	wantEqual(t, "the run with no fault", failures["no fault"], "")
}

func TestCrashRefusesAScenarioWithoutWrites(t *testing.T) {
	t.Parallel()
	wantText(t, failureOf(t, func(t testing.TB) {
		operatortest.CrashWith(t, nil, newOperator, func(*operatortest.Env) {}, nil)
	}), "nothing to crash")
}

func TestCrashWithWebhooks(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.Mutate("defaults", func(_ context.Context, r *handler.Review[Database]) error {
			r.Object.Spec.Size = cmp.Or(r.Object.Spec.Size, "1G")
			return nil
		})
		dbs.OnCreate("provision", func(_ context.Context, r *request) (any, error) { return r.Object.Spec.Size, nil })
	}), func(e *operatortest.Env) {
		e.ApplyYAML(`{apiVersion: example.com/v1, kind: Database, metadata: {name: orders}}`)[0].Await("status.provision", "1G")
	})
}

func TestCrashWithDeclaredChildren(t *testing.T) {
	t.Parallel()
	operatortest.Crash(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnSync("expose", func(_ context.Context, r *request) (any, error) {
			r.Declare(&corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: r.Object.Name},
				Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 5432}}},
			})
			return nil, nil
		}, handler.Owns("v1", "Service"))
	}), func(e *operatortest.Env) {
		e.ApplyYAML(orders)
		e.Settle()
		service := e.Object("v1", "Service", "orders")
		service.Delete()
		e.Eventually("the Service to be back", service.Exists)
	})
}
