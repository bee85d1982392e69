package runtime

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/gopf-dev/gopf/internal/operator"
)

// WithPermissions names what handlers do through Request.Client, so that the
// manifests command grants it and the check command tests it. A rule holds in the
// namespaces that the operator serves, or across the cluster if its resource is
// cluster-scoped. What the registrations need is granted without this.
func WithPermissions(rules ...rbacv1.PolicyRule) Option {
	return Option{func(s *operator.Settings) { s.Deployment.Rules = append(s.Deployment.Rules, rules...) }}
}

// WithClusterPermissions is [WithPermissions] for rules that must hold in every
// namespace, even when the operator serves only some.
func WithClusterPermissions(rules ...rbacv1.PolicyRule) Option {
	return Option{func(s *operator.Settings) { s.Deployment.ClusterRules = append(s.Deployment.ClusterRules, rules...) }}
}

// WithResource gives the plural of a namespaced kind that is neither built in nor
// defined by this operator. Manifests are made without a cluster, and otherwise
// take it to be the English plural of the kind.
func WithResource(apiVersion, kind, plural string) Option {
	return withResource(operator.Resource{APIVersion: apiVersion, Kind: kind, Plural: plural})
}

// WithClusterResource is [WithResource] for a cluster-scoped kind.
func WithClusterResource(apiVersion, kind, plural string) Option {
	return withResource(operator.Resource{APIVersion: apiVersion, Kind: kind, Plural: plural, ClusterScoped: true})
}

func withResource(resource operator.Resource) Option {
	return Option{func(s *operator.Settings) { s.Deployment.Resources = append(s.Deployment.Resources, resource) }}
}
