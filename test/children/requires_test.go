package children

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/handler/external"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func byColor(w *bed.Widget) string { return w.Spec.Color }

// chained keeps a thing for each Widget, which requires the Widget that its color names.
func chained(outside *bed.Outside) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource(), handler.Requires(bed.Widgets(op), byColor))
	}
}

func ownedDependentOf(target *unstructured.Unstructured) string {
	return fmt.Sprintf("{metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Widget, name: %s, uid: %s}]}, spec: {color: %[1]s}}", target.GetName(), target.GetUID())
}

func TestPromise25DependentsGoBeforeTheirTarget(t *testing.T) {
	b := bed.New(t)
	b.Start(chained(b.NewOutside()))
	b.Widgets.Create("free", "spec: {color: db}")
	b.Widgets.AwaitReady("free", "False Waiting thing: waits for Widget "+b.Namespace+"/db, which does not exist")
	b.Equal("finalizers while it waits", b.Widgets.Field("free", "metadata.finalizers"), "")
	db := b.Widgets.Create("db", "{}")
	b.Widgets.AwaitReady("free", "True")
	b.Widgets.Create("owned", ownedDependentOf(db))
	b.Widgets.AwaitReady("owned", "True")

	b.Widgets.Delete("db")
	b.Widgets.AwaitGone("owned")
	b.Widgets.AwaitReady("db", "False Waiting thing: waits for the deletion of Widget "+b.Namespace+"/free")
	b.Widgets.Create("late", "spec: {color: db}")
	b.Widgets.AwaitReady("late", "False Waiting thing: waits for Widget "+b.Namespace+"/db, which is being deleted")
	b.Widgets.Delete("free")
	b.Widgets.AwaitGone("db")
	b.Calls.Are("create db", "create free", "create owned", "delete owned", "delete free", "delete db")
}

func TestADeletionThatOrphansLeavesOwnedDependents(t *testing.T) {
	b := bed.New(t)
	b.Start(chained(b.NewOutside()))
	db := b.Widgets.Create("db", "{}")
	b.Widgets.Create("owned", ownedDependentOf(db))
	b.Widgets.AwaitReady("owned", "True")
	b.Must(b.Client.Delete(b.Ctx, db, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	b.Widgets.Await("db", "metadata.finalizers", `["`+bed.Name+`/finalizer"]`)
	b.Widgets.AwaitReady("db", "False Waiting thing: waits for the deletion of")
	b.Equal("the dependent's deletion", b.Widgets.Field("owned", "metadata.deletionTimestamp"), "")
	b.Widgets.Patch("owned", "spec: {color: null}")
	b.Widgets.AwaitGone("db")
	b.Calls.Are("create db", "create owned", "delete db")
}

func TestPromise25ATargetMayBeBuiltInOrClusterScoped(t *testing.T) {
	b := bed.New(t)
	outside, planets, earth := b.NewOutside(), b.Objects("example.com/v1", "Planet").In(""), "earth-"+b.Namespace
	b.Start(func(op *runtime.Operator) {
		planetKind := handler.For[bed.Widget](op, "example.com/v1", "Planet", handler.Labels("test="+b.Namespace))
		external.Manage(planetKind, "thing", outside.Resource())
		external.Manage(bed.Widgets(op), "thing", outside.Resource(), handler.Requires(planetKind, byColor),
			handler.Requires(handler.For[corev1.Secret](op, "v1", "Secret"), func(*bed.Widget) string { return "login" }))
	})
	b.Widgets.Create("w", "spec: {color: "+earth+"}")
	b.Widgets.AwaitReady("w", "False Waiting thing: waits for Planet "+earth+", which does not exist")
	planets.Create(earth, "metadata: {labels: {test: "+b.Namespace+"}}")
	b.Widgets.AwaitReady("w", "False Waiting thing: waits for Secret "+b.Namespace+"/login, which does not exist")
	secrets := b.Objects("v1", "Secret")
	secrets.Create("login", "{}")
	b.Widgets.AwaitReady("w", "True")

	secrets.Delete("login")
	secrets.AwaitGone("login")
	planets.Delete(earth)
	planets.AwaitReady(earth, "False Waiting thing: waits for the deletion of Widget "+b.Namespace+"/w")
	b.Widgets.Delete("w")
	planets.AwaitGone(earth)
	b.Calls.Are("create "+earth, "create w", "delete w", "delete "+earth)
}

func TestPromise25ACycleIsReportedAndANamespaceLeavesNothingOutside(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	b.Start(chained(outside))
	for name, needs := range map[string]string{"db": "", "schema": "db", "table": "schema", "hen": "", "egg": "hen", "yin": "yang", "yang": "yin"} {
		b.Widgets.Create(name, "spec: {color: '"+needs+"'}")
	}
	awaitMessage(b, "yin", "cycle of requirements")
	b.Widgets.AwaitReady("table", "True")
	b.Widgets.AwaitReady("egg", "True")
	b.Widgets.Patch("hen", "spec: {color: egg}")
	b.Equal("things", outside.Names(), []string{"db", "egg", "hen", "schema", "table"})

	b.Objects("v1", "Namespace").In("").Delete(b.Namespace)
	for _, name := range []string{"db", "hen", "egg", "yin", "yang"} {
		b.Widgets.AwaitGone(name)
	}
	b.Equal("things left", outside.Names(), []string(nil))
	inChain := slices.DeleteFunc(b.Calls.With("delete"), func(call string) bool { return call == "delete hen" || call == "delete egg" })
	b.Equal("deletions", inChain, []string{"delete table", "delete schema", "delete db"})
}

func TestAChildDoesNotGetItsParentsIDOrTrigger(t *testing.T) {
	b := bed.New(t)
	outside := b.NewOutside()
	b.Start(func(op *runtime.Operator) {
		external.Manage(bed.Widgets(op), "thing", outside.Resource())
		bed.Widgets(op).OnSync("copy", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("copy")
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "copy", Annotations: r.Object.Annotations}})
			return nil, nil
		}, ownsMaps)
	})
	b.Widgets.Create("w", "metadata: {annotations: {note: mine}}")
	b.Widgets.Settle("w")
	maps, calls := b.Objects("v1", "ConfigMap"), len(b.Calls.With("copy"))
	b.Widgets.Patch("w", "metadata: {annotations: {"+bed.Name+"/gopf-trigger: now}}")
	b.Calls.Await("copy", calls+1)
	b.Widgets.Settle("w")
	annotations := maps.Get("copy").GetAnnotations()
	b.Equal("annotations", []string{annotations["note"], annotations[bed.Name+"/gopf-trigger"], annotations[bed.Name+"/gopf-id-thing"]}, []string{"mine", "", ""})
	b.Equal("writes to the child", maps.Writes("copy") <= 1, true)
}
