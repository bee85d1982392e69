package webhook

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/builtin"
)

// Admission describes a validating or mutating webhook, for warnings about what
// it holds up while the operator is down.
type Admission struct {
	registrationv1.ValidatingWebhook
	FailsClosed bool
	// HasOwnConditions is set if the program gave it match conditions or a namespace selector.
	HasOwnConditions bool
}

// Admission lists the admission webhooks.
func (c Catalog) Admission(at Place) (all []Admission) {
	add := func(w registrationv1.ValidatingWebhook, hasOwnConditions bool) {
		all = append(all, Admission{w, w.FailurePolicy == nil || *w.FailurePolicy == registrationv1.Fail, hasOwnConditions})
	}
	for _, raw := range c.Registry.RawWebhooks {
		add(asValidating(c.rawWebhook(raw, at, nil)), len(raw.Spec.MatchConditions) > 0 || raw.Spec.NamespaceSelector != nil)
	}
	for _, h := range c.hooks() {
		add(c.webhook(h, at, nil), false)
	}
	return all
}

// BlockingSystem names the webhooks that refuse Kubernetes' own objects in kube-system
// while the operator is down. The cluster may need those to run the operator at all.
func (c Catalog) BlockingSystem(at Place) (names []string) {
	if !c.Scope.Contains(metav1.NamespaceSystem) || at.Namespace == metav1.NamespaceSystem {
		return nil
	}
	for _, w := range c.Admission(at) {
		if w.FailsClosed && selects(w.ObjectSelector, nil) && selects(w.NamespaceSelector, labels.Set{corev1.LabelMetadataName: metav1.NamespaceSystem}) &&
			w.hasRule(func(r schema.GroupResource) bool {
				return (r.Group == "*" || kube.IsBuiltIn(r.Group)) && !builtin.IsClusterScoped(r)
			}) {
			names = append(names, w.Name)
		}
	}
	return names
}

// MatchesPod reports whether the rules and the object selector match a Pod with these labels.
func (w Admission) MatchesPod(podLabels map[string]string) bool {
	return selects(w.ObjectSelector, podLabels) && w.hasRule(func(r schema.GroupResource) bool {
		return (r.Group == "" || r.Group == "*") && slices.Contains([]string{"pods", "*", "*/*"}, r.Resource)
	})
}

func (w Admission) hasRule(matches func(schema.GroupResource) bool) bool {
	for _, rule := range w.Rules {
		for _, group := range rule.APIGroups {
			if slices.ContainsFunc(rule.Resources, func(name string) bool { return matches(schema.GroupResource{Group: group, Resource: name}) }) {
				return true
			}
		}
	}
	return false
}

// selects takes a webhook's selector, where nil selects everything.
func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err == nil && parsed.Matches(set)
}
