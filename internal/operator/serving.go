package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gopf-dev/gopf/internal/kube/lease"
)

// Serving is the operator's ports and leader election. By default it has neither.
type Serving struct {
	LeaderElect bool
	// Shard has every replica work. It takes the place of LeaderElect.
	Shard bool

	// LeaseName is empty for the operator's name.
	LeaseName string
	// LeaseNamespace is empty for the Pod's own, or else the kubeconfig's.
	LeaseNamespace string
	// LeaseDuration is 0 for the default.
	LeaseDuration time.Duration
	// An address is host:port, or empty for no port.
	HealthAddress, MetricsAddress, PprofAddress string
	// MetricsFilter, if set, guards the metrics, which are then served over TLS.
	MetricsFilter func(*rest.Config, *http.Client) (metricsserver.Filter, error)
	// MetricsTLS has them served over TLS without a filter too.
	MetricsTLS bool
	// MetricsCertDir holds tls.crt and tls.key, or is empty for a self-signed pair.
	MetricsCertDir string
}

func (o *Operator) validateServing() error {
	var problems []error
	if o.LeaseDuration != 0 && o.LeaseDuration < lease.MinDuration {
		problems = append(problems, fmt.Errorf("the lease duration %v is too short: give at least %v", o.LeaseDuration, lease.MinDuration))
	}
	if faults := validation.IsDNS1123Label(o.LeaseNamespace); o.LeaseNamespace != "" && len(faults) > 0 {
		problems = append(problems, fmt.Errorf("the lease's namespace %q is not a namespace name: %s", o.LeaseNamespace, strings.Join(faults, "; ")))
	}
	if o.Shard {
		problems = append(problems, o.validateSharding())
	}
	for _, p := range o.ports() {
		if _, _, err := net.SplitHostPort(p.address); err != nil {
			problems = append(problems, fmt.Errorf("the %s address %q is not host:port: write it like :8080 or 127.0.0.1:8080", p.name, p.address))
		}
	}
	return errors.Join(problems...)
}

// newManager gives a logger to every part that takes one. controller-runtime's
// global prints a stack trace if it is used, unset, after a process's first 30 seconds.
func (r *runner) newManager(config *rest.Config) (*probedManager, error) {
	types, err := r.NewScheme()
	quiet := r.log.V(2)
	options := manager.Options{
		Scheme: types, Logger: quiet, Client: client.Options{Log: r.log},
		BaseContext: func() context.Context { return logr.NewContext(context.Background(), quiet) },
		Metrics:     metricsserver.Options{BindAddress: "0"}, // openPorts serves them
		// The engine bounds its own stop.
		GracefulShutdownTimeout: new(r.Grace + 4*cleanupTimeout),
	}
	if err != nil {
		return nil, err
	}
	mgr, err := manager.New(config, options)
	return &probedManager{Manager: mgr, admission: checks{r.checkAdmission}}, err
}
