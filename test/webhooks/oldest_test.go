//go:build !basic

package webhooks

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/deploy/check"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// One control plane serves a life cycle, children and webhooks.
func TestOnTheOldestSupportedKubernetes(t *testing.T) {
	t.Parallel()
	box, err := bed.StartSandbox(sandbox.Options{Kubernetes: check.OldestKubernetes, NoControllerManager: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = box.Stop() }) // it ends with the process in any case
	b := bed.On(t, box)
	server, err := discovery.NewDiscoveryClientForConfigOrDie(box.Config).ServerVersion()
	b.Must(err)
	b.Equal("version", server.Major+"."+server.Minor, check.OldestKubernetes)

	b.Install(diskCRD("Disk"))
	v1, v3 := b.Objects("example.com/v1", "Disk"), b.Objects("example.com/v3", "Disk")
	v1.Create("d", "spec: {size: 2G}")
	maps := b.Objects("v1", "ConfigMap")
	start(b, func(op *runtime.Operator) {
		convertDisks(op, "Disk")
		handler.For[bed.Widget](op, "example.com/v1", "Gadget").OnSync("pods", func(_ context.Context, r *bed.Request) (any, error) {
			for _, name := range []string{"a", "b"} {
				r.Declare(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: r.Object.Spec.Size}}}})
			}
			return nil, nil
		}, handler.Owns("v1", "Pod", handler.Rolling()))
		widgets := bed.Widgets(op)
		widgets.Validate("small", refuseBig)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", b.Calls.Note("update"))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
		widgets.OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			r.Declare(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Object.Spec.Color}, Data: map[string]string{"size": r.Object.Spec.Size}})
			return r.Object.Spec.Size, nil
		}, handler.Owns("v1", "ConfigMap"))
	})
	b.Contains(create(b, b.Widgets, "refused", "spec: {size: big}"), "too big")
	b.Equal("converted", v3.Field("d", "spec.megs"), "2000")

	b.Widgets.Create("w", "spec: {size: 1G, color: red}")
	b.Widgets.AwaitReady("w", "True")
	maps.Patch("red", "data: {size: drifted}")
	maps.Await("red", "data.size", "1G")
	b.Widgets.Patch("w", "spec: {size: 2G, color: blue}")
	b.Widgets.Await("w", "status.sync", "2G")
	maps.Await("blue", "data.size", "2G")
	maps.AwaitGone("red")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("create w 1G", "update w 2G", "delete w 2G")

	// Pods have no generation yet, so only the image in their status shows an update.
	gadgets, pods := b.Objects("example.com/v1", "Gadget"), b.Objects("v1", "Pod")
	runs := func(name, image string) {
		b.Eventually(name+" to have "+image, func() bool { return strings.Contains(pods.Field(name, "spec.containers"), image) })
		pods.PatchStatus(name, "{phase: Running, conditions: [{type: Ready, status: 'True'}], containerStatuses: [{name: main, image: '"+image+"'}]}")
	}
	gadgets.Create("g", "spec: {size: 'web:1'}")
	runs("a", "web:1")
	runs("b", "web:1")
	gadgets.Patch("g", "spec: {size: 'web:2'}")
	b.AwaitLog("container main still runs web:1")
	b.Contains(pods.Field("b", "spec.containers"), "web:1")
	runs("a", "web:2")
	runs("b", "web:2")
	b.Equal("warned of the version", strings.Contains(b.Log.String(), "gopf supports"), false)
}
