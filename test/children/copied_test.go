package children

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

var webPod = corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}

func TestTheParentsBookkeepingReachesNoChild(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Guest()) // so that the ledger is an annotation
		widgets.OnUpdate("note", b.Calls.Note("update"))
		widgets.OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			name, copied := metav1.ObjectMeta{Name: r.Object.Name}, metav1.ObjectMeta{Labels: r.Object.Labels, Annotations: r.Object.Annotations}
			job := &batchv1.Job{ObjectMeta: name, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{ObjectMeta: copied, Spec: webPod}}}
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			loose := named(r.Object.Name, deployment(web("")))
			loose.SetAnnotations(r.Object.Annotations)
			page := configMap(r.Object.Name, r.Object.Spec.Size)
			page.Annotations = map[string]string{"other.example.com/gopf-paused": "meant for the child"}
			r.Declare(job, loose, page)
			gadget := named(r.Object.Name+"-deep", "{apiVersion: example.com/v1, kind: Gadget}")
			gadget.Object["spec"] = map[string]any{"list": []any{map[string]any{"metadata": copied}}}
			err := unstructured.SetNestedStringMap(loose.Object, r.Object.Annotations, "spec", "template", "metadata", "annotations")
			loose.SetName(r.Object.Name + "-deep")
			r.Declare(gadget, loose)
			return nil, err
		}, ownsMaps, ownsDeployments, handler.Owns("batch/v1", "Job", handler.Recreate()), handler.Owns("example.com/v1", "Gadget"))
	})
	b.Widgets.Create("bare", "{}")
	b.Widgets.Create("marked", "metadata: {labels: {other.example.com/gopf-parent: x}, annotations: {team: north, other.example.com/gopf-paused: 'true', other.example.com/gopf-retry: ''}}")
	for _, name := range []string{"bare", "marked"} {
		for _, size := range []string{"a", "b"} {
			b.Widgets.Settle(name)
			b.Widgets.Patch(name, "{metadata: {annotations: {test.example.com/gopf-retry: "+size+"}}, spec: {size: "+size+"}}")
			b.Objects("v1", "ConfigMap").Await(name, "data.size", size)
		}
		b.Widgets.Settle(name)
		for child, kind := range map[string]bed.Objects{name: b.Objects("batch/v1", "Job"), name + "-deep": b.Objects("example.com/v1", "Gadget")} {
			for _, kind := range []bed.Objects{kind, b.Objects("apps/v1", "Deployment")} {
				text := kind.Field(child, "spec") + kind.Field(child, "metadata.annotations")
				for _, key := range []string{"gopf-ledger", "gopf-retry", "other.example.com"} {
					b.Equal(fmt.Sprint(key, " is in ", text), strings.Contains(text, key), false)
				}
				b.Equal(fmt.Sprint("the user's annotation is in ", text), strings.Contains(text, "north"), name == "marked")
				b.Equal("writes to "+kind.Kind.Kind+" "+child, kind.Writes(child), 1)
			}
		}
		b.Contains(b.Objects("v1", "ConfigMap").Field(name, "metadata.annotations"), "meant for the child")
	}
}

// Until the parent has the label it is not a copy, so the child is made as an older build made it.
func TestCopiedLabelsThatCannotBeRemovedStay(t *testing.T) {
	b := bed.New(t)
	const key = "other.example.com/gopf-parent"
	b.Start(declaring(b, func(r *bed.Request) []client.Object {
		labels := map[string]string{"app": "a", key: "x"}
		meta := metav1.ObjectMeta{Name: "c", Labels: maps.Clone(labels)}
		pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: webPod}
		selector := &metav1.LabelSelector{MatchLabels: labels}
		return []client.Object{
			&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: pod, MinReadySeconds: int32(r.Object.Spec.Count)}},
			&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: pod}},
		}
	}, ownsDeployments, handler.Owns("apps/v1", "StatefulSet", handler.Recreate())))
	b.Widgets.Create("w", "{}")
	b.Widgets.AwaitReady("w", "True")
	deployments, sets := b.Objects("apps/v1", "Deployment"), b.Objects("apps/v1", "StatefulSet")
	state := func() string {
		return sets.Field("c", uid) + sets.Field("c", "spec") + deployments.Field("c", "spec.template")
	}
	before := state()
	b.Widgets.Patch("w", "{metadata: {labels: {"+key+": x}}, spec: {size: a}}")
	sets.Await("c", `metadata.labels["`+key+`"]`, "")
	b.Widgets.Settle("w")
	writes := sets.Writes("c")
	b.Widgets.Patch("w", "spec: {count: 5}")
	deployments.Await("c", "spec.minReadySeconds", "5")
	b.Widgets.Settle("w")
	b.Equal("children", state(), before)
	b.Equal("writes", sets.Writes("c"), writes)
}
