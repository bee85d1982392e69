package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/gopf-dev/gopf/internal/deploy/check"
	"github.com/gopf-dev/gopf/internal/deploy/crdinstall"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/registry"
)

// installCRDs applies the operator's CRDs, if it was asked to.
func (o *Operator) installCRDs(ctx context.Context, config *rest.Config, log logr.Logger) error {
	if !o.Deployment.InstallCRDs {
		return nil
	}
	crds, err := o.CRDs()
	if err != nil {
		return err
	}
	return crdinstall.Install(ctx, config, crds, crdinstall.Options{
		FieldManager: string(o.Name), Log: log, Converts: o.Converts, AllowPruning: o.Deployment.AllowPruning, KeepDescriptions: o.LacksComments(),
	})
}

// checkAtStart only logs, since what it finds may be mended while the operator runs.
func (r *runner) checkAtStart(ctx context.Context) {
	running := *r.Operator
	if r.Webhooks.CertDir != "" || r.joined {
		// Whoever supplies the certificates may register the webhooks too.
		running.Webhooks.Namespace = ""
	}
	problems, err := running.Check(ctx, r.engine.Config, r.engine.HTTPClient)
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		r.log.Error(err, "Could not finish checking the cluster")
	}
	for _, problem := range problems {
		if problem.Warning {
			r.log.Info("Warning about the cluster", "warning", problem.What, "fix", problem.Fix)
		} else {
			r.log.Error(errors.New(problem.What), "Problem with the cluster", "fix", problem.Fix)
		}
	}
}

// Check compares a cluster, as the config's user sees it, with what the operator
// needs. What it could not find out is the error, beside the problems that it did.
func (o *Operator) Check(ctx context.Context, config *rest.Config, httpClient *http.Client) ([]check.Problem, error) {
	cluster, err := kube.Connect(config, httpClient, string(o.Name))
	if err != nil {
		return nil, err
	}
	client, err := authorizationclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	// Permissions are checked for the resources as the cluster has them.
	informed := *o
	problems := append(check.Version(ctx, cluster), o.checkSystemNamespace()...)
	granted, err := o.kindsInRules(config, httpClient)
	failures := []error{err}
	for _, kind := range append(o.kindsInUse(), granted...) {
		resource, err := cluster.Discover(ctx, kind)
		if _, absent := errors.AsType[*kube.NotServedError](err); absent {
			problems = append(problems, o.notServed(kind))
			continue
		}
		if err == nil {
			informed.Deployment.served = append(informed.Deployment.served, describe(resource))
			var pruned []check.Problem
			pruned, err = o.checkSchema(ctx, cluster, resource)
			problems = slices.Concat(problems, o.checkNames(resource), pruned)
		}
		failures = append(failures, err)
	}
	denied, err := check.Permissions(ctx, client, informed.Needs())
	problems, failures = append(problems, denied...), append(failures, err)
	endangered, err := o.checkStoredValues(ctx, cluster)
	if len(endangered) > 0 {
		check.AvoidApplying(problems)
	}
	return append(problems, endangered...), errors.Join(append(failures, err)...)
}

func (o *Operator) checkStoredValues(ctx context.Context, cluster *kube.Cluster) (problems []check.Problem, err error) {
	if o.Deployment.InstallCRDs { // which has just said the same
		return nil, nil
	}
	crds, err := o.CRDs()
	for _, crd := range crds {
		found, failure := check.StoredValues(ctx, cluster, crd, o.Converts(crd))
		problems, err = append(problems, found...), errors.Join(err, failure)
	}
	return problems, err
}

