package operator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/deploy/comments"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/deploy/manifests"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/kube/builtin"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Deployment is what the program says about its manifests.
type Deployment struct {
	// Replicas is 0 for the default.
	Replicas int32
	Edits    []func(*appsv1.Deployment)
	// InstallCRDs makes Run apply the CRDs first.
	InstallCRDs bool
	// AllowPruning lets it drop fields in which objects have values.
	AllowPruning bool
	// Rules hold in the served namespaces, and ClusterRules in all.
	Rules, ClusterRules []rbacv1.PolicyRule
	Resources           []Resource

	// served is what a cluster has said, which goes before all else.
	served []Resource
}

// Resource is what the program says of someone else's kind, or a cluster of any.
type Resource struct {
	APIVersion, Kind, Plural string
	ClusterScoped            bool
	// NoStatus is set if the cluster has said that there is no status subresource.
	NoStatus bool
}

func (r Resource) groupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

func (r Resource) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.groupKind().Group, Resource: r.Plural}
}

// AsDeployed returns the operator as its manifests run it in a namespace.
func (o *Operator) AsDeployed(home string) *Operator {
	deployed := *o
	deployed.Webhooks.Namespace, deployed.LeaderElect, deployed.LeaseNamespace = home, true, home
	return &deployed
}

// RunFlags are the settings that the manifests may give other values.
func (o *Operator) RunFlags() manifests.RunFlags {
	return manifests.RunFlags{Namespaces: o.Namespaces, NamespaceSelector: o.NamespaceSelector, Shard: o.Shard}
}

// Describe gives the manifests what they need to know of the operator, as it runs in a
// namespace with these flags.
func (o *Operator) Describe(home string, flags manifests.RunFlags) (manifests.Program, error) {
	flagged := *o
	flagged.Namespaces, flagged.NamespaceSelector, flagged.Shard = flags.Namespaces, flags.NamespaceSelector, flags.Shard
	if err := flagged.Validate(); err != nil {
		return manifests.Program{}, err
	}
	crds, err := o.CRDs()
	deployed := flagged.AsDeployed(home)
	deployed.Webhooks.Namespace = ""
	certificates := needs{Operator: &flagged}
	certificates.addWebhooks(home)
	program := manifests.Program{
		Name: o.Name, Home: home, RunFlags: flags, Defaults: o.RunFlags(),
		Replicas: o.Deployment.Replicas, Edits: o.Deployment.Edits, MetricsTLS: o.MetricsTLS || o.MetricsFilter != nil, Grace: o.Grace, CRDs: crds,
		Webhooks: flagged.WebhookDeployment(home), Needs: deployed.Needs(), CertificateNeeds: certificates.list,
	}
	return program, errors.Join(err, program.Validate())
}

func (o *Operator) validateDeployment() error {
	_, err := o.buildCRDs(noComments)
	problems := []error{err}
	if slices.ContainsFunc(o.Deployment.Edits, func(edit func(*appsv1.Deployment)) bool { return edit == nil }) {
		problems = append(problems, errors.New("WithDeployment was given nil: pass a function"))
	}
	for _, rule := range slices.Concat(o.Deployment.Rules, o.Deployment.ClusterRules) {
		if err := permission.Validate(rule); err != nil {
			problems = append(problems, fmt.Errorf("WithPermissions: %w", err))
		}
	}
	for _, r := range o.Deployment.Resources {
		if version, err := schema.ParseGroupVersion(r.APIVersion); err != nil || version.Group == "" || r.Kind == "" || len(validation.IsDNS1035Label(r.Plural)) > 0 {
			problems = append(problems, fmt.Errorf("WithResource(%q, %q, %q) is not valid: write it like (\"example.com/v1\", \"Mouse\", \"mice\")", r.APIVersion, r.Kind, r.Plural))
		}
	}
	return errors.Join(problems...)
}

// Plural names a kind's resource without asking a cluster. For a kind that is not
// built in, defined or described by an option, it is a guess.
func (o *Operator) Plural(kind schema.GroupVersionKind) string {
	for _, resource := range o.Deployment.served {
		if resource.groupKind() == kind.GroupKind() {
			return resource.Plural
		}
	}
	for _, version := range o.definedVersions(kind.GroupKind()) {
		if version.Definition.Plural != "" {
			return version.Definition.Plural
		}
	}
	for _, resource := range o.Deployment.Resources {
		if resource.groupKind() == kind.GroupKind() {
			return resource.Plural
		}
	}
	return crdschema.Plural(kind.Kind)
}

// IsClusterScoped reports, without asking a cluster, whether a resource is known
// to have no namespace.
func (o *Operator) IsClusterScoped(resource schema.GroupResource) bool {
	if at := slices.IndexFunc(o.Deployment.served, func(r Resource) bool { return r.groupResource() == resource }); at >= 0 {
		return o.Deployment.served[at].ClusterScoped
	}
	return builtin.IsClusterScoped(resource) ||
		slices.ContainsFunc(o.Registry.Kinds, func(k *registry.Kind) bool {
			return k.Definition != nil && k.Definition.ClusterScoped && o.resourceOf(k.GVK) == resource
		}) ||
		slices.ContainsFunc(o.Deployment.Resources, func(r Resource) bool { return r.ClusterScoped && r.groupResource() == resource })
}

