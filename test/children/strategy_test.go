package children

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestRecreate(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(declaring(b, func(r *bed.Request) []client.Object {
		child := configMap("c", r.Object.Spec.Size)
		child.Immutable, child.Labels = new(true), map[string]string{"color": r.Object.Spec.Color}
		return []client.Object{child}
	}, handler.Owns("v1", "ConfigMap", handler.Recreate())))
	b.Widgets.Create("w", "spec: {size: a, color: red}")
	children.Await("c", "data.size", "a")
	first := children.Field("c", uid)
	children.Patch("c", "metadata: {labels: {color: blue}}")
	children.Await("c", "metadata.labels.color", "red")
	b.Widgets.Patch("w", "spec: {color: not a label}")
	awaitMessage(b, "w", "its replacement is not valid")
	b.Equal("the child after drift and a bad spec", children.Field("c", uid), first)

	b.Widgets.Patch("w", "spec: {size: b, color: red}")
	children.Await("c", "data.size", "b")
	children.Patch("c", "metadata: {finalizers: [example.com/hold]}")
	b.Widgets.Patch("w", "spec: {size: c}")
	awaitMessage(b, "w", "is being deleted")
	children.Patch("c", "metadata: {finalizers: null}")
	children.Await("c", "data.size", "c")
	b.Widgets.AwaitReady("w", "True")
}

func TestRecreateKeepsAChildWhoseDryRunFails(t *testing.T) {
	for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			b := bed.New(t)
			children := b.Objects("v1", "ConfigMap")
			b.Start(declaring(b, colorMaps, handler.Owns("v1", "ConfigMap", handler.Recreate())))
			b.Widgets.Create("w", "spec: {size: a, color: c}")
			children.Await("c", "data.size", "a")
			mend := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if r.URL.Query().Has("dryRun") && strings.HasSuffix(r.URL.Path, "/configmaps") {
					faultproxy.Fail(w, code)
					return
				}
				forward.ServeHTTP(w, r)
			})
			b.Widgets.Patch("w", "spec: {size: b}")
			awaitMessage(b, "w", "a dry run of its replacement failed")
			b.Equal("the child", children.Field("c", "data.size"), "a")
			mend()
			b.Widgets.Patch("w", "spec: {size: c}")
			children.Await("c", "data.size", "c")
		})
	}
}

func TestANewParentVersionKeepsTheChildren(t *testing.T) {
	for name, strategy := range map[string]handler.ChildOption{"recreate": handler.Recreate(), "on delete": handler.UpdateOnDelete()} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			kind, children := "Moved"+b.Namespace[len("test-"):]+"x", b.Objects("v1", "ConfigMap")
			crd := bed.CRD(kind, bed.Anything)
			next := crd.Spec.Versions[0]
			next.Name, next.Storage = "v2", false
			crd.Spec.Versions = append(crd.Spec.Versions, next)
			b.Install(crd)
			b.Objects("example.com/v1", kind).Create("w", "{}")
			uids := map[string]bool{}
			for _, version := range []string{"example.com/v1", "example.com/v2"} {
				run := b.Start(func(op *runtime.Operator) {
					handler.For[bed.Widget](op, version, kind).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
						r.Declare(configMap("c", "a"))
						return nil, nil
					}, handler.Owns("v1", "ConfigMap", strategy))
				})
				b.Eventually("a child of "+version, func() bool { return strings.Contains(children.Field("c", "metadata.ownerReferences"), version) })
				uids[children.Field("c", uid)] = true
				run.Stop()
			}
			b.Equal("children made", len(uids), 1)
		})
	}
}

func TestUpdateOnDelete(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(declaring(b, colorMaps, handler.Owns("v1", "ConfigMap", handler.UpdateOnDelete())))
	b.Widgets.Create("w", "spec: {size: a, color: c}")
	children.Await("c", "data.size", "a")
	b.Widgets.Patch("w", "spec: {size: b}")
	b.Widgets.Await("w", "status.sync", "b")
	b.Equal("size", children.Field("c", "data.size"), "a")
	children.Delete("c")
	children.Await("c", "data.size", "b")
}

type fleet struct {
	*bed.Bed
	pods bed.Objects
}

func (f fleet) start(opts ...handler.ChildOption) *bed.Run {
	return f.Start(declaring(f.Bed, func(r *bed.Request) (pods []client.Object) {
		for _, name := range []string{"a", "b", "c"} {
			pods = append(pods, parse(fmt.Sprintf(
				"{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: main, image: %s}]}}", name, r.Object.Spec.Size))...)
		}
		return pods
	}, handler.Owns("v1", "Pod", append(opts, handler.Rolling(), handler.ReadyCondition("Ready", "True"))...)))
}

func newFleet(t *testing.T) fleet {
	b := bed.New(t)
	b.Eventually("the service account", func() bool { return b.Objects("v1", "ServiceAccount").Get("default") != nil })
	return fleet{b, b.Objects("v1", "Pod")}
}

func (f fleet) setReady(status string, names ...string) {
	for _, name := range names {
		f.pods.PatchStatus(name, fmt.Sprintf("{conditions: [{type: Ready, status: %q, observedGeneration: %d}], containerStatuses: %s}",
			status, f.pods.Get(name).GetGeneration(), f.running(name)))
	}
}

