package handler

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/registry"
)

// ChildOption adjusts how a kind named by [Owns] is treated.
type ChildOption struct {
	apply func(*registry.Child, *registry.Handler) error
}

// Owns names a kind that the handler makes children of, and puts it in the
// generated RBAC. For a sync handler the children are also watched, and any change
// to one calls it again. On a handler, it replaces what [For] said of the same kind.
func Owns(apiVersion, kind string, opts ...ChildOption) Option {
	return handlerOption("Owns", registry.Retried, func(h *registry.Handler) error {
		gvk, err := parseKind(apiVersion, kind)
		if err != nil {
			return err
		}
		child := &registry.Child{GVK: gvk}
		for _, opt := range opts {
			if opt.apply == nil {
				return errors.New("a ChildOption is empty: make options with this package's functions")
			}
			if err := opt.apply(child, h); err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
		}
		h.Own(child)
		return nil
	})
}

func parseKind(apiVersion, kind string) (schema.GroupVersionKind, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" || kind == "" || kind[0] < 'A' || kind[0] > 'Z' {
		return schema.GroupVersionKind{}, fmt.Errorf(`%q, %q is not an apiVersion and a kind: write them as in a manifest, such as "apps/v1", "Deployment"`, apiVersion, kind)
	}
	return version.WithKind(kind), nil
}

func childFlag(set func(*registry.Child)) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		set(child)
		return nil
	}}
}

// AnyNamespace allows children outside the namespaces that the operator serves.
// The operator then needs its permissions on the kind in the whole cluster.
func AnyNamespace() ChildOption {
	return childFlag(func(child *registry.Child) { child.AnyNamespace = true })
}

// Adopt takes over an existing object that has a child's name and no controller.
// It is then deleted with the parent, like any other child.
func Adopt() ChildOption {
	return childFlag(func(child *registry.Child) { child.AdoptByName = true })
}