func (o *Operator) kindsInUse() (kinds []schema.GroupVersionKind) {
	add := func(kind schema.GroupVersionKind) {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range o.Registry.Kinds {
		add(kind.GVK)
		for _, h := range kind.Handlers {
			for _, child := range h.Children {
				add(child.GVK)
			}
			for _, related := range h.Related {
				add(related.GVK)
			}
		}
	}
	return kinds
}

// kindsInRules finds the custom kinds that only WithPermissions names. Their scope
// matters where permissions are granted by namespace.
func (o *Operator) kindsInRules(config *rest.Config, httpClient *http.Client) (kinds []schema.GroupVersionKind, err error) {
	scope, _ := watcher.ParseScope(o.Namespaces) // validated
	if _, fixed := scope.Names(); !fixed {
		return nil, nil
	}
	mapper, err := apiutil.NewDynamicRESTMapper(config, httpClient)
	if err != nil {
		return nil, err
	}
	for _, rule := range o.Deployment.Rules {
		for _, need := range permission.Of(rule, "") {
			if kube.IsBuiltIn(need.Group) || need.Group == rbacv1.APIGroupAll {
				continue
			}
			switch kind, err := mapper.KindFor(need.GroupResource().WithVersion("")); {
			case meta.IsNoMatchError(err): // a rule may name what is not installed
			case err != nil:
				return kinds, fmt.Errorf("look up %s: %w", need.GroupResource(), err)
			case !slices.ContainsFunc(append(o.kindsInUse(), kinds...), func(k schema.GroupVersionKind) bool { return k.GroupKind() == kind.GroupKind() }):
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds, nil
}

func describe(r *kube.Resource) Resource {
	return Resource{APIVersion: r.Kind.GroupVersion().String(), Kind: r.Kind.Kind, Plural: r.Plural, ClusterScoped: !r.Namespaced, NoStatus: !r.HasStatus}
}

func (o *Operator) notServed(kind schema.GroupVersionKind) check.Problem {
	problem := check.Problem{
		What: fmt.Sprintf("the cluster does not serve %s in %s", kind.Kind, kind.GroupVersion()),
		Fix:  "install its CRD, or correct the apiVersion and kind",
	}
	if !o.Registry.IsAdapted(kind) {
		problem.Fix += "; if the kind is this operator's own, pass handler.DefineCRD() to For"
	}
	if len(o.definedVersions(kind.GroupKind())) > 0 {
		problem.Fix = check.InstallFix
	}
	return problem
}

// checkNames tests what the manifests assume of a kind.
func (o *Operator) checkNames(served *kube.Resource) []check.Problem {
	assumed, actual := o.resourceOf(served.Kind), describe(served)
	// An adapted operator has manifests of its own.
	if assumed.Resource == actual.Plural && o.IsClusterScoped(assumed) == actual.ClusterScoped || o.Registry.IsAdapted(served.Kind) {
		return nil
	}
	scope, option := "namespaced", "WithResource"
	if actual.ClusterScoped {
		scope, option = "cluster-scoped", "WithClusterResource"
	}
	problem := check.Problem{
		What:    fmt.Sprintf("%s is the %s resource %q, which is not what the manifests command assumes", actual.Kind, scope, actual.Plural),
		Fix:     fmt.Sprintf("pass runtime.%s(%q, %q, %q) to runtime.New", option, actual.APIVersion, actual.Kind, actual.Plural),
		Warning: true,
	}
	hasWebhooks := func(k *registry.Kind) bool { return k.GVK == served.Kind && k.HasWebhooks() }
	if assumed.Resource != actual.Plural && o.Webhooks.Namespace != "" && slices.ContainsFunc(o.Registry.Kinds, hasWebhooks) {
		problem.What, problem.Warning = problem.What+", so the manifests register its webhooks for the wrong resource", false
	}
	if len(o.definedVersions(served.Kind.GroupKind())) > 0 {
		problem.Fix = "make the options of DefineCRD match, since an installed CRD cannot change its plural or scope"
	}
	return []check.Problem{problem}
}

func (o *Operator) checkSchema(ctx context.Context, cluster *kube.Cluster, served *kube.Resource) ([]check.Problem, error) {
	at := slices.IndexFunc(o.Registry.Kinds, func(k *registry.Kind) bool { return k.GVK == served.Kind })
	if at < 0 || kube.IsBuiltIn(served.Kind.Group) {
		return nil, nil
	}
	kind := o.Registry.Kinds[at]
	var defined *apiextensionsv1.JSONSchemaProps
	switch {
	case kind.Definition == nil && len(kind.Handlers) == 0, kind.Adapted: // which has no results, and may have its ledger anywhere
		return nil, nil
	case kind.Definition == nil:
	case o.Deployment.InstallCRDs: // it was just applied, and the published schema lags
		return nil, nil
	default:
		defined, _ = crdschema.Schema(kind.Definition.Codec.Type, o.statesOf(kind)...) // validated
	}
	return check.Schema(ctx, cluster, o.Name, kind, served, defined)
}
