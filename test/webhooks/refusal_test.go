package webhooks

import (
	"context"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// Such a denial has the status code and the details of one by the schema.
func TestAWebhooksDenialThatNamesAFieldMayPass(t *testing.T) {
	b := bed.New(t)
	var lifted atomic.Bool
	start(b, func(op *runtime.Operator) {
		op.ServeValidation(registrationv1.ValidatingWebhook{Name: "status.example.com", Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{"example.com"}, APIVersions: []string{"v1"}, Resources: []string{"widgets/status"}},
		}}}, admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
			if lifted.Load() {
				return admission.Allowed("")
			}
			denial := apierrors.NewInvalid(b.Widgets.Kind.GroupKind(), "w", field.ErrorList{field.Forbidden(field.NewPath("status"), "it is frozen")})
			return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &denial.ErrStatus}}
		}))
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
	})
	b.Widgets.Create("w", "spec: {}")
	b.Widgets.Settle("w")
	b.Equal("Ready while status is denied", b.Widgets.Ready("w"), "")
	lifted.Store(true)
	b.Widgets.AwaitReady("w", "True")
	b.Calls.Are("create w")
}
