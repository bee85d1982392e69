package operator

import "sigs.k8s.io/controller-runtime/pkg/manager"

// Webhooks says how admission and conversion handlers are served.
type Webhooks struct{}

func (o *Operator) validateWebhooks() error { return nil }

// configureWebhookServer prepares the manager that Run is about to make.
func (o *Operator) configureWebhookServer(*manager.Options) error { return nil }

// addWebhooks serves the webhooks from a manager: Run's own, or one given to AddTo.
func (r *runner) addWebhooks(manager.Manager) error { return nil }
