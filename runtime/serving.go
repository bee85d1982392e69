package runtime

import (
	"time"

	"github.com/gopf-dev/gopf/internal/operator"
)

// WithLeaderElection lets several replicas run: only the one that holds the Lease
// named like the operator calls handlers, and the others keep their caches warm.
// An empty namespace means the Pod's own, or else the kubeconfig's. Under
// [Operator.AddTo], the manager's leader election applies instead.
func WithLeaderElection(namespace string) Option {
	return Option{func(s *operator.Settings) { s.LeaderElect, s.LeaseNamespace = true, namespace }}
}

// WithSharding has every replica work, each on its share of the objects. It takes the
// place of [WithLeaderElection], and uses the same Lease. It is refused together with
// handler.TakeTurns, and under [Operator.AddTo].
func WithSharding() Option {
	return Option{func(s *operator.Settings) { s.Shard = true }}
}

// WithLeaseDuration sets how long a standby waits for a silent leader. A leader
// that cannot renew its lease for two thirds of that time cancels its handlers and
// stops. The default is 15 seconds, and the least is 5.
func WithLeaseDuration(d time.Duration) Option {
	return Option{func(s *operator.Settings) { s.LeaseDuration = d }}
}

// WithHealthAddress serves /healthz and /readyz at an address such as ":8081". By
// default no port is opened.
func WithHealthAddress(address string) Option {
	return Option{func(s *operator.Settings) { s.HealthAddress = address }}
}

// WithMetricsAddress serves controller-runtime's Prometheus registry, which holds
// the operator's metrics too, as /metrics at an address such as ":8080". By default
// no port is opened. Package securemetrics restricts who may read them.
func WithMetricsAddress(address string) Option {
	return Option{func(s *operator.Settings) { s.MetricsAddress = address }}
}

// WithPprofAddress serves Go's profiles under /debug/pprof/ at an address such as
// "127.0.0.1:6060", to anyone who can reach it. By default no port is opened.
func WithPprofAddress(address string) Option {
	return Option{func(s *operator.Settings) { s.PprofAddress = address }}
}
