// Package metacontroller runs the webhooks of Metacontroller's CompositeController
// and DecoratorController manifests as sync handlers.
package metacontroller

import (
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/adapt"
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
	// Selector, unless empty, is a label selector for the controllers to run.
	Selector string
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
	selector, err := labels.Parse(options.Selector)
	if err != nil {
		return fmt.Errorf("the selector of controllers: %w", err)
	}
	chosen := slices.DeleteFunc(found.manifests, func(m manifest) bool { return !selector.Matches(m.labels) })
	if len(chosen) == 0 {
		return fmt.Errorf("no controller in %q has the labels %s: correct the selector", options.Files, selector)
	}
	kinds := newKinds(op, found.crds, options.Cluster)
	var problems []error
	for _, m := range chosen {
		c, err := newController(m, options.Resolve)
		if err == nil {
			adapt.From(op, m.section.Place(), func() { err = c.register(op, kinds) })
		}
		problems = append(problems, m.section.Locate(err))
	}
	for _, text := range options.Related {
		resource := schema.ParseGroupResource(text)
		op.Configure(runtime.WithPermissions(rbacv1.PolicyRule{
			APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}, Verbs: []string{"get", "list", "watch"},
		}))
	}
	return errors.Join(problems...)
}
