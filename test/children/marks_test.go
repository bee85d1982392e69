package children

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// asReleased takes off the mark that the first release did not make.
const asReleased = "metadata: {annotations: {test.example.com/gopf-child-name: null}}"

// copyTo copies all that the server lets a client copy, managed fields included.
func copyTo(b *bed.Bed, original *unstructured.Unstructured, namespace, name string) (exists func() bool) {
	b.T.Helper()
	original.SetNamespace(namespace)
	original.SetName(name)
	original.SetResourceVersion("")
	b.Must(b.Client.Create(b.Ctx, original))
	return func() bool { return b.Objects("v1", "ConfigMap").In(namespace).Get(name) != nil }
}

func TestACopyOfAChildIsNotDeleted(t *testing.T) {
	for _, released := range []bool{false, true} {
		t.Run(fmt.Sprint("released ", released), func(t *testing.T) {
			b := bed.New(t)
			near, vault := b.Objects("v1", "ConfigMap"), b.NewNamespace("vault")
			far := near.In(b.NewNamespace("elsewhere"))
			register := declaring(b, mapIn("", far.Namespace), ownsMapsAnywhere)
			run := b.Start(register)
			b.Widgets.Create("w", "spec: {size: a}")
			b.Widgets.AwaitReady("w", "True")
			run.Stop()
			if released {
				far.Patch("w", asReleased)
			}
			unowned := near.Get("w")
			unowned.SetOwnerReferences(nil)
			copies := map[string]func() bool{
				"under another name":     copyTo(b, far.Get("w"), far.Namespace, "spare"),
				"in another namespace":   copyTo(b, far.Get("w"), vault, "w"),
				"beside the parent":      copyTo(b, far.Get("w"), b.Namespace, "home"),
				"with only marks":        copyTo(b, unowned, b.Namespace, "unowned"),
				"with a reference to it": copyTo(b, near.Get("w"), b.Namespace, "owned"),
			}
			check := func(when string) {
				for name, exists := range copies {
					b.Equal("a copy "+name+" exists "+when, exists(), true)
				}
			}
			b.Start(register)
			b.Widgets.Patch("w", "spec: {count: 1}")
			b.Widgets.Settle("w")
			check("after a sync")
			b.Equal("writes", far.Writes("w")+near.Writes("w"), 4) // each counts both

			delete(copies, "with a reference to it") // the garbage collector takes that
			b.Widgets.Delete("w")
			b.Widgets.AwaitGone("w")
			b.Equal("the child is gone", far.Get("w") == nil, true)
			check("after the parent")
		})
	}
}

func TestADistantChildStaysOursWithoutManagedFields(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	run := b.Start(declaring(b, mapIn(far.Namespace), ownsMapsAnywhere))
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "True")
	run.Stop()
	far.Patch("w", "metadata: {managedFields: [{}]}")
	b.Widgets.Delete("w")
	b.Start(declaring(b, mapIn(far.Namespace), ownsMapsAnywhere))
	far.AwaitGone("w")
}

func TestARestoredParentTakesItsDistantChildBack(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	start := func(opts ...handler.ChildOption) *bed.Run {
		return b.Start(declaring(b, func(r *bed.Request) []client.Object {
			child := configMap(r.Object.Spec.Color, "a")
			child.Namespace = far.Namespace
			return []client.Object{child}
		}, handler.Owns("v1", "ConfigMap", append(opts, handler.AnyNamespace(), handler.Recreate())...)))
	}
	run, uids := start(), map[string]string{}
	for _, name := range []string{"new", "released"} {
		b.Widgets.Create(name, "spec: {color: "+name+"}")
		b.Widgets.AwaitReady(name, "True")
		uids[name] = far.Field(name, uid)
	}
	run.Stop()
	far.Patch("released", asReleased)
	for name := range uids {
		b.Widgets.Patch(name, "metadata: {finalizers: null}")
		b.Widgets.Delete(name)
		b.Widgets.Create(name, "spec: {color: "+name+"}")
	}
	run = start()
	for name := range uids {
		awaitMessage(b, name, `take it back with handler.Owns("v1", "ConfigMap", handler.Adopt())`)
	}
	run.Stop()
	b.Widgets.Create("stranger", "spec: {color: new}")
	b.Advance(bed.Patience)
	start(handler.Adopt())
	awaitMessage(b, "stranger", "belongs to Widget "+b.Namespace+"/new")
	for name, first := range uids {
		b.Widgets.AwaitReady(name, "True")
		b.Equal(name, far.Field(name, uid)+" "+far.Field(name, parentLabel), first+" "+b.Widgets.Field(name, uid))
		b.Widgets.Delete(name)
		far.AwaitGone(name)
	}
}

