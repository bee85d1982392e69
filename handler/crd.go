package handler

import (
	"errors"
	"runtime"

	"github.com/gopf-dev/gopf/internal/registry"
)

// CRDOption adjusts the CRD that [DefineCRD] derives.
type CRDOption struct{ apply func(*registry.Definition) }

// DefineCRD makes the kind the operator's own: its CustomResourceDefinition is
// derived from T, its struct tags and its doc comments, printed by the manifests
// command and installed by run --install-crds. Each version that is opened with
// DefineCRD is served. For [For] only.
func DefineCRD(opts ...CRDOption) Option {
	stack := make([]uintptr, 128)
	stack = stack[:runtime.Callers(2, stack)]
	return kindOption("DefineCRD", func(s *registry.Scope) error {
		if s.Kind.Definition != nil {
			return errors.New("this version is defined already: keep DefineCRD in one call to For")
		}
		s.Kind.Definition = &registry.Definition{Codec: s.Codec, Stack: stack}
		for _, opt := range opts {
			if opt.apply == nil {
				return errors.New("a CRDOption is empty: make options with this package's functions")
			}
			opt.apply(s.Kind.Definition)
		}
		return nil
	})
}

// ClusterScoped defines a kind whose objects are in no namespace.
func ClusterScoped() CRDOption {
	return CRDOption{func(d *registry.Definition) { d.ClusterScoped = true }}
}

// Plural names the kind's resource, where the English plural of the kind will not do.
func Plural(name string) CRDOption {
	return CRDOption{func(d *registry.Definition) { d.Plural = name }}
}

// ShortNames adds names that kubectl accepts for the kind.
func ShortNames(names ...string) CRDOption {
	return CRDOption{func(d *registry.Definition) { d.ShortNames = append(d.ShortNames, names...) }}
}

// Categories adds the kind to groups that kubectl can list together, such as "all".
func Categories(names ...string) CRDOption {
	return CRDOption{func(d *registry.Definition) { d.Categories = append(d.Categories, names...) }}
}

// Column has kubectl get show the field at a path, such as "spec.size", for this
// version. The names Ready, Reason and Age replace those standard columns.
func Column(name, path string) CRDOption {
	return CRDOption{func(d *registry.Definition) { d.Columns = append(d.Columns, registry.Column{Name: name, Path: path}) }}
}

// StorageVersion marks the version that objects are stored in. A kind with several
// versions needs it on exactly one.
func StorageVersion() CRDOption {
	return CRDOption{func(d *registry.Definition) { d.Storage = true }}
}

// Scale gives this version the scale subresource, for kubectl scale and autoscalers.
// specPath is the wanted number, such as "spec.replicas", and statusPath the present
// one. selectorPath is a string that holds the Pods' label selector, which an
// autoscaler needs; it may be empty.
func Scale(specPath, statusPath, selectorPath string) CRDOption {
	return CRDOption{func(d *registry.Definition) {
		d.Scale = &registry.Scale{Spec: specPath, Status: statusPath, Selector: selectorPath}
	}}
}

// Selectable lets field selectors name these strings, integers or booleans of this
// version, as in kubectl get --field-selector spec.size=large. A version has at most
// 8. It needs Kubernetes 1.31.
func Selectable(paths ...string) CRDOption {
	return CRDOption{func(d *registry.Definition) { d.Selectable = append(d.Selectable, paths...) }}
}
