package webhook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

const reviewTimeout = 10 * time.Second

// changesEssence is false for an update of nothing but status, finalizers and gopf's
// own keys. The API server tests it, so outcomes can be stored and objects released
// even when no replica can be reached, as while the last one stops.
const changesEssence = `request.operation != 'UPDATE' || [[object, oldObject], [oldObject, object]].exists(p, ` +
	`p[0].exists(k, !(k in ['metadata', 'status']) && (!(k in p[1]) || p[0][k] != p[1][k])) || ` +
	`['labels', 'annotations'].exists(f, f in p[0].metadata && p[0].metadata[f].exists(k, !k.contains('/gopf-') && ` +
	`(!(f in p[1].metadata) || !(k in p[1].metadata[f]) || p[0].metadata[f][k] != p[1].metadata[f][k]))))`

// Place is where the API server finds the webhooks.
type Place struct {
	// Namespace is that of a deployed operator, and empty for a local one.
	Namespace string
	// URL, if set, is used in place of the Services.
	URL string
}

// configurationName differs for a local run, which must not replace what is deployed.
func (c Catalog) configurationName(at Place) string {
	if at.Namespace == "" {
		return string(c.Operator) + ".local"
	}
	return string(c.Operator)
}

// configurations are the mutating and the validating one, if each has any webhooks.
func (c Catalog) configurations(at Place, bundle []byte) (objects []client.Object) {
	mutating, validating := c.rawWebhooks(at, bundle)
	for _, h := range c.hooks() {
		w := c.webhook(h, at, bundle)
		if h.Cause == registry.Validate {
			validating = append(validating, w)
			continue
		}
		mutating = append(mutating, registrationv1.MutatingWebhook{
			Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, ObjectSelector: w.ObjectSelector,
			SideEffects: w.SideEffects, TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions,
			MatchConditions: w.MatchConditions, NamespaceSelector: w.NamespaceSelector,
		})
	}
	version, meta := registrationv1.SchemeGroupVersion.String(), metav1.ObjectMeta{Name: c.configurationName(at)}
	if len(mutating) > 0 {
		objects = append(objects, &registrationv1.MutatingWebhookConfiguration{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: mutatingKind}, ObjectMeta: meta, Webhooks: mutating,
		})
	}
	if len(validating) > 0 {
		objects = append(objects, &registrationv1.ValidatingWebhookConfiguration{
			TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: validatingKind}, ObjectMeta: meta, Webhooks: validating,
		})
	}
	return objects
}

const (
	mutatingKind   = "MutatingWebhookConfiguration"
	validatingKind = "ValidatingWebhookConfiguration"
)

func (c Catalog) webhook(h hook, at Place, bundle []byte) registrationv1.ValidatingWebhook {
	gvk := h.kind.GVK
	rule := registrationv1.RuleWithOperations{Rule: registrationv1.Rule{
		APIGroups: []string{gvk.Group}, APIVersions: []string{gvk.Version}, Resources: []string{c.plural(gvk)},
	}}
	for _, operation := range h.Review.Operations {
		rule.Operations = append(rule.Operations, registrationv1.OperationType(operation))
	}
	w := registrationv1.ValidatingWebhook{
		Name: h.name, ClientConfig: registrationv1.WebhookClientConfig{CABundle: bundle},
		Rules: []registrationv1.RuleWithOperations{rule}, ObjectSelector: labelSelector(append([]labels.Selector{h.kind.Selector}, h.Filter.Labels...)...),
		FailurePolicy: new(registrationv1.Fail), SideEffects: new(registrationv1.SideEffectClassNoneOnDryRun),
		TimeoutSeconds: new(int32(reviewTimeout / time.Second)), AdmissionReviewVersions: []string{"v1"},
		MatchConditions: []registrationv1.MatchCondition{{Name: "more-than-bookkeeping", Expression: changesEssence}},
	}
	// A kind that is installed later is guarded from its first object on, whatever its plural.
	if c.served != nil && c.served[gvk.GroupKind()] == "" {
		w.Rules[0].Resources = []string{"*"}
		w.MatchConditions = append(w.MatchConditions, registrationv1.MatchCondition{Name: "kind", Expression: fmt.Sprintf("request.kind.kind == %q", gvk.Kind)})
	}
	if !isNamespace(h.kind) {
		w.NamespaceSelector = labelSelector(c.NamespaceSelector)
	}
	if h.Review.FailOpen {
		w.FailurePolicy = new(registrationv1.Ignore)
	}
	if served := c.namespaceCondition(h, at); served != "" {
		w.MatchConditions = append(w.MatchConditions, registrationv1.MatchCondition{Name: "served-namespace", Expression: served})
	}
	if at.URL != "" {
		w.ClientConfig.URL = new(at.URL + h.path())
	} else {
		w.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: at.Namespace, Name: c.admissionService(), Path: new(h.path())}
	}
	return w
}

// namespaceCondition keeps an outage from touching namespaces that are not served.
// A namespace selector could not express globs.
func (c Catalog) namespaceCondition(h hook, at Place) string {
	if isNamespace(h.kind) {
		return ""
	}
	include, exclude := c.Scope.Globs()
	// Otherwise the operator's Pod, Secret or Lease could be waiting for the operator.
	if at.Namespace != "" && kube.IsBuiltIn(h.kind.GVK.Group) {
		exclude = append(slices.Clip(exclude), at.Namespace)
	}
	matches := func(globs []string) string {
		return fmt.Sprintf("request.namespace.matches('^(%s)$')", strings.NewReplacer("*", ".*", "?", ".").Replace(strings.Join(globs, "|")))
	}
	var tests []string
	if len(include) > 0 {
		tests = append(tests, matches(include))
	}
	if len(exclude) > 0 {
		tests = append(tests, "!"+matches(exclude))
	}
	if len(tests) == 0 {
		return ""
	}
	return "!has(request.namespace) || request.namespace == '' || " + strings.Join(tests, " && ")
}

// isNamespace spots the one cluster-scoped kind whose requests name a namespace.
func isNamespace(kind *registry.Kind) bool {
	return kind.GVK.Group == "" && kind.GVK.Kind == "Namespace"
}

var selectorOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

// labelSelector is as much of some selectors as the API server can apply.
func labelSelector(selectors ...labels.Selector) *metav1.LabelSelector {
	var expressions []metav1.LabelSelectorRequirement
	for _, selector := range selectors {
		if selector == nil {
			continue
		}
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			if operator, known := selectorOperators[r.Operator()]; known {
				expressions = append(expressions, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: r.ValuesUnsorted()})
			}
		}
	}
	if len(expressions) == 0 {
		return nil
	}
	return &metav1.LabelSelector{MatchExpressions: expressions}
}

func (c Catalog) conversion(at Place, bundle []byte) *apiextensionsv1.CustomResourceConversion {
	config := &apiextensionsv1.WebhookClientConfig{CABundle: bundle}
	if at.URL != "" {
		config.URL = new(at.URL + c.conversionPath())
	} else {
		config.Service = &apiextensionsv1.ServiceReference{Namespace: at.Namespace, Name: c.conversionService(), Path: new(c.conversionPath())}
	}
	return &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook:  &apiextensionsv1.WebhookConversion{ClientConfig: config, ConversionReviewVersions: []string{"v1"}},
	}
}