func TestTwoOperatorsCannotClaimOneChild(t *testing.T) {
	b := bed.New(t)
	elsewhere := b.NewNamespace("elsewhere")
	register := func(op *runtime.Operator, opts ...handler.Option) {
		bed.Widgets(op, opts...).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			r.Declare(mapIn(r.Object.Spec.Color)(r)...)
			return nil, nil
		}, handler.Owns("v1", "ConfigMap", handler.AnyNamespace(), handler.Adopt()))
	}
	b.Start(func(op *runtime.Operator) { register(op) })
	places := map[string]string{"near": b.Namespace, "far": elsewhere}
	for name, namespace := range places {
		b.Widgets.Create(name, "spec: {color: "+namespace+"}")
		b.Widgets.AwaitReady(name, "True")
	}
	second := runtime.New("second.example.com")
	register(second, handler.Guest())
	b.Launch(second)
	for name, namespace := range places {
		b.AwaitEvent(name, "by way of the operator test.example.com")
		b.Equal("labels of "+name, len(b.Objects("v1", "ConfigMap").In(namespace).Get(name).GetLabels()), 1)
	}
}

func TestAForegroundDeletionWaitsForDistantChildren(t *testing.T) {
	b := bed.New(t)
	far := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere"))
	register := declaring(b, mapIn(far.Namespace), ownsMapsAnywhere)
	run := b.Start(register)
	for name, policy := range map[string]metav1.DeletionPropagation{"fore": metav1.DeletePropagationForeground, "back": metav1.DeletePropagationBackground} {
		parent := b.Widgets.Create(name, "{}")
		b.Widgets.AwaitReady(name, "True")
		far.Create(name+"-grandchild", fmt.Sprintf("metadata: {finalizers: [example.com/hold], ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, blockOwnerDeletion: true}]}", name, far.Field(name, uid)))
		b.Must(b.Client.Delete(b.Ctx, parent, client.PropagationPolicy(policy)))
	}
	b.Widgets.AwaitGone("back")
	far.AwaitGone("back")
	awaitMessage(b, "fore", "ConfigMap "+far.Namespace+"/fore is being deleted")
	b.Widgets.Await("fore", "metadata.finalizers", `["test.example.com/finalizer"]`)

	run.Kill()
	asked := len(b.Proxy.Requests())
	b.Advance(bed.Patience)
	b.Start(register)
	b.Eventually("the clean-up to end a call and begin another", func() bool {
		return strings.Count(fmt.Sprint(b.Proxy.Requests()[asked:]), "gopf-parent%3D") > 2
	})
	b.Equal("the parent waits", b.Widgets.Get("fore") != nil, true)
	far.Patch("fore-grandchild", "metadata: {finalizers: null}")
	far.AwaitGone("fore")
	b.Advance(bed.Patience)
	b.Widgets.AwaitGone("fore")
}

func TestOrphaningOutlastsARestartDuringTheDeleteHandlers(t *testing.T) {
	b := bed.New(t)
	far, gate := b.Objects("v1", "ConfigMap").In(b.NewNamespace("elsewhere")), bed.NewGate()
	register := func(op *runtime.Operator) {
		declaring(b, mapIn(far.Namespace), ownsMapsAnywhere)(op)
		bed.Widgets(op).OnDelete("slow", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("delete")
			return nil, gate.Pass(ctx)
		})
	}
	run := b.Start(register)
	parent := b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "True")
	b.Must(b.Client.Delete(b.Ctx, parent, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	b.Calls.Await("delete", 1)
	b.Widgets.Await("w", "metadata.finalizers", `["test.example.com/finalizer"]`)
	run.Kill()
	gate.Open()
	b.Start(register)
	b.Widgets.AwaitGone("w")
	b.Equal("the child", far.Field("w", "data.size")+far.Field("w", "metadata.labels")+far.Field("w", "metadata.annotations"), "a")
}
