package runtime_test

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// A metric in controller-runtime's registry is served beside the operator's own.
func ExampleWithMetricsAddress() {
	greeted := prometheus.NewCounter(prometheus.CounterOpts{Name: "namespaces_greeted_total", Help: "Namespaces greeted."})
	metrics.Registry.MustRegister(greeted)

	op := runtime.New("greeter.example.com", runtime.WithMetricsAddress(":8080"))
	handler.For[corev1.Namespace](op, "v1", "Namespace").OnCreate("greet", func(context.Context, *handler.Request[corev1.Namespace]) (any, error) {
		greeted.Inc()
		return nil, nil
	})
	op.Main()
}
