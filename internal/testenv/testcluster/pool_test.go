//go:build !quick

package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

func TestMain(m *testing.M) { Run(m) }

func widgets(t *testing.T, scope string) []*apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{}
	must(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: widgets.example.com}, spec: {group: example.com, scope: `+scope+`,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`), crd))
	return []*apiextensionsv1.CustomResourceDefinition{crd}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASandboxIsLentAgainEmpty(t *testing.T) {
	ctx := t.Context()
	pool, err := NewPool()
	must(t, err)
	defer func() { must(t, pool.Close()) }()
	// fill fails if any of its objects is there already. They are more than one transaction holds.
	fill := func(options sandbox.Options) *Cluster {
		cluster, err := borrow(pool.Address(), options)
		must(t, err)
		admin, err := client.New(cluster.Config, client.Options{})
		must(t, err)
		must(t, admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "used"}}))
		for i := range 130 {
			widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
			widget.SetName(fmt.Sprint("w", i))
			widget.SetNamespace("used")
			widget.SetFinalizers([]string{"example.com/stuck"})
			must(t, admin.Create(ctx, widget))
		}
		err = admin.Get(ctx, client.ObjectKey{Namespace: "default", Name: "default"}, &corev1.ServiceAccount{})
		if apierrors.IsNotFound(err) == cluster.CollectsGarbage() {
			t.Errorf("CollectsGarbage is %v, and the controller manager's ServiceAccount gives %v", cluster.CollectsGarbage(), err)
		}
		return cluster
	}
	first := fill(sandbox.Options{CRDs: widgets(t, "Namespaced")})
	must(t, first.Stop())
	second := fill(sandbox.Options{CRDs: widgets(t, "Namespaced"), NoControllerManager: true})
	if second.Config.Host != first.Config.Host || second.CollectsGarbage() {
		t.Errorf("after %s came %s, whose CollectsGarbage is %v", first.Config.Host, second.Config.Host, second.CollectsGarbage())
	}
	must(t, second.Stop())

	// The server refuses to change the scope of a CRD that it still has.
	third := fill(sandbox.Options{CRDs: widgets(t, "Cluster")})
	must(t, third.servers.(*loan).conn.Close()) // as a crash would
	must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		_, err := os.Stat(third.Kubeconfig)
		return errors.Is(err, os.ErrNotExist), nil
	}))
}
