// Embedded adds gopf handlers to a controller-runtime manager that already has an
// ordinary reconciler. For each ConfigMap labelled example.com/counted, the
// reconciler notes how many keys it has, and the handler how many bytes.
//
// Run it with "go run .", then apply sample.yaml and read the annotations.
package main

import (
	"context"
	"log"
	"log/slog"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

const label = "example.com/counted"

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler(), ctrl.GetConfigOrDie(), ctrl.Options{}); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config *rest.Config, options ctrl.Options) error {
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(keyCounter{mgr.GetClient()}); err != nil {
		return err
	}
	if err := newOperator().AddTo(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newOperator() *runtime.Operator {
	op := runtime.New("counter.example.com")
	handler.For[corev1.ConfigMap](op, "v1", "ConfigMap", handler.Labels(label)).OnField("count-bytes", "data", countBytes)
	return op
}

func countBytes(_ context.Context, r *handler.Request[corev1.ConfigMap]) (any, error) {
	size := 0
	for _, value := range r.Object.Data {
		size += len(value)
	}
	r.Edit(func(c *corev1.ConfigMap) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, "example.com/bytes", strconv.Itoa(size))
	})
	return nil, nil
}

// keyCounter is the reconciler that the project had before gopf.
type keyCounter struct{ client.Client }

func (k keyCounter) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var config corev1.ConfigMap
	if err := k.Get(ctx, request.NamespacedName, &config); err != nil || !metav1.HasLabel(config.ObjectMeta, label) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := client.MergeFrom(config.DeepCopy())
	metav1.SetMetaDataAnnotation(&config.ObjectMeta, "example.com/keys", strconv.Itoa(len(config.Data)))
	return ctrl.Result{}, k.Patch(ctx, &config, before)
}
