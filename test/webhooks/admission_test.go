package webhooks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestValidateSeesTheRequest(t *testing.T) {
	b := bed.New(t)
	start(b, func(op *runtime.Operator) {
		bed.Widgets(op).Validate("Size_Check/1", func(ctx context.Context, r *review) error {
			old := "none"
			if r.Old != nil {
				old = r.Old.Spec.Size
			}
			b.Calls.Add("%s %s>%s by %s, dry %v", r.Operation, old, r.Object.Spec.Size, r.User.Username, r.DryRun)
			if r.DryRun {
				r.Warnf("only\n%d%%", 1)
				return r.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: "effect"}})
			}
			return refuseBig(ctx, r)
		}, handler.Operations("CREATE", "UPDATE", "DELETE"))
	})
	becomeUser(b, "ana")
	b.Contains(create(b, b.Widgets, "w", "spec: {size: big}"), `"size-check-1.widget.`+nameOf(b)+`" denied the request: too big`)
	b.Equal("dry run", create(b, b.Widgets, "w", "spec: {size: s}", client.DryRunAll), allowed)
	b.Widgets.Create("w", "spec: {size: s}")
	b.Contains(patch(b, b.Widgets, "w", "spec: {size: big}"), "too big")
	b.Widgets.Delete("w")
	b.Calls.Are("CREATE none>big by ana, dry false", "CREATE none>s by ana, dry true", "warning only 1%",
		"CREATE none>s by ana, dry false", "UPDATE s>big by ana, dry false", "DELETE none>s by ana, dry false")
	b.Equal("the dry run's ConfigMap is absent", b.Objects("v1", "ConfigMap").Get("effect") == nil, true)
	for _, request := range b.Proxy.Requests() {
		if strings.Contains(request.Path, "widgets") {
			t.Errorf("a kind with only webhooks is not watched, but there was %s", request)
		}
	}
}

func TestMutateKeepsUnknownFields(t *testing.T) {
	b := bed.New(t)
	start(b, func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.Mutate("first", func(_ context.Context, r *review) error {
			r.Object.Spec.Color, r.Object.Spec.Count = "", 1<<60+1
			metav1.SetMetaDataLabel(&r.Object.ObjectMeta, "example.com/a", "")
			return nil
		})
		widgets.Mutate("second", func(_ context.Context, r *review) error {
			metav1.SetMetaDataLabel(&r.Object.ObjectMeta, "example.com/b", fmt.Sprint(len(r.Object.Labels)))
			return nil
		})
	})
	b.Widgets.Create("w", "spec: {color: red, extra: {list: [1, {a: b}]}}")
	b.Equal("spec", b.Widgets.Field("w", "spec"), `{"count":1152921504606846977,"extra":{"list":[1,{"a":"b"}]}}`)
	b.Equal("labels", b.Widgets.Field("w", "metadata.labels"), `{"example.com/a":"","example.com/b":"1"}`)
}

func TestOnlyMatchingObjectsInServedNamespacesAreReviewed(t *testing.T) {
	b := bed.New(t)
	served, left, elsewhere := b.NewNamespace(b.Namespace+"-in"), b.NewNamespace(b.Namespace+"-out"), b.NewNamespace("elsewhere")
	planets := b.Objects("example.com/v1", "Planet").In("")
	run := start(b, func(op *runtime.Operator) {
		bed.Widgets(op, handler.Selector("tier in (gold),!trial"), handler.FieldIs("spec.color", nil)).Validate("size", refuseBig)
		handler.For[bed.Widget](op, "example.com/v1", "Planet").Validate("size", refuseBig, handler.Labels("test="+b.Namespace))
	}, runtime.WithNamespaces(b.Namespace, b.Namespace+"-*", "!*-out-*"))
	const gold = "{metadata: {labels: {tier: gold}}, spec: {size: big}}"
	b.Contains(create(b, b.Widgets.In(served), "w", gold), "too big")
	b.Contains(create(b, planets, "p", "{metadata: {labels: {test: "+b.Namespace+"}}, spec: {size: big}}"), "too big")
	b.Widgets.Create("red", "{metadata: {labels: {tier: gold}}, spec: {size: big, color: red}}")

	run.Kill() // what follows must not even reach the operator
	b.Contains(create(b, b.Widgets.In(served), "w", gold), "failed calling webhook")
	b.Widgets.In(left).Create("w", gold)
	b.Widgets.In(elsewhere).Create("w", gold)
	b.Widgets.Create("plain", "spec: {size: big}")
}

func TestFailuresAreClosedUnlessAskedOtherwise(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("broken", "spec: {count: many}")
	gadgets := b.Objects("example.com/v1", "Gadget")
	fragile := func(ctx context.Context, r *review) error {
		if r.Object.Spec.Size == "panic" {
			panic("boom")
		}
		return refuseBig(ctx, r)
	}
	run := start(b, func(op *runtime.Operator) {
		bed.Widgets(op).Mutate("fragile", fragile)
		handler.For[bed.Widget](op, "example.com/v1", "Gadget", handler.FailOpen()).Validate("fragile", fragile)
	})
	becomeUser(b, "ana")
	b.Contains(create(b, b.Widgets, "w", "spec: {size: panic}"), "handler fragile panicked: boom")
	b.Contains(b.Log.String(), "admission_test.go")
	b.Contains(create(b, b.Widgets, "w", "spec: {count: many}"), "field spec.count does not fit")
	b.Widgets.Patch("broken", "spec: {count: 1}")

	b.Contains(create(b, gadgets, "g", "spec: {size: big}"), "too big")
	gadgets.Create("g", "spec: {size: panic}")
	b.Contains(strings.Join(b.Calls.With("warning"), ""), "was skipped", "boom")
	run.Kill()
	b.Contains(create(b, b.Widgets, "w", "{}"), "failed calling webhook")
	gadgets.Create("while-down", "spec: {size: big}")
}

