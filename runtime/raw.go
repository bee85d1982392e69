package runtime

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/internal/registry"
)

// ServeValidation serves and registers a webhook with rules of its own, for what
// handler.Kind.Validate cannot express. h gets every request that the rules match in
// the served namespaces, status updates included. The operator fills in the client
// config and the review versions; side effects default to None.
func (op *Operator) ServeValidation(w registrationv1.ValidatingWebhook, h admission.Handler) {
	registry.Of(op).AddRawWebhook(registry.Caller(), registry.RawWebhook{Cause: registry.Validate, Handler: h, Spec: registrationv1.MutatingWebhook{
		Name: w.Name, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy, NamespaceSelector: w.NamespaceSelector,
		ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects, TimeoutSeconds: w.TimeoutSeconds, MatchConditions: w.MatchConditions,
	}})
}

// ServeMutation is [Operator.ServeValidation] for a mutating webhook.
func (op *Operator) ServeMutation(w registrationv1.MutatingWebhook, h admission.Handler) {
	registry.Of(op).AddRawWebhook(registry.Caller(), registry.RawWebhook{Cause: registry.Mutate, Handler: h, Spec: w})
}

// ServeConversion hands fn the conversion requests of one CRD whole, in place of
// handler.Convert. fn returns the objects in their order, in the desired version.
// It may be called before the start-up handlers have succeeded.
func (op *Operator) ServeConversion(crd string, fn func(context.Context, apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error)) {
	registry.Of(op).AddRawConversion(registry.Caller(), registry.RawConversion{CRD: crd, Func: fn})
}
