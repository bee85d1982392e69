package runtime

import "github.com/gopf-dev/gopf/internal/operator"

// WithWebhookNamespace says that the operator is deployed in this namespace, with
// the Services and webhook configurations from its manifests. It then serves its
// webhooks on port 9443 and keeps their CA bundles current. Without it, the
// operator registers its webhooks itself for as long as it runs.
func WithWebhookNamespace(namespace string) Option {
	return Option{func(s *operator.Settings) { s.Webhooks.Namespace = namespace }}
}

// WithWebhookURL gives the https://host:port at which the API server reaches this
// process. It is needed outside a cluster whose API server is on another machine.
func WithWebhookURL(url string) Option {
	return Option{func(s *operator.Settings) { s.Webhooks.URL = url }}
}

// WithWebhookAddress sets the host:port that webhooks are served on. The default
// is the URL's port, :9443 when deployed, and otherwise a free port on loopback.
func WithWebhookAddress(address string) Option {
	return Option{func(s *operator.Settings) { s.Webhooks.Address = address }}
}

// WithWebhookCertDir serves webhooks with the tls.crt and tls.key in dir, which may
// be replaced at any time. A ca.crt there becomes the CA bundle. By default the
// operator makes and rotates certificates of its own.
func WithWebhookCertDir(dir string) Option {
	return Option{func(s *operator.Settings) { s.Webhooks.CertDir = dir }}
}

// WithWebhookExemptions keeps admission handlers from being asked about these
// namespaces, which are names or patterns such as "kube-*". Requests there pass even
// while the operator is down. Its other handlers still serve them.
func WithWebhookExemptions(namespaces ...string) Option {
	return Option{func(s *operator.Settings) { s.Webhooks.Exempt = append(s.Webhooks.Exempt, namespaces...) }}
}
