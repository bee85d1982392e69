package registry

import (
	"context"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// RawWebhook is an admission webhook that belongs to no kind, and gets requests whole.
type RawWebhook struct {
	// Cause is Validate or Mutate.
	Cause Cause
	// Spec is a MutatingWebhook for both, as that has every field of the other.
	Spec    registrationv1.MutatingWebhook
	Handler admission.Handler
}

// RawConversion converts whole requests for one CRD.
type RawConversion struct {
	CRD  string
	Func func(context.Context, apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error)
}

// AddRawWebhook registers a webhook.
func (r *Registry) AddRawWebhook(source Source, w RawWebhook) {
	name := w.Spec.Name
	switch {
	case len(validation.IsDNS1123Subdomain(name)) > 0 || strings.Count(name, ".") < 2:
		r.Mistake(source, "%q is not a webhook's name: write one like policy.example.com", name)
	case w.Handler == nil || len(w.Spec.Rules) == 0:
		r.Mistake(source, "webhook %s needs a handler and at least one of rules", name)
	case slices.ContainsFunc(r.RawWebhooks, func(other RawWebhook) bool { return other.Cause == w.Cause && other.Spec.Name == name }):
		r.Mistake(source, "two webhooks are called %s: rename one", name)
	default:
		r.RawWebhooks = append(r.RawWebhooks, w)
	}
}

// AddRawConversion registers a conversion.
func (r *Registry) AddRawConversion(source Source, c RawConversion) {
	switch {
	case len(validation.IsDNS1123Subdomain(c.CRD)) > 0 || strings.Count(c.CRD, ".") < 2:
		r.Mistake(source, "%q is not a CRD's name: write one like widgets.example.com", c.CRD)
	case c.Func == nil:
		r.Mistake(source, "the conversion of %s: its function is nil", c.CRD)
	case r.ConvertsRaw(c.CRD):
		r.Mistake(source, "%s already has a conversion: keep one", c.CRD)
	default:
		r.RawConversions = append(r.RawConversions, c)
	}
}

// ConvertsRaw reports whether a CRD has a RawConversion.
func (r *Registry) ConvertsRaw(crd string) bool {
	return slices.ContainsFunc(r.RawConversions, func(c RawConversion) bool { return c.CRD == crd })
}
