package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/registry"
)

func (c Catalog) admits() bool { return len(c.hooks())+len(c.Registry.RawWebhooks) > 0 }

func (c Catalog) rawPath(w registry.RawWebhook) string {
	return "/" + w.Cause.String() + "/" + string(c.Operator) + "/" + w.Spec.Name
}

func (c Catalog) rawWebhooks(at Place, bundle []byte) (mutating []registrationv1.MutatingWebhook, validating []registrationv1.ValidatingWebhook) {
	for _, raw := range c.Registry.RawWebhooks {
		if w := c.rawWebhook(raw, at, bundle); raw.Cause == registry.Mutate {
			mutating = append(mutating, w)
		} else {
			validating = append(validating, asValidating(w))
		}
	}
	return mutating, validating
}

// rawWebhook completes a webhook that the program has described itself.
func (c Catalog) rawWebhook(raw registry.RawWebhook, at Place, bundle []byte) registrationv1.MutatingWebhook {
	w := *raw.Spec.DeepCopy()
	w.AdmissionReviewVersions, w.SideEffects = []string{"v1"}, cmp.Or(w.SideEffects, new(registrationv1.SideEffectClassNone))
	if w.ClientConfig = (registrationv1.WebhookClientConfig{CABundle: bundle}); at.URL != "" {
		w.ClientConfig.URL = new(at.URL + c.rawPath(raw))
	} else {
		w.ClientConfig.Service = &registrationv1.ServiceReference{Namespace: at.Namespace, Name: c.admissionService(), Path: new(c.rawPath(raw))}
	}
	if served := c.namespaceCondition(hook{kind: standIn(w.Rules)}, at); served != "" {
		w.MatchConditions = append(w.MatchConditions, registrationv1.MatchCondition{Name: "gopf-served-namespace", Expression: served})
	}
	return w
}

func asValidating(w registrationv1.MutatingWebhook) registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
		NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects, TimeoutSeconds: w.TimeoutSeconds,
		AdmissionReviewVersions: w.AdmissionReviewVersions, MatchConditions: w.MatchConditions,
	}
}

// standIn is a kind that is built in if the rules can match such a one.
func standIn(rules []registrationv1.RuleWithOperations) *registry.Kind {
	kind := &registry.Kind{}
	for _, rule := range rules {
		if slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group == "*" || kube.IsBuiltIn(group) }) {
			return kind
		}
	}
	kind.GVK.Group = "custom"
	return kind
}

// conversionOf is the conversion of one CRD, which has a path of its own if it is raw.
func (c Catalog) conversionOf(crd string, at Place, bundle []byte) *apiextensionsv1.CustomResourceConversion {
	conversion := c.conversion(at, bundle)
	switch config := conversion.Webhook.ClientConfig; {
	case !c.Registry.ConvertsRaw(crd):
	case config.URL != nil:
		*config.URL += "/" + crd
	default:
		*config.Service.Path += "/" + crd
	}
	return conversion
}

func (e *Endpoints) registerRaw(server webhook.Server) {
	for _, raw := range e.Registry.RawWebhooks {
		handle := func(ctx context.Context, request admission.Request) admission.Response {
			if !e.serves(standIn(raw.Spec.Rules), request.Namespace) {
				return admission.Allowed("")
			}
			if err := e.Await(ctx); err != nil {
				return admission.Errored(http.StatusServiceUnavailable, err)
			}
			return raw.Handler.Handle(ctx, request)
		}
		server.Register(e.rawPath(raw), &admission.Webhook{
			Handler:        admission.HandlerFunc(handle),
			LogConstructor: func(logr.Logger, *admission.Request) logr.Logger { return e.Log.V(2) },
		})
	}
	for _, raw := range e.Registry.RawConversions {
		server.Register(e.conversionPath()+"/"+raw.CRD, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			e.answerConversion(w, r, func(request apiextensionsv1.ConversionRequest) (objects []k8sruntime.RawExtension, err error) {
				defer registry.Recover("the conversion of "+raw.CRD, &err)
				return raw.Func(r.Context(), request)
			})
		}))
	}
}

// answerConversion reads a ConversionReview, and writes what convert makes of it.
func (e *Endpoints) answerConversion(w http.ResponseWriter, r *http.Request, convert func(apiextensionsv1.ConversionRequest) ([]k8sruntime.RawExtension, error)) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxConversionBytes)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body is not a ConversionReview of at most 256 MiB", http.StatusBadRequest)
		return
	}
	if sent := review.Request.Objects; len(sent) > 0 {
		e.Converting(schema.FromAPIVersionAndKind(review.Request.DesiredAPIVersion, gjson.GetBytes(sent[0].Raw, "kind").Str).GroupKind())
	}
	objects, err := convert(*review.Request)
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: objects, Result: metav1.Status{Status: metav1.StatusSuccess}}
	if err != nil {
		e.Log.Error(err, "Conversion failed")
		response.ConvertedObjects, response.Result = nil, metav1.Status{Status: metav1.StatusFailure, Message: redact.Cut(err.Error())}
	}
	review.Request, review.Response = nil, response
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // it fails only if the API server has hung up
}
