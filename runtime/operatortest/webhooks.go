package operatortest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/kubepath"
)

// isRegistration tells the writes by which an operator registers its webhooks.
func isRegistration(request *http.Request, target kubepath.Target) bool {
	return callOf(request.Context()).handler.ID == "" && target.Subresource == "" &&
		(target.Resource.Group == admissionv1.GroupName || target.Resource.Group == apiextensionsv1.GroupName)
}

// sendForTest sends one of the test's own requests.
func (e *Env) sendForTest(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	e.admission.RLock()
	defer e.admission.RUnlock()
	return e.journal.send(request, next)
}

// pauseAdmission keeps the test's requests back until the next process serves the
// webhooks, since the API server would refuse them meanwhile.
func (e *Env) pauseAdmission() (resume func()) {
	if !e.model.Registry.HasWebhooks() {
		return func() {}
	}
	e.admission.Lock()
	return func() {
		defer e.admission.Unlock()
		// After an error the test's next request or wait fails, and says more.
		_ = wait.PollUntilContextTimeout(e.ctx, lull/4, kit.Patience, true, func(context.Context) (bool, error) {
			p := e.process.Load()
			return p == nil || p.Failure() != nil || p.Engine() != nil, nil
		})
		_ = e.awaitWebhooks()
	}
}

// awaitWebhooks returns once the API server uses the configurations stored so far.
// It gives no sign of that, but takes them in order, so a newer one is stored that
// refuses a marked request. Its condition cannot be evaluated, so nothing is called.
func (e *Env) awaitWebhooks() error {
	if !e.model.Registry.HasWebhooks() {
		return nil
	}
	admin, err := client.New(e.cluster.Config, client.Options{Mapper: e.cluster.mapper})
	if err != nil {
		return err
	}
	for _, mutating := range []bool{true, false} {
		name := "operatortest-" + rand.String(10)
		marker := metav1.ObjectMeta{Name: name, Namespace: e.Namespace, Labels: map[string]string{name: ""}}
		configuration := refusal(marker, mutating)
		if err := admin.Create(e.ctx, configuration); err != nil {
			return err
		}
		err := wait.PollUntilContextTimeout(e.ctx, 10*time.Millisecond, kit.Patience, true, func(ctx context.Context) (bool, error) {
			err := admin.Create(ctx, &coordinationv1.Lease{ObjectMeta: marker}, client.DryRunAll)
			return err != nil && strings.Contains(err.Error(), name+"'"), nil
		})
		if err = errors.Join(err, admin.Delete(e.ctx, configuration)); err != nil {
			return fmt.Errorf("wait for the API server to use the webhooks: %w", err)
		}
	}
	return nil
}

func refusal(marker metav1.ObjectMeta, mutating bool) client.Object {
	hook := admissionv1.ValidatingWebhook{
		Name:         "barrier.operatortest.gopf.dev",
		ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: marker.Namespace, Name: marker.Name}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{coordinationv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"leases"}},
		}},
		ObjectSelector:          &metav1.LabelSelector{MatchLabels: marker.Labels},
		MatchConditions:         []admissionv1.MatchCondition{{Name: "fail", Expression: "object.absent == '" + marker.Name + "'"}},
		SideEffects:             new(admissionv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{"v1"},
	}
	named := metav1.ObjectMeta{Name: marker.Name}
	if !mutating {
		return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named, Webhooks: []admissionv1.ValidatingWebhook{hook}}
	}
	return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: named, Webhooks: []admissionv1.MutatingWebhook{{
		Name: hook.Name, ClientConfig: hook.ClientConfig, Rules: hook.Rules, ObjectSelector: hook.ObjectSelector,
		MatchConditions: hook.MatchConditions, SideEffects: hook.SideEffects, AdmissionReviewVersions: hook.AdmissionReviewVersions,
	}}}
}
