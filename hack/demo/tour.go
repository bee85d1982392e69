package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/status"
)

const patience = time.Minute

type tour struct{ client client.Client }

// view is what the demo checks of a Database and its ConfigMap.
type view struct {
	exists, provisioned                  bool
	ready, size, observedSize, configMap string
}

func (t tour) take(ctx context.Context) error {
	stranger := configMap("billing")
	stranger.Data = map[string]string{"size": "someone else's"}
	resize := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"size":"5Gi"}}`))
	for _, step := range []struct {
		title, name string
		act         func() error
		want        view
	}{
		{"Create the Database orders with size 1Gi", "orders",
			func() error { return t.create(ctx, "orders") },
			view{true, true, "Succeeded", "1Gi", "1Gi", "1Gi"}},
		{"Resize it to 5Gi; the timer will look again in a minute", "orders",
			func() error { return t.client.Patch(ctx, database("orders"), resize) },
			view{true, true, "Succeeded", "5Gi", "1Gi", "5Gi"}},
		{"Delete it", "orders",
			func() error { return t.client.Delete(ctx, database("orders")) },
			view{}},
		{"Create the Database billing, whose ConfigMap's name is taken", "billing",
			func() error {
				if err := t.client.Create(ctx, stranger); err != nil {
					return err
				}
				return t.create(ctx, "billing")
			},
			view{exists: true, ready: "Retrying", configMap: "someone else's"}},
		{"Free the name, and wait for the next retry", "billing",
			func() error { return t.client.Delete(ctx, stranger) },
			view{true, true, "Succeeded", "1Gi", "1Gi", "1Gi"}},
	} {
		heading(step.title)
		if err := step.act(); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
		if err := t.await(ctx, step.name, step.want); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	return nil
}

func database(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: jsondoc.Doc{
		"apiVersion": "example.com/v1", "kind": "Database",
		"metadata": jsondoc.Doc{"namespace": "default", "name": name}, "spec": jsondoc.Doc{"size": "1Gi"},
	}}
}

func configMap(database string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: database + "-config"}}
}

// create waits for the operator to install the CRD.
func (t tour) create(ctx context.Context, name string) error {
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		err := t.client.Create(ctx, database(name))
		if meta.IsNoMatchError(err) {
			return false, nil
		}
		return err == nil, client.IgnoreNotFound(err)
	})
}

func (t tour) await(ctx context.Context, name string, want view) error {
	var got view
	var shown string
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(ctx context.Context) (_ bool, err error) {
		got, shown, err = t.look(ctx, name)
		return got == want, err
	})
	fmt.Print(shown)
	if err != nil {
		return fmt.Errorf("found %+v, want %+v: %w", got, want, err)
	}
	return nil
}

func (t tour) look(ctx context.Context, name string) (v view, shown string, err error) {
	db, config := database(name), configMap(name)
	dbErr, configErr := t.client.Get(ctx, client.ObjectKeyFromObject(db), db), t.client.Get(ctx, client.ObjectKeyFromObject(config), config)
	for _, err := range []error{dbErr, configErr} {
		if client.IgnoreNotFound(err) != nil {
			return v, "", err
		}
	}
	fields := jsondoc.Child(db.Object, "status")
	delete(fields, "gopf")
	ready, _ := status.Fields(fields).Condition("Ready")
	v = view{exists: dbErr == nil, ready: ready.Reason, configMap: config.Data["size"]}
	v.provisioned, _ = jsondoc.Child(fields, "provision")["provisioned"].(bool)
	v.size, _ = jsondoc.Child(fields, "provision")["size"].(string)
	v.observedSize, _ = fields["observedSize"].(string)
	return v, show("status of Database "+name, fields, dbErr) + show("data of ConfigMap "+config.Name, config.Data, configErr), nil
}

func show(title string, value any, notFound error) string {
	if notFound != nil {
		return title + ": (gone)\n"
	}
	text, _ := yaml.Marshal(value) // it was decoded from JSON
	return title + ":\n  " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  ") + "\n"
}
