package children

import (
	"context"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

var ownsMapsAnywhere = handler.Owns("v1", "ConfigMap", handler.AnyNamespace())

// mapIn declares a ConfigMap in each namespace. The empty one is the parent's.
func mapIn(namespaces ...string) func(*bed.Request) []client.Object {
	return func(r *bed.Request) (children []client.Object) {
		for _, namespace := range namespaces {
			child := configMap(r.Object.Name, r.Object.Spec.Size)
			child.Namespace = namespace
			children = append(children, child)
		}
		return children
	}
}

func TestDistantChildrenGoUnderTheFinalizer(t *testing.T) {
	b := bed.New(t)
	elsewhere := b.NewNamespace("elsewhere")
	far, roles := b.Objects("v1", "ConfigMap").In(elsewhere), b.Objects("rbac.authorization.k8s.io/v1", "ClusterRole").In("")
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
			return nil, r.Apply(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: b.Namespace}})
		}, handler.Owns("rbac.authorization.k8s.io/v1", "ClusterRole"))
		declaring(b, mapIn(elsewhere), ownsMapsAnywhere)(op)
		widgets.OnDelete("last", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("delete with the child there: %v", far.Get("w") != nil)
			return nil, nil
		}, handler.Labels("late"))
	}
	beforeFirst(b, "PATCH", "/clusterroles/"+b.Namespace, func() { b.Calls.Add("finalizers %s", b.Widgets.Field("w", "metadata.finalizers")) })
	run := b.Start(register)
	parent := b.Widgets.Create("w", "spec: {size: a}")
	far.Await("w", "data.size", "a")
	b.Equal("before the first child", b.Calls.With("finalizers"), []string{`finalizers ["test.example.com/finalizer"]`})
	b.Equal("owners", far.Field("w", "metadata.ownerReferences"), "")
	b.Equal("the parent's name", far.Field("w", `metadata.annotations["test.example.com/gopf-parent-name"]`), "Widget "+b.Namespace+"/w")
	far.Patch("w", "{metadata: {labels: null}, data: {size: b}}")
	far.Await("w", "data.size", "a")
	b.Equal("label", far.Field("w", parentLabel), string(parent.GetUID()))
	b.Widgets.Patch("w", "metadata: {labels: {late: x}}")
	b.Widgets.Settle("w")

	run.Stop()
	b.Widgets.Delete("w")
	b.Start(register)
	b.Widgets.AwaitGone("w")
	b.Equal("gone", []bool{far.Get("w") == nil, roles.Get(b.Namespace) == nil}, []bool{true, true})
	b.Equal("order", b.Calls.With("delete"), []string{"delete with the child there: true"})
}

func TestOrphaningSparesDistantChildren(t *testing.T) {
	for name, whileDown := range map[string]bool{"while running": false, "while down": true} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			namespaces, gate := []string{b.NewNamespace("elsewhere")}, bed.NewGate()
			if whileDown {
				namespaces = append(namespaces, "")
			}
			far := b.Objects("v1", "ConfigMap").In(namespaces[0])
			register := func(op *runtime.Operator) {
				declaring(b, mapIn(namespaces...), ownsMapsAnywhere)(op)
				bed.Widgets(op).OnDelete("slow", func(ctx context.Context, _ *bed.Request) (any, error) { return nil, gate.Pass(ctx) })
			}
			run := b.Start(register)
			parent := b.Widgets.Create("w", "spec: {size: a}")
			b.Widgets.AwaitReady("w", "True")
			if whileDown {
				run.Stop()
			}
			b.Must(b.Client.Delete(b.Ctx, parent, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
			b.Widgets.Await("w", "metadata.finalizers", `["test.example.com/finalizer"]`)
			if gate.Open(); whileDown {
				b.Start(register)
			}
			b.Widgets.AwaitGone("w")
			b.Equal("the child", far.Field("w", "data.size")+far.Field("w", "metadata.labels")+far.Field("w", "metadata.annotations"), "a")
		})
	}
}

func TestOrphaningIsHeededByTheReplicaThatTakesTheParentOver(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	start := func(lease time.Duration) *bed.Run {
		return b.Start(declaring(b, mapIn(far.Namespace), ownsMapsAnywhere),
			runtime.WithSharding(), runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(lease)).AwaitReady()
	}
	first := start(8 * time.Second)
	parent := b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "True")
	first.Kill()
	start(time.Hour)
	b.Must(b.Client.Delete(b.Ctx, parent, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	b.Widgets.AwaitGone("w")
	b.Equal("the child", far.Field("w", "data.size")+far.Field("w", "metadata.labels"), "a")
}

func TestOtherNamespacesAreOptIn(t *testing.T) {
	b := bed.New(t)
	served, unserved := b.NewNamespace("served"), b.NewNamespace("unserved")
	b.Start(declaring(b, func(r *bed.Request) []client.Object { return mapIn(r.Object.Spec.Color)(r) }, ownsMaps), runtime.WithNamespaces(b.Namespace, served))
	b.Widgets.Create("w", "spec: {size: a, color: "+unserved+"}")
	awaitMessage(b, "w", "handler.AnyNamespace()")
	b.Widgets.Patch("w", "spec: {color: "+served+"}")
	far := b.Objects("v1", "ConfigMap").In(served)
	far.Await("w", "data.size", "a")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Equal("gone", far.Get("w") == nil, true)
	for _, request := range b.Proxy.Requests() {
		if request.Path == "/api/v1/configmaps" {
			t.Errorf("%s needs a ClusterRole", request)
		}
	}
}

func TestCleanUpSparesWhatOnlyHasTheLabel(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	b.Start(declaring(b, mapIn(far.Namespace), ownsMapsAnywhere))
	parent := b.Widgets.Create("w", "spec: {size: a}")
	far.Await("w", "data.size", "a")
	far.Create("stranger", "metadata: {labels: {test.example.com/gopf-parent: "+string(parent.GetUID())+"}}")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Equal("left", []bool{far.Get("w") != nil, far.Get("stranger") != nil}, []bool{false, true})
}

func TestACopyOfTheParentHasNoneOfItsMarks(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(declaring(b, func(r *bed.Request) []client.Object {
		child := configMap("c", "a")
		child.ObjectMeta = *r.Object.DeepCopy()
		child.Labels["test.example.com/gopf-held"] = "true"
		child.Finalizers = append(child.Finalizers, "test.example.com/finalizer", "example.com/theirs")
		return []client.Object{child}
	}, ownsMaps))
	b.Widgets.Create("w", "metadata: {labels: {app: a}, annotations: {test.example.com/gopf-retry: once}}")
	children.Await("w", "metadata.labels.app", "a")
	child := children.Get("w")
	b.Equal("finalizers", child.GetFinalizers(), []string{"example.com/theirs"})
	b.Equal("marks", child.GetLabels()["test.example.com/gopf-held"]+child.GetAnnotations()["test.example.com/gopf-retry"], "")
}
