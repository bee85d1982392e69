package webhooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/manifests"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// readinessProbe is that of an operator's Deployment.
func readinessProbe(b *bed.Bed, op *runtime.Operator, home string) (probe *corev1.HTTPGetAction) {
	program, err := operator.Of(op).Describe(home, operator.Of(op).RunFlags())
	b.Must(err)
	for _, o := range manifests.Objects(program, "image") {
		if d, ok := o.(*appsv1.Deployment); ok {
			probe = d.Spec.Template.Spec.Containers[0].ReadinessProbe.HTTPGet
		}
	}
	return probe
}

// awaitProbe asks as the kubelet does, until the reply has the text.
func awaitProbe(b *bed.Bed, address string, probe *corev1.HTTPGetAction, text string) {
	b.T.Helper()
	request, err := http.NewRequestWithContext(b.Ctx, http.MethodGet, "http://"+address+probe.Path, nil)
	b.Must(err)
	request.Close = true
	for _, header := range probe.HTTPHeaders {
		request.Header.Set(header.Name, header.Value)
	}
	b.Eventually("the probe to say "+text, func() bool {
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(fmt.Sprint(response.StatusCode, " ", string(body)), text)
	})
}

func TestAPodIsReadyExactlyWhenItServesAdmission(t *testing.T) {
	b := bed.New(t)
	home, port, health, gate := b.NewNamespace("home"), b.ReservePort(), fmt.Sprint("127.0.0.1:", b.ReservePort()), bed.NewGate()
	op := replica(b, home, port, port, runtime.WithHealthAddress(health))
	op.OnStartup("wait", gate.Pass)
	handler.For[bed.Widget](op, "absent.example.com/v1", "Ghost").OnCreate("create", b.Calls.Note("create"))
	readiness := readinessProbe(b, op, home)
	d := operator.Of(op).WebhookDeployment(home)
	last := d.Objects[len(d.Objects)-1]
	d.Objects = d.Objects[:len(d.Objects)-1]
	deploy(b, home, d)
	b.Launch(op)
	awaitProbe(b, health, readiness, "503 admission waits for the start-up handlers")
	gate.Open()
	awaitProbe(b, health, readiness, "503 cannot register webhooks")
	b.Must(b.Client.Create(b.Ctx, last))
	awaitProbe(b, health, readiness, "200 ok")
	awaitWebhooks(b)
	awaitProbe(b, health, &corev1.HTTPGetAction{Path: "/readyz"}, "does not serve Ghost")
}

func TestAStartUpHandlerCanReadThroughConversionAndIsNotReviewed(t *testing.T) {
	b := bed.New(t)
	b.Install(diskCRD("Spool"))
	b.Objects("example.com/v1", "Spool").Create("s", "spec: {size: 1G}")
	for round := range 2 {
		start(b, func(op *runtime.Operator) {
			convertDisks(op, "Spool")
			op.OnStartup("list", func(ctx context.Context) error {
				spools := &unstructured.UnstructuredList{}
				spools.SetGroupVersionKind(b.Objects("example.com/v3", "SpoolList").Kind)
				if err := b.Client.List(ctx, spools, client.InNamespace(b.Namespace)); err != nil {
					return err
				}
				// The API server takes a moment to act on what was registered or withdrawn.
				if jsondoc.Child(spools.Items[0].Object, "spec")["megs"] == nil || probe(b) != allowed {
					return handler.Wait(100*time.Millisecond, "the API server")
				}
				b.Calls.Add("%d %v", round, spools.Items[0].Object["spec"])
				return nil
			})
		}).Stop()
	}
	b.Calls.Are("0 map[megs:1000]", "1 map[megs:1000]")
}

func TestExemptNamespacesAreNotReviewed(t *testing.T) {
	b := bed.New(t)
	exempt := b.Widgets.In(b.NewNamespace(b.Namespace + "-system"))
	run := start(b, func(op *runtime.Operator) {
		bed.Widgets(op).Validate("size", refuseBig)
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
	}, runtime.WithNamespaces(b.Namespace, b.Namespace+"-*"), runtime.WithWebhookExemptions("other, *-system-*"))
	b.Contains(tryBig(b, "Widget"), "too big")
	exempt.Create("handled", "spec: {size: big}")
	b.Calls.Await("create handled", 1)
	run.Kill()
	b.Contains(tryBig(b, "Widget"), "failed calling webhook")
	exempt.Create("while-down", "spec: {size: big}")
}

func TestWithoutMatchConditionsTheOperatorAppliesThemItself(t *testing.T) {
	b := bed.New(t)
	home, port, unserved := b.NewNamespace("home"), b.ReservePort(), b.NewNamespace("unserved")
	op := replica(b, home, port, port)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"raw": b.Namespace}}
	op.ServeValidation(registrationv1.ValidatingWebhook{Name: "raw.example.com", ObjectSelector: selector, Rules: []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create},
		Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
	}}}, admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return admission.Denied("by raw") }))
	handler.For[bed.Widget](op, "v1", "Secret", handler.Labels("typed="+b.Namespace)).Validate("typed", func(context.Context, *review) error { return errors.New("by typed") })
	d := operator.Of(op).WebhookDeployment(home)
	configuration := d.Objects[len(d.Objects)-1].(*registrationv1.ValidatingWebhookConfiguration)
	for i, w := range configuration.Webhooks {
		if !strings.HasPrefix(w.Name, "probe") { // which would be asked about other tests' probes
			configuration.Webhooks[i].MatchConditions = nil
		}
	}
	deploy(b, home, d)
	b.Launch(op)
	awaitWebhooks(b)
	for _, label := range []string{"raw", "typed"} {
		secrets, body := b.Objects("v1", "Secret"), "metadata: {labels: {"+label+": "+b.Namespace+"}}"
		b.Contains(create(b, secrets, label, body), "by "+label)
		secrets.In(unserved).Create(label, body)
		secrets.In(home).Create(label, body)
	}
}
