package children

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

var (
	ownsDeployments = handler.Owns("apps/v1", "Deployment")
	ownsServices    = handler.Owns("v1", "Service")
)

func sized(manifest string) string { return fmt.Sprintf("spec: {size: %q}", manifest) }

func deployment(pod string) string { return fmt.Sprintf(workloads[0].format, pod) }

func TestOthersFieldsGoOnlyIfThatMakesTheChildValid(t *testing.T) {
	b := bed.New(t)
	services := b.Objects("v1", "Service")
	b.Start(declaring(b, fromSpec, ownsServices))
	b.Widgets.Create("w", sized(service(httpPort)))
	b.Widgets.AwaitReady("w", "True")
	editByHand(b, services.Get("w"), "/spec", "add /ports/- {name: metrics, port: 90}")
	before := services.Field("w", "metadata.resourceVersion")

	b.Widgets.Patch("w", sized(service("sessionAffinity: Wrong, ports: [{name: metrics, port: 80}]")))
	awaitMessage(b, "w", `Unsupported value: "Wrong"`)
	b.Equal("the version after a bad declaration", services.Field("w", "metadata.resourceVersion"), before)

	b.Widgets.Patch("w", sized(service("ports: [{name: metrics, port: 80}]")))
	services.Await("w", "spec.ports", `[{"name":"metrics","port":80,"protocol":"TCP","targetPort":80}]`)
	b.Contains(b.AwaitEvent("w", "Warning FieldsRemoved"), "spec.ports.1")
}

func TestALikeItemOfAnothersIsNotTakenForOursRenamed(t *testing.T) {
	b := bed.New(t)
	deployments := b.Objects("apps/v1", "Deployment")
	run := b.Start(declaring(b, fromSpec, ownsDeployments))
	for _, name := range []string{"edited", "applied"} {
		b.Widgets.Create(name, sized(deployment(web("")+", imagePullSecrets: [{name: ours}]")))
		b.Widgets.AwaitReady(name, "True")
	}
	const pod, both = "/spec/template/spec", `[{"name":"theirs"},{"name":"ours"}]`
	editByHand(b, deployments.Get("edited"), pod, "add /imagePullSecrets/- {name: theirs}")
	editByHand(b, deployments.Get("edited"), pod, "remove /imagePullSecrets/0")
	deployments.Await("edited", "spec.template.spec.imagePullSecrets", both)

	run.Stop()
	b.Must(b.Client.Patch(b.Ctx, deployments.Get("applied"), client.RawPatch(types.ApplyPatchType,
		[]byte("{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {imagePullSecrets: [{name: theirs}]}}}}")), client.FieldOwner("injector")))
	editByHand(b, deployments.Get("applied"), pod, "replace /imagePullSecrets [{name: theirs}]")
	b.Start(declaring(b, fromSpec, ownsDeployments))
	deployments.Await("applied", "spec.template.spec.imagePullSecrets", both)
}

func TestTheOnlyItemUnderAMapsKeyIsPutBackWhenRenamed(t *testing.T) {
	b := bed.New(t)
	b.Install(crdWithSpec("Pool", `{type: object, properties: {groups: {type: object, additionalProperties: {type: object, properties: {
		ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port], items: {`+toggleFields+`}}}}}}}`))
	pools := b.Objects("example.com/v1", "Pool")
	b.Start(declaring(b, fromSpec, handler.Owns("example.com/v1", "Pool")))
	b.Widgets.Create("w", sized("{apiVersion: example.com/v1, kind: Pool, spec: {groups: {a: {ports: [{port: 80}]}}}}"))
	b.Widgets.AwaitReady("w", "True")
	want := pools.Field("w", "spec")
	editByHand(b, pools.Get("w"), "/spec/groups/a", "replace /ports/0/port 81")
	pools.Await("w", "spec", want)
}

func TestARepairedValueCostsOneRequest(t *testing.T) {
	b := bed.New(t)
	deployments := b.Objects("apps/v1", "Deployment")
	b.Start(declaring(b, fromSpec, ownsDeployments))
	b.Widgets.Create("w", sized(deployment(web("env: [{name: A, value: a}]"))))
	b.Widgets.Settle("w")
	want, before := deployments.Field("w", "spec"), len(b.Proxy.Requests())
	editByHand(b, deployments.Get("w"), "/spec/template/spec", "replace /containers/0/env/0/value b")
	deployments.Await("w", "spec", want)
	var methods []string
	for _, r := range b.Proxy.Requests()[before:] {
		if strings.HasSuffix(r.Path, "/deployments/w") {
			methods = append(methods, r.Method)
		}
	}
	b.Equal("requests", methods, []string{http.MethodPatch})
}

func TestARepairThatIsCutShortIsFinishedInOneChange(t *testing.T) {
	b := bed.New(t)
	deployments := b.Objects("apps/v1", "Deployment")
	run := b.Start(declaring(b, fromSpec, ownsDeployments))
	b.Widgets.Create("w", sized(deployment(web("env: [{name: A, value: a}]"))))
	b.Widgets.AwaitReady("w", "True")
	want := deployments.Field("w", "spec")
	mend := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("Content-Type") == string(types.ApplyPatchType) {
			faultproxy.Fail(w, http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	})
	editByHand(b, deployments.Get("w"), "/spec/template/spec", "replace /containers/0/env/0/name B")
	b.Widgets.AwaitReady("w", "False Retrying")
	run.Kill()
	mend()
	b.Advance(bed.Patience)
	b.Start(declaring(b, fromSpec, ownsDeployments))
	deployments.Await("w", "spec", want)
	b.Equal("generation", deployments.Field("w", "metadata.generation"), "3")
}

