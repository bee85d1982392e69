// Package webhooks tests admission and conversion as a real API server calls them.
package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{NoControllerManager: true}) }

type review = handler.Review[bed.Widget]

// nameOf differs for each test, since webhook configurations are in no namespace.
func nameOf(b *bed.Bed) string { return b.Namespace + ".example.com" }

// newOperator refuses the ConfigMap "probe", by which awaitWebhooks sees that the API server calls it.
func newOperator(b *bed.Bed, opts ...runtime.Option) *runtime.Operator {
	op := runtime.New(nameOf(b), opts...)
	probes := handler.For[bed.Widget](op, "v1", "ConfigMap", handler.Labels("probe"))
	probes.Mutate("mark", func(_ context.Context, r *review) error {
		r.Object.Labels["probe"] = "mutated"
		return nil
	})
	probes.Validate("probe", func(_ context.Context, r *review) error { return errors.New("probe " + r.Object.Labels["probe"]) })
	return op
}

func probe(b *bed.Bed) string {
	return create(b, b.Objects("v1", "ConfigMap"), "probe", "metadata: {labels: {probe: sent}}", client.DryRunAll)
}

func awaitWebhooks(b *bed.Bed) {
	b.T.Helper()
	b.Eventually("the API server to call the webhooks", func() bool { return strings.Contains(probe(b), "probe mutated") })
}

func start(b *bed.Bed, register func(*runtime.Operator), opts ...runtime.Option) *bed.Run {
	b.T.Helper()
	op := newOperator(b, opts...)
	register(op)
	run := b.Launch(op)
	awaitWebhooks(b)
	return run
}

func object(b *bed.Bed, of bed.Objects, name, body string) *unstructured.Unstructured {
	data, err := yaml.YAMLToJSON([]byte(body))
	b.Must(err)
	o := &unstructured.Unstructured{}
	b.Must(json.Unmarshal(data, &o.Object))
	o.SetGroupVersionKind(of.Kind)
	o.SetNamespace(of.Namespace)
	o.SetName(name)
	return o
}

const allowed = "<nil>"

// create and patch return the API server's verdict.
func create(b *bed.Bed, of bed.Objects, name, body string, opts ...client.CreateOption) string {
	return fmt.Sprint(b.Client.Create(b.Ctx, object(b, of, name, body), opts...))
}

func patch(b *bed.Bed, of bed.Objects, name, body string) string {
	data, err := yaml.YAMLToJSON([]byte(body))
	b.Must(err)
	return fmt.Sprint(b.Client.Patch(b.Ctx, object(b, of, name, "{}"), client.RawPatch(types.MergePatchType, data)))
}

type warnings struct{ *bed.Calls }

func (w warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.Add("warning %s", text)
}

// becomeUser makes the test's requests as a named user, whose warnings go to Calls.
func becomeUser(b *bed.Bed, name string) {
	config := rest.CopyConfig(bed.Sandbox.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: []string{"system:masters"}}
	config.WarningHandlerWithContext = warnings{b.Calls}
	var err error
	b.Client, err = client.NewWithWatch(config, client.Options{})
	b.Must(err)
}

func validating(b *bed.Bed, name string) (*registrationv1.ValidatingWebhookConfiguration, error) {
	configuration := &registrationv1.ValidatingWebhookConfiguration{}
	return configuration, b.Client.Get(b.Ctx, client.ObjectKey{Name: name}, configuration)
}

func refuseBig(_ context.Context, r *review) error {
	if r.Object.Spec.Size == "big" {
		return errors.New("too big")
	}
	return nil
}
