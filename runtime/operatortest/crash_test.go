package operatortest_test

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"testing"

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
	wantEqual(t, "failed runs", slices.Sorted(maps.Keys(failures)), []string{
		"killed after POST configmaps by provision",
		"killed before PATCH databases:orders:status",
		"lost reply to POST configmaps by provision",
	})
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
