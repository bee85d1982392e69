package children

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestSecretValuesThatACallHandlesAreMasked(t *testing.T) {
	b := bed.New(t)
	value := func(way string) string { return "plum-" + way + "-violet" }
	secret := func(way, text string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: way}, StringData: map[string]string{"password": text}}
	}
	related := func(r *bed.Request) handler.Reader[corev1.Secret] {
		return handler.Related[corev1.Secret](r, "v1", "Secret")
	}
	ways := map[string]func(context.Context, *bed.Request) error{
		"apply": func(ctx context.Context, r *bed.Request) error { return r.Apply(ctx, secret("apply", value("apply"))) },
		"create": func(ctx context.Context, r *bed.Request) error {
			return r.Ensure(ctx, secret("create", value("create")))
		},
		"ensure": func(ctx context.Context, r *bed.Request) error { return r.Ensure(ctx, secret("ensure", "another")) },
		"declare": func(_ context.Context, r *bed.Request) error {
			r.Declare(secret("declare", value("declare")))
			return nil
		},
		"get": func(_ context.Context, r *bed.Request) error {
			_, err := related(r).Get(b.Namespace, "get")
			return err
		},
		"list": func(_ context.Context, r *bed.Request) error {
			_, err := related(r).List(b.Namespace, nil)
			return err
		},
		"children": func(ctx context.Context, r *bed.Request) error {
			_, err := handler.Children[corev1.Secret](ctx, r, "v1", "Secret")
			return err
		},
		"sensitive": func(ctx context.Context, r *bed.Request) error {
			return r.Apply(ctx, named("g", "{apiVersion: example.com/v1, kind: Gadget, spec: {token: "+value("sensitive")+"}}"))
		},
		"redact": func(_ context.Context, r *bed.Request) error {
			r.Redact(value("redact"), "", "is")
			return nil
		},
	}
	for way := range ways {
		parent := b.Widgets.Create(way, "{}")
		if stored := secret(way, value(way)); strings.Contains("ensure get list children", way) {
			stored.Namespace, stored.Labels = b.Namespace, map[string]string{"test.example.com/gopf-parent": string(parent.GetUID())}
			stored.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(parent, b.Widgets.Kind)}
			b.Must(b.Client.Create(b.Ctx, stored))
		}
	}
	b.Start(func(op *runtime.Operator) {
		handler.For[bed.Widget](op, "example.com/v1", "Gadget", handler.Sensitive("spec.token"))
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			if err := ways[r.Object.Name](ctx, r); err != nil {
				return nil, err
			}
			text := value(r.Object.Name) + " is " + base64.StdEncoding.EncodeToString([]byte(value(r.Object.Name)))
			r.Eventf("Normal", "Said", "%s", text)
			r.SetCondition(metav1.Condition{Type: "Said", Status: "True", Reason: "Said", Message: text})
			return nil, errors.New(text)
		}, handler.Owns("v1", "Secret"), handler.Watches("v1", "Secret"))
	})
	for way := range ways {
		awaitMessage(b, way, "[redacted] is [redacted]")
		b.AwaitEvent(way, "Said [redacted] is [redacted]")
		if shown := fmt.Sprint(b.Widgets.Field(way, "status"), b.Events(way), b.Log); strings.Contains(shown, value(way)) {
			t.Errorf("%s: the value is shown: %s", way, shown)
		}
	}
}
