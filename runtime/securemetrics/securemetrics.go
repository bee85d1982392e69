// Package securemetrics serves an operator's metrics over TLS, and only to those
// whom the cluster allows to read them. It is a package of its own because it
// links k8s.io/apiserver.
//
// A scraper sends its service account's token, and needs a ClusterRole with the verb
// get on the non-resource URL /metrics. The operator needs the verb create on
// tokenreviews and subjectaccessreviews, which its manifests then grant.
package securemetrics

import (
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
)

// Protect guards the port that --metrics-address or [runtime.WithMetricsAddress]
// opens. certDir holds tls.crt and tls.key, which may be renewed while the operator
// runs. If it is empty, a self-signed certificate is made at each start.
func Protect(certDir string) runtime.Option {
	return operator.NewOption[runtime.Option](func(s *operator.Settings) {
		s.MetricsFilter, s.MetricsCertDir = filters.WithAuthenticationAndAuthorization, certDir
	})
}