func TestBookkeepingAndDeletionAreNeverBlocked(t *testing.T) {
	t.Parallel()
	for _, kind := range [][2]string{{"example.com/v1", "Widget"}, {"example.com/v1", "Gadget"}, {"v1", "Secret"}} {
		t.Run(kind[1], func(t *testing.T) {
			b := bed.New(t)
			objects := b.Objects(kind[0], kind[1])
			objects.Create("w", "{metadata: {labels: {a: b}}}")
			objects.Create("held", "{metadata: {labels: {a: b}, annotations: {kopf.zalando.org/touch-dummy: x}}}")
			register := func(op *runtime.Operator) {
				handler.For[bed.Widget](op, kind[0], kind[1], handler.Selector("a")).Validate("never", func(context.Context, *review) error {
					return errors.New("never")
				})
			}
			gate := bed.NewGate()
			op := runtime.New(bed.Name)
			watched := handler.For[bed.Widget](op, kind[0], kind[1], handler.Selector("a"))
			watched.OnCreate("create", func(context.Context, *bed.Request) (any, error) { return nil, nil })
			watched.OnDelete("delete", func(ctx context.Context, _ *bed.Request) (any, error) { return nil, gate.Pass(ctx) })
			// Reserved, so that nobody else answers there once the validator is dead.
			validator := start(b, register, runtime.WithWebhookAddress(fmt.Sprint("127.0.0.1:", b.ReservePort())))
			b.Contains(patch(b, objects, "w", "metadata: {labels: {c: d}}"), "never")
			objects.Patch("held", "metadata: {annotations: {kopf.zalando.org/touch-dummy: null}}")

			validator.Kill()
			b.Launch(op)
			objects.Settle("w")
			b.Contains(objects.Field("w", "metadata")+objects.Field("w", "status"), bed.Name+"/finalizer", "gopf-held")
			objects.Delete("w")
			change := "spec: {size: s}"
			if kind[1] == "Secret" {
				change = "stringData: {a: b}"
			}
			for _, edit := range []string{change, "metadata: {labels: {a: null}}", "metadata: {annotations: {c: d}}"} {
				b.Contains(patch(b, objects, "w", edit), "failed calling webhook", "connection refused")
			}
			gate.Open()
			objects.AwaitGone("w")
		})
	}
}

func TestSecretValuesStayOutOfMessages(t *testing.T) {
	b := bed.New(t)
	secrets := b.Objects("v1", "Secret")
	secrets.Create("s", "stringData: {password: old-hunter2}")
	start(b, func(op *runtime.Operator) {
		handler.For[corev1.Secret](op, "v1", "Secret").Mutate("leak", func(_ context.Context, r *handler.Review[corev1.Secret]) error {
			r.Object.Data["made"] = []byte("made-hunter2")
			text := fmt.Sprintf("%s %s %s", r.Old.Data["password"], r.Object.Data["password"], r.Object.Data["made"])
			r.Warnf("%s", text)
			panic(text)
		})
	})
	becomeUser(b, "ana")
	shown := patch(b, secrets, "s", "stringData: {password: new-hunter2}") + fmt.Sprint(b.Calls.All()) + b.Log.String()
	b.Equal("masked messages", strings.Count(shown, "[redacted] [redacted] [redacted]"), 3)
	b.Equal("a value shows", strings.Contains(shown, "hunter2"), false)
}

func TestMistakesAreReportedTogether(t *testing.T) {
	b := bed.New(t)
	op := runtime.New(bed.Name, runtime.WithConfig(b.Proxy.Config()),
		runtime.WithWebhookURL("http://127.0.0.1"), runtime.WithWebhookAddress("9443"), runtime.WithWebhookNamespace("No"))
	v1, v2 := bed.Widgets(op), handler.For[bed.Widget](op, "example.com/v2", "Widget")
	same := func(_, _ *bed.Widget) error { return nil }
	v1.Validate("a", refuseBig, handler.Operations("create"))
	v1.Mutate("a", nil, handler.Operations("DELETE"))
	v1.OnCreate("b", b.Calls.Note("b"), handler.FailOpen())
	handler.Convert(v1, v2, same)
	handler.Convert(v1, v2, same)
	handler.Convert(v1, v1, same)
	b.Contains(op.Run(b.Ctx).Error(), "admission_test.go:", `"create" is not an operation`, "nothing to mutate", "function is nil", "already used",
		"no meaning for create", "already has a conversion", "not two versions", "nothing converts Widget from v2 to v1",
		"is not https://host:port", "is not host:port", "not a namespace name")
}