func TestAnOrderThatAdmissionImposesIsNotFought(t *testing.T) {
	b := bed.New(t)
	deployments := b.Objects("apps/v1", "Deployment")
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("Content-Type") == string(types.ApplyPatchType) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`{"name":"B"},{"name":"A"}`), []byte(`{"name":"A"},{"name":"B"}`))))
		}
		forward.ServeHTTP(w, r)
	})
	b.Start(declaring(b, fromSpec, handler.Owns("apps/v1", "Deployment", handler.Recreate())))
	b.Widgets.Create("w", sized(deployment(web("env: [{name: B}, {name: A}]"))))
	b.Widgets.AwaitReady("w", "True")
	for i := range 3 {
		b.Widgets.Patch("w", fmt.Sprintf("spec: {count: %d}", i+1))
		b.Widgets.Settle("w")
	}
	b.Equal("writes: the creation and one try", deployments.Writes("w"), 2)
}

func TestOnlyAtCreation(t *testing.T) {
	for name, opts := range map[string][]handler.ChildOption{"in place": nil, "recreated": {handler.Recreate()}, "rolling": {handler.Rolling()}, "applied": nil} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			deployments := b.Objects("apps/v1", "Deployment")
			start := func(more ...handler.ChildOption) *bed.Run {
				return b.Start(func(op *runtime.Operator) {
					bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
						b.Calls.Add("sync")
						if name == "applied" {
							return nil, r.Apply(ctx, fromSpec(r)[0])
						}
						r.Declare(fromSpec(r)...)
						return nil, nil
					}, handler.Owns("apps/v1", "Deployment", append(more, opts...)...))
				})
			}
			declare := func(fields string) {
				b.Widgets.Patch("w", sized(workload("Deployment", fields)))
				b.Widgets.Settle("w")
			}
			run := start()
			b.Widgets.Create("w", sized(workload("Deployment", "replicas: 2")))
			b.Widgets.AwaitReady("w", "True")
			run.Stop()
			first, calls := deployments.Field("w", uid), len(b.Calls.All())

			start(handler.OnlyAtCreation("spec.replicas"))
			b.Calls.Await("sync", calls+1)
			b.Widgets.Settle("w")
			b.Equal("writes for adding the option", deployments.Writes("w"), 1)
			declare("replicas: 3")
			declare("")
			b.Equal("after new values", deployments.Field("w", "spec.replicas")+" "+deployments.Field("w", uid), "2 "+first)

			writes := deployments.Writes("w")
			deployments.Patch("w", "spec: {replicas: 7}")
			declare("replicas: 4")
			b.Equal("writes after scaling", deployments.Writes("w"), writes)
			declare("replicas: 4, paused: true")
			want := map[bool]string{false: "7 true", true: "4 true"}[name == "recreated"]
			b.Equal("after another change", deployments.Field("w", "spec.replicas")+" "+deployments.Field("w", "spec.paused"), want)
		})
	}
}

func TestOnlyAtCreationKeepsAGeneratedValueAndPartOfAnAtomicMap(t *testing.T) {
	b := bed.New(t)
	secrets, services := b.Objects("v1", "Secret"), b.Objects("v1", "Service")
	b.Start(declaring(b, func(r *bed.Request) []client.Object {
		secret := &corev1.Secret{StringData: map[string]string{"password": rand.Text(), "size": r.Object.Spec.Size}}
		secret.Name = "s"
		return []client.Object{secret, named("s", service(httpPort+", selector: {track: blue, size: "+r.Object.Spec.Size+"}"))}
	}, handler.Owns("v1", "Secret", handler.OnlyAtCreation("stringData.password")), handler.Owns("v1", "Service", handler.OnlyAtCreation("spec.selector.track"))))
	b.Widgets.Create("w", "spec: {size: a}")
	b.Widgets.AwaitReady("w", "True")
	password := secrets.Field("s", "data.password")
	services.Patch("s", "spec: {selector: {track: green}}")
	b.Widgets.Patch("w", "spec: {size: b}")
	services.Await("s", "spec.selector", `{"size":"b","track":"green"}`)
	b.Equal("data", secrets.Field("s", "data"), `{"password":"`+password+`","size":"Yg=="}`)
	b.Equal("writes", secrets.Writes("s"), 2)
}

func TestOnlyAtCreationRefusesBadPaths(t *testing.T) {
	b := bed.New(t)
	for path, want := range map[string]string{
		"spec.ports[0].port": "name the whole list", "": "path is empty", "metadata.labels": "name single labels", "kind": "has to keep",
		`metadata.labels["test.example.com/gopf-parent"]`: "of your own",
	} {
		op := runtime.New(bed.Name, runtime.WithConfig(bed.Sandbox.Config))
		declaring(b, fromSpec, handler.Owns("v1", "Service", handler.OnlyAtCreation(path)))(op)
		if got := fmt.Sprint(op.Run(t.Context())); !strings.Contains(got, "OnlyAtCreation") || !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %q", path, got, want)
		}
	}
	b.Start(declaring(b, fromSpec, handler.Owns("v1", "Service", handler.OnlyAtCreation("spec.ports.0.port"))))
	b.Widgets.Create("w", sized(service(httpPort)))
	awaitMessage(b, "w", "name the whole list, spec.ports")
}
