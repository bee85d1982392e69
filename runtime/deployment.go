package runtime

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/gopf-dev/gopf/internal/operator"
)

// WithDeployment changes the Deployment in every form of the manifests: plain, Helm
// and OLM. The operator's container is the first, and is named "operator". Its name,
// and the Deployment's name, namespace and ServiceAccount, must stay. The flags
// --image and --replicas win over it. edit may be called more than once, each time
// on a new Deployment.
func WithDeployment(edit func(*appsv1.Deployment)) Option {
	return Option{func(s *operator.Settings) { s.Deployment.Edits = append(s.Deployment.Edits, edit) }}
}