func (o *Operator) resourceOf(kind schema.GroupVersionKind) schema.GroupResource {
	return schema.GroupResource{Group: kind.Group, Resource: o.Plural(kind)}
}

func (o *Operator) definedVersions(kind schema.GroupKind) []*registry.Kind {
	return slices.DeleteFunc(slices.Clone(o.Registry.Kinds), func(k *registry.Kind) bool {
		return k.Definition == nil || k.GVK.GroupKind() != kind
	})
}

// CRDs derives the CRDs of the kinds that the operator defines, sorted by name.
// They name no conversion webhook, whose address depends on where the operator runs.
func (o *Operator) CRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	return o.buildCRDs(comments.OfProgram)
}

// LacksComments reports whether the CRDs go without the descriptions that doc comments would give.
func (o *Operator) LacksComments() bool {
	return slices.ContainsFunc(o.Registry.Kinds, func(k *registry.Kind) bool {
		return k.Definition != nil && comments.OfProgram(k.Definition.Stack) == nil
	})
}

// DefinedSchemas stands in for a cluster that has only the CRDs that the operator defines.
func (o *Operator) DefinedSchemas() registry.Schemas {
	built := sync.OnceValues(func() ([]*apiextensionsv1.CustomResourceDefinition, error) { return o.buildCRDs(noComments) })
	return func(kind schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps {
		crds, _ := built() // Validate reports that
		for _, crd := range crds {
			if crd.Spec.Group == kind.Group && crd.Spec.Names.Kind == kind.Kind {
				return pruning.SchemaOf(crd, kind.Version)
			}
		}
		return nil
	}
}

type commentFinder func(stack []uintptr) comments.Lookup

func noComments([]uintptr) comments.Lookup { return nil }

func (o *Operator) buildCRDs(findComments commentFinder) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	var crds []*apiextensionsv1.CustomResourceDefinition
	var problems []error
	for _, kind := range o.Registry.Kinds {
		versions := o.definedVersions(kind.GVK.GroupKind())
		if len(versions) == 0 || versions[0] != kind {
			continue
		}
		crd, err := o.buildCRD(versions, findComments)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", kind.Source, err))
			continue
		}
		crds = append(crds, crd)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	slices.SortFunc(crds, func(a, b *apiextensionsv1.CustomResourceDefinition) int { return strings.Compare(a.Name, b.Name) })
	return crds, nil
}

// Converts reports whether the operator converts between the versions of a CRD.
func (o *Operator) Converts(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return o.Registry.ConvertsRaw(crd.Name) || slices.Contains(o.Registry.Converted(), schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind})
}

func (o *Operator) buildCRD(versions []*registry.Kind, findComments commentFinder) (*apiextensionsv1.CustomResourceDefinition, error) {
	first := versions[0].GVK
	kind := crdschema.Kind{Group: first.Group, Kind: first.Kind, Plural: o.Plural(first)}
	for _, version := range versions {
		d := version.Definition
		if cmp.Or(d.Plural, kind.Plural) != kind.Plural {
			return nil, fmt.Errorf("%s has the plurals %q and %q: keep one", kind.Kind, kind.Plural, d.Plural)
		}
		kind.ClusterScoped = kind.ClusterScoped || d.ClusterScoped
		kind.ShortNames, kind.Categories = union(kind.ShortNames, d.ShortNames), union(kind.Categories, d.Categories)
		columns := make([]crdschema.Column, len(d.Columns))
		for i, column := range d.Columns {
			columns[i] = crdschema.Column(column)
		}
		kind.Versions = append(kind.Versions, crdschema.Version{
			Name: version.GVK.Version, Type: d.Codec.Type, Results: o.statesOf(version), Storage: d.Storage,
			Columns: columns, Scale: (*crdschema.Scale)(d.Scale), Selectable: d.Selectable, Comments: findComments(d.Stack),
		})
	}
	return crdschema.Build(kind)
}

// statesOf lists the states that a kind's resources record, whichever version has their
// handlers. One that shares its place with another handler's result has no fixed type.
func (o *Operator) statesOf(version *registry.Kind) (states []crdschema.Result) {
	for _, kind := range o.Registry.Kinds {
		for _, h := range kind.Handlers {
			sharesPlace := func(other *registry.Handler) bool {
				return other != h && len(other.ResultPath) > 0 && len(h.ResultPath) > 0 && (other.ResultPath.Within(h.ResultPath) || h.ResultPath.Within(other.ResultPath))
			}
			if kind.GVK.GroupKind() == version.GVK.GroupKind() && h.Resource != nil && h.Resource.State != nil && !slices.ContainsFunc(kind.Handlers, sharesPlace) {
				states = append(states, crdschema.Result{Path: h.ResultPath, Type: h.Resource.State})
			}
		}
	}
	return states
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
