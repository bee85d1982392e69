//go:build !quick

package status_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gopf-dev/gopf/status"
)

func createWidget(t *testing.T, name string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{Object: doc{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": doc{"namespace": "default", "generateName": "test-", "name": name},
	}}
	must(t, cluster.Create(t.Context(), obj))
	return obj
}

func stored(t *testing.T, obj *unstructured.Unstructured) status.Fields {
	t.Helper()
	fresh := obj.DeepCopy()
	must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(obj), fresh))
	fields, _ := fresh.Object["status"].(doc)
	return fields
}

func set(result doc) func(status.Fields) error {
	return func(f status.Fields) error { return f.SetResult(result) }
}

func TestUpdateSendsOnlyTheDifference(t *testing.T) {
	t.Parallel()
	obj := createWidget(t, "")
	must(t, status.Update(t.Context(), cluster, obj, set(doc{"theirs": 1, "ours": doc{"old": 1, "same": 1}})))
	want := fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"uid":%q},"status":{"list":["x"],"ours":{"old":null}}}`, obj.GetResourceVersion(), obj.GetUID())

	var sent []string
	recording := interceptor.NewClient(cluster, interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			data, err := patch.Data(obj)
			must(t, err)
			sent = append(sent, string(data))
			return c.SubResource(name).Patch(ctx, obj, patch, opts...)
		},
	})
	for range 2 {
		must(t, status.Update(t.Context(), recording, obj, func(f status.Fields) error {
			f["list"] = []string{"x"}
			return f.SetResult(doc{"same": 1.0}, "ours")
		}))
	}
	if len(sent) != 1 || sent[0] != want {
		t.Errorf("sent %v, want only %s", sent, want)
	}
	wantFields(t, stored(t, obj), `{"theirs":1,"ours":{"same":1},"list":["x"]}`)
}

func TestUpdateLosesNoCondition(t *testing.T) {
	t.Parallel()
	obj := createWidget(t, "")
	setTrue := func(f status.Fields, name string) error {
		return f.SetCondition(metav1.Condition{Type: name, Status: metav1.ConditionTrue}, 1, noon)
	}
	race := sync.OnceFunc(func() {
		must(t, status.Update(t.Context(), cluster, obj.DeepCopy(), func(f status.Fields) error { return setTrue(f, "Theirs") }))
	})
	must(t, status.Update(t.Context(), cluster, obj, func(f status.Fields) error {
		race()
		return setTrue(f, "Ours")
	}))
	for _, name := range []string{"Ours", "Theirs"} {
		if _, found := stored(t, obj).Condition(name); !found {
			t.Errorf("condition %s was lost", name)
		}
	}
}

func TestUpdateLeavesAReplacementAlone(t *testing.T) {
	t.Parallel()
	obj := createWidget(t, "")
	err := status.Update(t.Context(), cluster, obj, func(f status.Fields) error {
		must(t, cluster.Delete(t.Context(), obj))
		createWidget(t, obj.GetName())
		return f.SetResult(1, "ours")
	})
	if !errors.Is(err, status.ErrReplaced) {
		t.Errorf("got %v, want ErrReplaced", err)
	}
	wantFields(t, stored(t, obj), "null")
}

func TestUpdateErrors(t *testing.T) {
	t.Parallel()
	ctx, obj, refusal := t.Context(), createWidget(t, ""), errors.New("refused")
	if err := status.Update(ctx, cluster, obj, func(f status.Fields) error { f["a"] = "x"; return refusal }); !errors.Is(err, refusal) {
		t.Errorf("got %v, want change's own error", err)
	}
	wantFields(t, stored(t, obj), "null")

	err := status.Update(ctx, cluster, obj, func(f status.Fields) error { f["a"] = "x"; return cluster.Delete(ctx, obj) })
	if !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}

	plain := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "test-"}}
	must(t, cluster.Create(ctx, plain))
	if err := status.Update(ctx, cluster, plain, set(doc{"a": 1})); err == nil || !strings.Contains(err.Error(), "ConfigMap has no status subresource") {
		t.Errorf("got %v, want the missing subresource named", err)
	}
}