// running is the Pod's containers as a kubelet reports them, which is all that an older server shows of an update.
func (f fleet) running(name string) string {
	var containers []corev1.Container
	f.Must(yaml.Unmarshal([]byte(f.pods.Field(name, "spec.containers")), &containers))
	return fmt.Sprintf("[{name: main, image: 'docker.io/library/%s:latest'}]", containers[0].Image)
}

// expect waits until the rollout stands at a Pod, and checks every image.
func (f fleet) expect(message, images string) {
	f.T.Helper()
	f.Widgets.Await("w", "status.observedGeneration", f.Widgets.Field("w", "metadata.generation"))
	awaitMessage(f.Bed, "w", message)
	var list corev1.PodList
	f.Must(f.Client.List(f.Ctx, &list, client.InNamespace(f.Namespace)))
	var got []string
	for _, pod := range list.Items {
		got = append(got, pod.Spec.Containers[0].Image)
	}
	f.Equal("images", strings.Join(got, " "), images)
}

func TestRolling(t *testing.T) {
	for name, opts := range map[string][]handler.ChildOption{"in place": nil, "recreated": {handler.Recreate()}} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			run := f.start(opts...)
			f.Widgets.Create("w", "spec: {size: v1}")
			f.expect("True Succeeded", "v1 v1 v1")
			f.setReady("True", "a", "b", "c")
			first := f.pods.Field("a", uid)
			f.Widgets.Patch("w", "spec: {size: v2}")
			f.expect("/a: ", "v2 v1 v1")
			f.Equal("recreated", f.pods.Field("a", uid) != first, opts != nil)

			run.Kill()
			f.setReady("True", "a")
			f.start(opts...)
			f.expect("/b: ", "v2 v2 v1")

			// The one that is down is mended first.
			f.Widgets.Patch("w", "spec: {size: v3}")
			f.expect("/b: ", "v2 v3 v1")
			f.setReady("True", "b")
			f.expect("/a: ", "v3 v3 v1")
			f.setReady("True", "a")
			f.expect("True Succeeded", "v3 v3 v3")
		})
	}
}

func TestRollingDoesNotTrustTheCache(t *testing.T) {
	f := newFleet(t)
	f.start()
	f.Widgets.Create("w", "spec: {size: v1}")
	f.expect("True Succeeded", "v1 v1 v1")
	f.setReady("True", "a", "b", "c")
	f.Widgets.Patch("w", "spec: {size: v2}")
	f.expect("/a: ", "v2 v1 v1")
	beforeFirst(f.Bed, "GET", "/pods", func() {
		f.setReady("False", "a")
		f.Calls.Add("down")
	})
	f.setReady("True", "a")
	f.Calls.Await("down", 1)
	f.Widgets.Patch("w", "spec: {count: 1}")
	f.expect("/a: ", "v2 v1 v1")
}

func TestAwaitReadyWaitsForAJobToComplete(t *testing.T) {
	b := bed.New(t)
	jobs := b.Objects("batch/v1", "Job")
	b.Start(declaring(b, fromSpec, handler.Owns("batch/v1", "Job", handler.AwaitReady())))
	for _, name := range []string{"good", "bad"} {
		b.Widgets.Create(name, sized("{apiVersion: batch/v1, kind: Job, spec: {"+template("restartPolicy: Never, "+web(""))+"}}"))
		awaitMessage(b, name, "Job "+b.Namespace+"/"+name+" is not ready: it has not started")
		jobs.PatchStatus(name, `{startTime: "2026-01-01T00:00:00Z", active: 1}`)
		awaitMessage(b, name, "it has not completed")
	}
	jobs.PatchStatus("bad", `{active: 0, failed: 1, conditions: [{type: FailureTarget, status: "True", reason: BackoffLimitExceeded}]}`)
	awaitMessage(b, "bad", "it has failed: BackoffLimitExceeded")
	jobs.PatchStatus("good", `{active: 0, succeeded: 1, completionTime: "2026-01-01T00:01:00Z",
		conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}`)
	b.Widgets.AwaitReady("good", "True")
}

func TestAwaitReady(t *testing.T) {
	b := bed.New(t)
	deployments := b.Objects("apps/v1", "Deployment")
	b.Start(declaring(b, func(r *bed.Request) []client.Object {
		return append(parse(fmt.Sprintf(rewritten, "key"))[:1], configMap("c", r.Object.Spec.Size))
	}, handler.Owns("apps/v1", "Deployment", handler.AwaitReady()),
		handler.Owns("v1", "ConfigMap", handler.AwaitReady(), handler.ReadyWhen(func(c *corev1.ConfigMap) bool { return c.Data["size"] != "bad" }))))
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "False Waiting sync: Deployment "+b.Namespace+"/app is not ready")
	b.Equal("the result", b.Widgets.Field("w", "status.sync"), "a")
	deployments.PatchStatus("app", `{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
		conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`)
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Patch("w", "spec: {size: bad}")
	awaitMessage(b, "w", "does not pass ReadyWhen")
	deployments.PatchStatus("app", "{readyReplicas: 0, availableReplicas: 0}")
	awaitMessage(b, "w", "app is not ready")
}
