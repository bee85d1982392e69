package commands

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestWebhookPodsStopGentlyAndOneAtATime(t *testing.T) {
	b := bed.New(t)
	deployed := parse(b, zoo(t, "gentle.example.com").ok(t, "manifests"))
	pod := deployed.deployment().Spec.Template
	preStop := pod.Spec.Containers[0].Lifecycle.PreStop.HTTPGet
	b.Equal("pre-stop", preStop.Port.String()+preStop.Path, "health/prestop")
	b.Equal("grace", *pod.Spec.TerminationGracePeriodSeconds, int64(45))
	budget := all[policyv1.PodDisruptionBudget](deployed, "PodDisruptionBudget")[0].Spec
	b.Equal("the budget's Pods", budget.Selector.MatchLabels, pod.Labels)
	b.Equal("unavailable Pods", budget.MaxUnavailable.IntValue(), 1)
	unready := map[string]bool{}
	for _, service := range all[corev1.Service](deployed, "Service") {
		unready[service.Name] = service.Spec.PublishNotReadyAddresses
	}
	b.Equal("Services with unready Pods", unready, map[string]bool{"gentle-example-com-admission": false, "gentle-example-com-conversion": true})

	plain := inProcess(t, bed.Name, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) })
	lacks(t, plain.ok(t, "manifests"), "PodDisruptionBudget", "preStop", "httpHeaders")
}

func TestUnderOLMReadinessWaitsForNoListingThatTakesConversion(t *testing.T) {
	b, dir := bed.New(t), t.TempDir()
	inProcess(t, bed.Name, func(op *runtime.Operator) {
		stored := handler.For[bed.Widget](op, "example.com/v1", "Reel", handler.DefineCRD(handler.StorageVersion()))
		handled := handler.For[bed.Widget](op, "example.com/v2", "Reel", handler.DefineCRD())
		same := func(from, to *bed.Widget) error { *to = *from; return nil }
		handler.Convert(stored, handled, same)
		handler.Convert(handled, stored, same)
		handled.OnCreate("make", nothing)
	}).ok(t, "manifests", "--olm", dir, "--image", "a")
	text, err := os.ReadFile(filepath.Join(dir, "manifests", "test-example-com.clusterserviceversion.yaml"))
	b.Must(err)
	b.Contains(string(text), "Gopf-Ready-For")
}

func validator(apiVersion, kind string, opts ...handler.Option) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		handler.For[bed.Widget](op, apiVersion, kind).Validate("policy", func(context.Context, *handler.Review[bed.Widget]) error { return nil }, opts...)
	}
}

func rawValidator(namespaces *metav1.LabelSelector) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		op.ServeValidation(registrationv1.ValidatingWebhook{
			Name: "raw.example.com", NamespaceSelector: namespaces,
			Rules: []registrationv1.RuleWithOperations{{Rule: registrationv1.Rule{APIGroups: []string{"*"}, Resources: []string{"*"}}}},
		}, admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") }))
	}
}

func TestWarningsOfWhatWebhooksHoldUp(t *testing.T) {
	b := bed.New(t)
	const system, conditions, ownPods, ownConditions = "requests in kube-system are refused", "also refuses changes to finalizers", "own Pods, which", "that they leave out"
	optIn := &metav1.LabelSelector{MatchLabels: map[string]string{"policy": "on"}}
	for name, row := range map[string]struct {
		register func(*runtime.Operator)
		opts     []runtime.Option
		want     []string
	}{
		"Pods":           {validator("v1", "Pod"), nil, []string{system, conditions, ownPods}},
		"DaemonSets":     {validator("apps/v1", "DaemonSet"), nil, []string{system, conditions}},
		"exempt":         {validator("v1", "Pod"), []runtime.Option{runtime.WithWebhookExemptions("kube-*")}, []string{conditions, ownPods}},
		"not served":     {validator("v1", "Pod"), []runtime.Option{runtime.WithNamespaces("team-*")}, []string{conditions, ownPods}},
		"fails open":     {validator("v1", "Pod", handler.FailOpen()), nil, nil},
		"by label":       {validator("v1", "Pod", handler.Labels("policy")), nil, []string{conditions}},
		"cluster-scoped": {validator("v1", "PersistentVolume"), nil, []string{conditions}},
		"custom":         {validator("example.com/v1", "Widget"), nil, []string{conditions}},
		"raw":            {rawValidator(nil), nil, []string{system, conditions, ownPods}},
		"raw, opt-in":    {rawValidator(optIn), nil, []string{ownPods, ownConditions}},
	} {
		program, dir := inProcess(t, bed.Name, row.register, row.opts...), t.TempDir()
		_, warnings, code := program("manifests", "--olm", dir, "--image", "a")
		b.Equal(name+": exit code", code, 0)
		output := program.ok(t, "check") + warnings
		var found []string
		for _, warning := range []string{system, conditions, ownPods, ownConditions} {
			if strings.Contains(output, warning) {
				found = append(found, warning)
			}
		}
		b.Equal(name, found, row.want)
		_, err := os.Stat(filepath.Join(dir, "manifests", "test-example-com.poddisruptionbudget.yaml"))
		b.Must(err)
	}
	b.Contains(inProcess(t, bed.Name, func(*runtime.Operator) {}, runtime.WithWebhookExemptions("!a")).fails(t, 1, "manifests"), "is not valid", "has no effect")
}
