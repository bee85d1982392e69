// Package metacontroller runs the webhooks of Metacontroller's CompositeController
// and DecoratorController manifests as sync handlers.
package metacontroller

import (
	"errors"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/runtime"
)

// Options say what to run.
type Options struct {
	// Files hold the controllers' manifests. Any CRDs in them tell which kind a
	// plural stands for. All other objects are skipped.
	Files []string
	// Cluster is called if a plural is neither built in nor a CRD in Files, to look it
	// up. If it is nil, such a plural is an error.
	Cluster func() (*rest.Config, error)
	// Resolve sends the calls for a URL's host, or host:port, to another "address:port".
	Resolve map[string]string
	// Related names the resources that customize hooks ask for, such as "secrets" or
	// "deployments.apps", for the generated RBAC.
	Related []string
}

// Register adds a sync handler to op for each parent kind of each controller. Those
// kinds are opened with handler.Guest, since their status is the hooks' to write.
func Register(op *runtime.Operator, options Options) error {
	if err := checkResolve(options.Resolve); err != nil {
		return err
	}
	found, err := readFiles(options.Files)
	if err != nil {
		return err
	}
	kinds := newKinds(op, found.crds, options.Cluster)
	var problems []error
	for _, m := range found.manifests {
		c, err := newController(m, options.Resolve)
		if err == nil {
			err = c.register(op, kinds)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %s %s: %w", m.file, m.kind, m.name, err))
		}
	}
	for _, text := range options.Related {
		resource := schema.ParseGroupResource(text)
		op.Configure(runtime.WithPermissions(rbacv1.PolicyRule{
			APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: []string{"get", "list", "watch"},
		}))
	}
	return errors.Join(problems...)
}
