package operator

import (
	"errors"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Serving is the operator's ports and leader election. By default it has neither.
type Serving struct {
	LeaderElect bool
	// LeaseNamespace is empty for the Pod's own, or else the kubeconfig's.
	LeaseNamespace string
	// LeaseDuration is 0 for the default.
	LeaseDuration time.Duration
	// An address is host:port, or empty for no port.
	HealthAddress, MetricsAddress, PprofAddress string
	// MetricsFilter, if set, guards the metrics, which are then served over TLS.
	MetricsFilter func(*rest.Config, *http.Client) (metricsserver.Filter, error)
	// MetricsCertDir holds tls.crt and tls.key, or is empty for a self-signed pair.
	MetricsCertDir string
}

func (o *Operator) managerOptions(_ *rest.Config, httpClient *http.Client, r *runner) (manager.Options, error) {
	types, err := o.NewScheme()
	options := manager.Options{
		Scheme: types, Logger: r.log.V(2), Client: client.Options{HTTPClient: httpClient},
		Metrics: metricsserver.Options{BindAddress: "0"},
		// The engine bounds its own stop.
		GracefulShutdownTimeout: new(o.Grace + 3*cleanupTimeout),
	}
	return options, errors.Join(err, o.configureWebhookServer(&options))
}

func (r *runner) addChecks(mgr manager.Manager) error {
	return errors.Join(
		mgr.AddHealthzCheck(string(r.Name), r.probe),
		mgr.AddReadyzCheck(string(r.Name), func(*http.Request) error { return r.engine.Problem() }),
	)
}
