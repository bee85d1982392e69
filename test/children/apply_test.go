package children

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func applying(opts ...handler.Option) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
			return nil, r.Apply(ctx, configMap(r.Object.Spec.Color, r.Object.Spec.Size))
		}, opts...)
	}
}

func TestTheLastApplyDefinesTheChild(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	const awkward = "a\u0085b\u007f: {\"\n\U0001F600"
	apply := func(ctx context.Context, r *bed.Request) (any, error) {
		child := configMap("c", awkward)
		child.Data[r.Object.Spec.Size] = "yes"
		return nil, r.Apply(ctx, child)
	}
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("make", apply)
		widgets.OnCreate("again", apply)
		widgets.OnUpdate("change", apply)
	})
	b.Widgets.Create("w", "spec: {size: old}")
	b.Widgets.Settle("w")
	b.Equal("text", maps.Field("c", "data.size"), awkward)
	b.Equal("writes", maps.Writes("c"), 1)
	b.Widgets.Patch("w", "spec: {size: new}")
	maps.Await("c", "data.new", "yes")
	b.Equal("the dropped key", maps.Field("c", "data.old"), "")
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), "")
	b.Widgets.Delete("w")
	maps.AwaitGone("c")
}

func TestStrangersAreLeftAlone(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	maps.Create("old", "data: {size: theirs}")
	beforeFirst(b, "PATCH", "/configmaps/raced", func() { maps.Create("raced", "data: {size: theirs}") })
	b.Start(applying())
	for _, name := range []string{"old", "raced"} {
		b.Widgets.Create(name, "spec: {size: ours, color: "+name+"}")
		awaitMessage(b, name, "already exists and does not belong to this Widget")
		b.Equal(name, maps.Field(name, "data.size")+maps.Field(name, "metadata.labels"), "theirs")
	}
}

func TestAdoptionByNameSparesOtherParentsChildren(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	maps.Create("c", "data: {size: theirs, more: kept}")
	b.Start(applying(handler.Owns("v1", "ConfigMap", handler.Adopt())))
	first := b.Widgets.Create("first", "spec: {size: ours, color: c}")
	maps.Await("c", "data", `{"more":"kept","size":"ours"}`)
	b.Equal("owner", maps.Get("c").GetOwnerReferences()[0].UID, first.GetUID())
	b.Widgets.Create("second", "spec: {size: other, color: c}")
	awaitMessage(b, "second", "belongs to Widget first")
	b.Equal("size", maps.Field("c", "data.size"), "ours")
}

func TestEnsureKeepsTheFirstValue(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		gadgets := handler.For[bed.Widget](op, "example.com/v1", "Gadget")
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, StringData: map[string]string{"password": rand.Text()}}
			if err := r.Ensure(ctx, secret); err != nil {
				return nil, err
			}
			plain := &bed.Widget{ObjectMeta: metav1.ObjectMeta{Name: "g"}}
			plain.Spec.Color = rand.Text()
			if err := r.Ensure(ctx, gadgets.Object(plain)); err != nil {
				return nil, err
			}
			b.Calls.Add("saw %s %s", secret.Data["password"], plain.Spec.Color)
			r.Declare()
			return r.Object.Spec.Size, nil
		}, handler.Owns("v1", "Secret"))
	})
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.Await("w", "status.sync", "a")
	b.Widgets.Patch("w", "spec: {size: b}")
	b.Widgets.Await("w", "status.sync", "b")
	seen := b.Calls.All()
	b.Equal("values", len(strings.Fields(seen[0])), 3)
	b.Calls.Are(seen[0], seen[0])

	secrets := b.Objects("v1", "Secret")
	secrets.Delete("s")
	b.Eventually("a new Secret", func() bool { return secrets.Get("s") != nil })
}

func TestTypedChildrenClaimNoZeroValues(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
			app := map[string]string{"app": "a"}
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
			d.Spec.Replicas, d.Spec.Selector, d.Spec.Template.Labels = new(int32(0)), &metav1.LabelSelector{MatchLabels: app}, app
			d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "a", Image: "a"}}
			d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			if err := r.Apply(ctx, d); err != nil {
				return nil, err
			}
			s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
			s.Spec.Ports = []corev1.ServicePort{{Port: 80}}
			return "done", r.Apply(ctx, s)
		})
	})
	b.Widgets.Create("w", "{}")
	b.Widgets.Await("w", "status.make", "done")
	claimed := b.Objects("apps/v1", "Deployment").Field("a", "metadata.managedFields") + b.Objects("v1", "Service").Field("a", "metadata.managedFields")
	b.Contains(claimed, "f:replicas", "f:emptyDir", "f:port")
	for _, field := range []string{"f:strategy", "f:resources", "f:targetPort", "f:status", "f:creationTimestamp"} {
		if strings.Contains(claimed, field) {
			t.Errorf("%s is claimed: %s", field, claimed)
		}
	}
}

func TestRefusalsShowNoSecretValues(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
			return nil, r.Apply(ctx, parse("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {pin: 73914682}}")[0])
		})
	})
	b.Widgets.Create("d", "{}")
	b.Contains(b.AwaitEvent("d", "write Secret"), "[redacted]")
	if strings.Contains(b.Log.String()+b.Widgets.Ready("d"), "73914682") {
		t.Error("the value is shown")
	}
}
