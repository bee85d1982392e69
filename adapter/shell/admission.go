package shell

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/runtime"
)

// admissionBinding is a validating or mutating binding.
type admissionBinding struct {
	binding
	kind   contextType
	config admissionConfig
	// place is where the hook's config has it.
	place string
}

type admissionAnswer struct {
	Allowed  bool     `json:"allowed"`
	Message  string   `json:"message"`
	Warnings []string `json:"warnings"`
	Patch    []byte   `json:"patch"`
}

func (h *hook) addAdmission(kind contextType, c admissionConfig, place string) error {
	if len(validation.IsDNS1123Subdomain(c.Name)) > 0 || strings.Count(c.Name, ".") < 2 {
		return adapt.At(fmt.Errorf("%q is not a webhook's name: write one like policy.example.com", c.Name), "name")
	}
	b := &admissionBinding{h.newBinding("", c.bindingConfig, queueConfig{}), kind, c, place}
	h.admissions = append(h.admissions, b)
	return b.include(c.Snapshots)
}

func (a *adapter) serveWebhooks(op *runtime.Operator) error {
	for _, h := range a.hooks {
		for _, b := range h.admissions {
			adapt.From(op, b.place, func() { a.serveAdmission(op, b) })
		}
	}
	return a.serveConversions(op)
}

func (a *adapter) serveAdmission(op *runtime.Operator, b *admissionBinding) {
	c, answer := b.config, admission.HandlerFunc(func(ctx context.Context, r admission.Request) admission.Response { return a.admit(ctx, b, r) })
	if b.kind == validating {
		op.ServeValidation(registrationv1.ValidatingWebhook{
			Name: c.Name, Rules: c.Rules, MatchConditions: c.MatchConditions, ObjectSelector: c.LabelSelector, NamespaceSelector: c.Namespace.LabelSelector,
			FailurePolicy: c.FailurePolicy, SideEffects: c.SideEffects, TimeoutSeconds: c.TimeoutSeconds,
		}, answer)
		return
	}
	op.ServeMutation(registrationv1.MutatingWebhook{
		Name: c.Name, Rules: c.Rules, MatchConditions: c.MatchConditions, ObjectSelector: c.LabelSelector, NamespaceSelector: c.Namespace.LabelSelector,
		FailurePolicy: c.FailurePolicy, SideEffects: c.SideEffects, TimeoutSeconds: c.TimeoutSeconds,
	}, answer)
}

func (a *adapter) admit(ctx context.Context, b *admissionBinding, request admission.Request) admission.Response {
	limit := 10 * time.Second
	if seconds := b.config.TimeoutSeconds; seconds != nil {
		limit = time.Duration(*seconds) * time.Second
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it ran for longer than its timeoutSeconds, %s", limit))
	defer cancel()
	answer, err := a.askAdmission(ctx, b, request.AdmissionRequest)
	if err != nil {
		answer = admissionAnswer{Message: "Hook failed"}
	}
	response := admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Allowed: answer.Allowed, Warnings: answer.Warnings}}
	if !answer.Allowed {
		response.Result = &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: answer.Message}
	} else if len(answer.Patch) > 0 {
		response.Patch, response.PatchType = answer.Patch, new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

func (a *adapter) askAdmission(ctx context.Context, b *admissionBinding, request admissionv1.AdmissionRequest) (answer admissionAnswer, err error) {
	review := &admissionv1.AdmissionReview{Request: &request}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	err = a.review(ctx, &b.binding, bindingContext{Type: b.kind, Review: review}, func(files runFiles) (err error) {
		if answer, err = readAnswer[admissionAnswer](files, admissionFile); err != nil || len(answer.Patch) == 0 {
			return err
		}
		if b.kind == validating {
			return errors.New("a validating hook cannot patch: use kubernetesMutating")
		}
		if _, err := jsonpatch.DecodePatch(answer.Patch); err != nil {
			return fmt.Errorf("%s: patch is not a JSON Patch in base64: %w", admissionFile, err)
		}
		return nil
	})
	return answer, err
}
