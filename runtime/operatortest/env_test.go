//go:build !quick

package operatortest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/operatortest"
)

func TestLifeOfAnObject(t *testing.T) {
	t.Parallel()
	e := operatortest.Start(t, newOperator)
	db := e.ApplyYAML(orders)[0]
	e.Settle()
	wantEqual(t, "result", db.Field("status.provision"), `{"size":"1G"}`)
	wantEqual(t, "Ready", db.Condition("Ready").Status, metav1.ConditionTrue)
	wantEqual(t, "calls", e.Calls("provision"), []operatortest.Call{{Handler: "provision", Kind: "Database", Namespace: e.Namespace, Name: "orders", Attempt: 1}})
	var writes []string
	for _, w := range e.Writes() {
		writes = append(writes, fmt.Sprint(w.Method, " ", w.Target, " ", w.Handler, " ", w.Code))
	}
	wantText(t, fmt.Sprint(writes), "POST configmaps provision 201", "databases/orders/status  200")

	e.Restart()
	e.Settle()
	wantEqual(t, "writes after a restart", len(e.Writes()), len(writes))

	e.Stop()
	db.Patch("spec: {size: 2G}")
	e.Restart()
	e.Settle()
	child := e.Object("v1", "ConfigMap", "orders")
	wantEqual(t, "the child's size", child.Field("data.size"), "2G")

	db.Delete()
	e.Settle()
	wantEqual(t, "what is left", []bool{db.Exists(), child.Exists()}, []bool{false, false})
	wantEqual(t, "calls", len(e.Calls("provision", "resize", "teardown")), 3)
}

func TestClock(t *testing.T) {
	t.Parallel()
	e := operatortest.Start(t, newOperator)
	scarce := &Database{ObjectMeta: metav1.ObjectMeta{Name: "orders"}}
	scarce.Spec.Size = "scarce"
	db := e.Apply(scarce)
	db.AwaitReason("Ready", "Retrying")
	e.Advance(6 * time.Minute)
	e.Eventually("a second attempt", func() bool { return len(e.Calls()) == 2 && e.Calls()[1].Err != nil })

	e.Settle() // skips ten minutes
	wantEqual(t, "calls", []int{len(e.Calls("provision")), len(e.Calls("drift"))}, []int{3, 1})
	e.Advance(time.Hour)
	e.Settle()
	wantEqual(t, "timer runs", len(e.Calls("drift")), 2)
}

func TestOtherNamespaces(t *testing.T) {
	t.Parallel()
	e := operatortest.Start(t, newOperator)
	e.ApplyYAML("\ufeff# a team\r\n---\r\n{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {team: a}}}\r\n---\r\n" +
		"{apiVersion: example.com/v1, kind: Database, metadata: {name: orders, namespace: a}, spec: {size: 1G}}")
	e.Apply(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "token", Namespace: "default"}})
	e.Settle()
	var child corev1.ConfigMap
	e.Object("v1", "ConfigMap", "orders").In("a").Get(&child)
	wantEqual(t, "the child's namespace", child.Namespace, e.OtherNamespace("a"))
	wantEqual(t, "label", e.Object("v1", "Namespace", child.Namespace).Field("metadata.labels.team"), "a")
	wantEqual(t, "the Secret exists", e.Object("v1", "Secret", "token").Exists(), true)
}

func TestClusterScopedKindsTakeTurns(t *testing.T) {
	t.Parallel()
	for _, size := range []string{"1G", "2G"} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			e := operatortest.Start(t, operatorWith("Region", func(regions *handler.Kind[Database]) {
				regions.OnCreate("open", func(context.Context, *request) (any, error) { return size, nil })
				regions.OnDelete("close", nothing)
			}))
			north := e.ApplyYAML(`{apiVersion: example.com/v1, kind: Region, metadata: {name: north}}`)[0]
			e.Settle()
			wantEqual(t, "result", north.Field("status.open"), size)
		})
	}
}

func TestAFailedWaitExplains(t *testing.T) {
	t.Parallel()
	wantText(t, failureOf(t, func(t testing.TB) {
		e := operatortest.Start(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
			dbs.OnCreate("provision", func(context.Context, *request) (any, error) { return nil, errors.New("no capacity") })
		}))
		e.ApplyYAML(orders)
		e.Settle()
	}), "gave up waiting for the operator to settle", "Database orders has work left", "provision", "no capacity")
}

func TestMistakes(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(*operatortest.Env){
		"pass it to operatortest.Main": func(e *operatortest.Env) { e.Object("example.com/v1", "Unknown", "a") },
		"holds no object":              func(e *operatortest.Env) { e.ApplyYAML("# nothing") },
		"set its apiVersion and kind":  func(e *operatortest.Env) { e.Apply(&metav1.ObjectMeta{Name: "a"}) },
		"only moves forward":           func(e *operatortest.Env) { e.Advance(-time.Second) },
		"call Restart first":           func(e *operatortest.Env) { e.Stop(); e.Settle() },
	} {
		wantText(t, failureOf(t, func(t testing.TB) { mistake(operatortest.Start(t, newOperator)) }), want)
	}
	wantText(t, failureOf(t, func(t testing.TB) {
		operatortest.Start(t, func() *runtime.Operator {
			op := newOperator()
			op.OnStartup("connect", func(context.Context) error { return handler.Permanent(errors.New("no licence")) })
			return op
		})
	}), "the operator has stopped", "no licence")
}

func TestAnOwnedKindMayBeAbsent(t *testing.T) {
	t.Parallel()
	const version = "absent.example.com/v1"
	e := operatortest.Start(t, operatorWith("Database", func(dbs *handler.Kind[Database]) {
		dbs.OnSync("sync", func(_ context.Context, r *request) (any, error) {
			if r.Object.Spec.Size == "1G" {
				return nil, nil
			}
			return handler.Related[Database](r, version, "Monitor").List("", nil)
		}, handler.Owns(version, "Monitor"), handler.Watches(version, "Monitor"))
	}))
	db := e.ApplyYAML(orders)[0]
	e.Settle()
	wantEqual(t, "Ready", db.Condition("Ready").Status, metav1.ConditionTrue)
	db.Patch("spec: {size: 2G}")
	db.AwaitReason("Ready", "Waiting")
	wantText(t, db.Condition("Ready").Message, "does not serve Monitor")
}
