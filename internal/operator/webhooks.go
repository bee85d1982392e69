package operator

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gopf-dev/gopf/internal/watcher"
	"github.com/gopf-dev/gopf/internal/webhooks"
)

// Webhooks says how admission and conversion handlers are served.
type Webhooks struct{}

// WebhookDeployment is what webhooks add to an operator's manifests.
type WebhookDeployment = webhooks.Deployment

// WebhookDeployment describes the webhooks of an operator that is deployed in a
// namespace. It is the zero value if there are none.
func (o *Operator) WebhookDeployment(namespace string) WebhookDeployment {
	if !o.Registry.HasWebhooks() {
		return WebhookDeployment{}
	}
	scope, _ := watcher.ParseScope(o.Namespaces) // Validate reports it
	catalog := webhooks.Catalog{Operator: o.Name, Registry: o.Registry, Scope: scope, Plural: o.Plural}
	d := catalog.Deployment(webhooks.Place{Namespace: namespace}, int32(webhook.DefaultPort), true)
	d.Args = []string{"--webhook-namespace=" + namespace}
	return d
}

func (o *Operator) validateWebhooks() error { return o.Registry.ValidateConversions() }

// configureWebhookServer prepares the manager that Run is about to make.
func (o *Operator) configureWebhookServer(*manager.Options) error { return nil }

// addWebhooks serves the webhooks from a manager: Run's own, or one given to AddTo.
func (r *runner) addWebhooks(manager.Manager) error { return nil }
