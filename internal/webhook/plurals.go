package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube"
)

// discover asks the cluster for the plural of each kind that has webhooks. A rule
// with a wrong one matches nothing, and so lets everything through.
func (k *Keeper) discover(ctx context.Context) error {
	var problems []error
	found := map[schema.GroupKind]bool{}
	for _, kind := range k.Registry.Kinds {
		groupKind := kind.GVK.GroupKind()
		if found[groupKind] || !kind.HasWebhooks() {
			continue
		}
		resource, err := k.Cluster.Discover(ctx, kind.GVK)
		switch _, absent := errors.AsType[*kube.NotServedError](err); {
		case absent:
		case err != nil:
			problems = append(problems, err)
		case k.served[groupKind] != resource.Plural:
			k.served[groupKind], k.outdated[mutatingKind], k.outdated[validatingKind] = resource.Plural, true, true
		}
		found[groupKind] = err == nil
	}
	return errors.Join(append(problems, k.Registry.ValidateConversions(k.plural))...)
}

// mendRules adds the real plural to the rules of a deployed configuration that
// lack it, since manifests are made without a cluster.
func (k *Keeper) mendRules(configuration client.Object) (changed bool) {
	rules := map[string][]registrationv1.RuleWithOperations{}
	switch c := configuration.(type) {
	case *registrationv1.MutatingWebhookConfiguration:
		for _, w := range c.Webhooks {
			rules[w.Name] = w.Rules
		}
	case *registrationv1.ValidatingWebhookConfiguration:
		for _, w := range c.Webhooks {
			rules[w.Name] = w.Rules
		}
	}
	for _, h := range k.hooks() {
		plural, own := k.served[h.kind.GVK.GroupKind()], rules[h.name]
		if plural == "" || len(own) != 1 || slices.Contains(own[0].Resources, plural) || slices.Contains(own[0].Resources, "*") {
			continue
		}
		k.Log.Error(fmt.Errorf("the webhook %s is registered for %q, but %s is the resource %q", h.name, own[0].Resources, h.kind.GVK.Kind, plural),
			"A webhook was not being called; adding the resource to its rule", "fix", pluralFix(h.kind.GVK, plural))
		own[0].Resources, changed = append(own[0].Resources, plural), true
	}
	return changed
}

func pluralFix(kind schema.GroupVersionKind, plural string) string {
	return fmt.Sprintf("pass runtime.WithResource(%q, %q, %q) or WithClusterResource to runtime.New, and apply the output of the manifests command",
		kind.GroupVersion(), kind.Kind, plural)
}

// misnamedCRD is the fix for a converted CRD whose name the manifests have wrong, or "".
func (k *Keeper) misnamedCRD(name string) string {
	for _, kind := range k.Registry.Kinds {
		if plural := k.plural(kind.GVK); name == plural+"."+kind.GVK.Group && plural != k.Plural(kind.GVK) {
			return pluralFix(kind.GVK, plural)
		}
	}
	return ""
}
