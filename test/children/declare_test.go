package children

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// The server adds to, or rewrites, something in each of these.
const rewritten = "\ufeff# a comment\r\n---\r\n" + `
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, finalizers: [], annotations: {}}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}, creationTimestamp: null}
    spec:
      hostNetwork: false
      volumes: [{name: v, emptyDir: {}}]
      containers:
      - name: main
        image: a
        args: [one]
        env: [{name: EMPTY, value: ""}]
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        resources: {limits: {cpu: 0.5, memory: 1024Mi}}
status: {replicas: 3}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: a}, clusterIP: "", ports: [{port: 80}]}
---
apiVersion: v1
kind: Secret
metadata: {name: app}
stringData: {%s: hunter2hunter2}
`

func startRewritten(b *bed.Bed) *bed.Run {
	return b.Start(declaring(b, func(r *bed.Request) []client.Object { return parse(fmt.Sprintf(rewritten, r.Object.Spec.Size)) },
		handler.Owns("apps/v1", "Deployment"), handler.Owns("v1", "Service"), handler.Owns("v1", "Secret")))
}

func TestASettledFamilyCostsNoWrites(t *testing.T) {
	b := bed.New(t)
	deployments, secrets := b.Objects("apps/v1", "Deployment"), b.Objects("v1", "Secret")
	run := startRewritten(b)
	b.Widgets.Create("w", "spec: {size: first}")
	b.Widgets.AwaitReady("w", "True")
	b.Widgets.Settle("w")
	before := writes(b)

	// An autoscaler, an injector and the Deployment's controller do their work.
	deployment := deployments.Get("app")
	b.Must(b.Client.Patch(b.Ctx, deployment, client.RawPatch("application/strategic-merge-patch+json",
		[]byte(`{"spec":{"replicas":7,"template":{"spec":{"containers":[{"name":"sidecar","image":"s"}]}}}}`))))
	deployments.PatchStatus("app", "replicas: 7")
	b.Calls.Await("sync", 2)
	b.Widgets.Settle("w")
	run.Stop()
	calls := len(b.Calls.All())
	startRewritten(b)
	b.Calls.Await("sync", calls+1)
	b.Widgets.Settle("w")
	b.Equal("writes", writes(b), before)

	b.Widgets.Patch("w", "spec: {size: second}")
	secrets.Await("app", "data", `{"second":"aHVudGVyMmh1bnRlcjI="}`)
	if metadata := secrets.Field("app", "metadata"); strings.Contains(metadata, "hunter2") || strings.Contains(metadata, "aHVudGVy") {
		t.Errorf("the value is in %s", metadata)
	}
}

func TestAChangeInMidCallLeavesReadyAlone(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			r.Declare(configMap("c", ""))
			for ctx.Err() == nil {
				seen, err := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
				if len(seen) == 0 || seen[0].Labels["hold"] == "" {
					b.Calls.Add("done")
					return nil, err
				}
				b.Calls.Add("held")
				time.Sleep(10 * time.Millisecond)
			}
			return nil, ctx.Err()
		}, ownsMaps)
	})
	b.Widgets.Create("w", "{}")
	b.Calls.Await("done", 2)
	b.Widgets.Settle("w")
	before := writes(b)
	children.Patch("c", "metadata: {labels: {hold: x}}")
	b.Calls.Await("held", 1)
	children.Patch("c", "metadata: {labels: {hold: null}}")
	b.Calls.Await("done", 4)
	b.Widgets.Settle("w")
	b.Equal("writes", writes(b), before)
}

func TestDriftIsRepaired(t *testing.T) {
	b := bed.New(t)
	deployments, services := b.Objects("apps/v1", "Deployment"), b.Objects("v1", "Service")
	run := startRewritten(b)
	parent := b.Widgets.Create("w", "spec: {size: first}")
	b.Widgets.AwaitReady("w", "True")
	const containers = "spec.template.spec.containers"
	want := deployments.Field("app", containers)
	deployments.Patch("app", "spec: {replicas: 7}")
	for _, edit := range []string{
		`{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"b"}`,
		`{"op":"add","path":"/spec/template/spec/containers/0/args/-","value":"two"}`,
		`{"op":"remove","path":"/spec/template/spec/containers/0/ports/1"}`,
		`{"op":"remove","path":"/spec/template/spec/containers/0/resources"}`,
	} {
		b.Must(b.Client.Patch(b.Ctx, deployments.Get("app"), client.RawPatch("application/json-patch+json", []byte("["+edit+"]"))))
		deployments.Await("app", containers, want)
	}
	b.Equal("the autoscaler's replicas", deployments.Field("app", "spec.replicas"), "7")

	services.Patch("app", "spec: {selector: {more: x}}")
	services.Await("app", "spec.selector", `{"app":"a"}`)
	services.Patch("app", "metadata: {labels: null, annotations: null}")
	services.Await("app", parentLabel, string(parent.GetUID()))
	services.Patch("app", "metadata: {ownerReferences: null}")
	b.Eventually("the owner reference", func() bool { return len(services.Get("app").GetOwnerReferences()) == 1 })
	services.Delete("app")
	services.Await("app", "spec.selector", `{"app":"a"}`)

	release := b.Proxy.HoldWatches()
	services.Delete("app")
	b.Proxy.ExpireWatches()
	release()
	services.Await("app", "spec.selector", `{"app":"a"}`)

	run.Stop()
	services.Patch("app", "spec: {selector: {app: b}}")
	startRewritten(b)
	services.Await("app", "spec.selector", `{"app":"a"}`)
}

func TestDriftInACustomResource(t *testing.T) {
	b := bed.New(t)
	gadgets := b.Objects("example.com/v1", "Gadget")
	b.Start(declaring(b, func(*bed.Request) []client.Object {
		return parse("{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}, spec: {a: {b: 1}, empty: {}, list: [x]}}")
	}, handler.Owns("example.com/v1", "Gadget")))
	b.Widgets.Create("w", "{}")
	edits := []string{"a: {b: 2}", "a: {b: null}", "a: null", "empty: null", "list: [x, z]"}
	for _, edit := range edits {
		gadgets.Await("g", "spec", `{"a":{"b":1},"empty":{},"list":["x"]}`)
		gadgets.Patch("g", "spec: {"+edit+"}")
	}
	gadgets.Await("g", "spec.list", `["x"]`)
	b.Widgets.Patch("w", "spec: {size: a}")
	b.Widgets.Await("w", "status.sync", "a")
	b.Equal("writes", gadgets.Writes("g"), 1+len(edits))
}

func TestStoredMarks(t *testing.T) {
	b := bed.New(t)
	b.Start(declaring(b, colorMaps, ownsMaps))
	parent := b.Widgets.Create(strings.Repeat("long", 60), "spec: {color: c}")
	b.Widgets.Settle(parent.GetName())
	child := b.Objects("v1", "ConfigMap").Get("c")
	b.Equal("labels", child.GetLabels(), map[string]string{"test.example.com/gopf-parent": string(parent.GetUID())})
	b.Equal("annotations", slices.Sorted(maps.Keys(child.GetAnnotations())), []string{"test.example.com/gopf-applied", "test.example.com/gopf-declared-by"})
	b.Equal("handler", child.GetAnnotations()["test.example.com/gopf-declared-by"], "sync")
	b.Equal("manager", child.GetManagedFields()[0].Manager, bed.Name)
	for _, request := range b.Proxy.Requests() {
		if request.Method == "GET" && strings.HasSuffix(request.Path, "/configmaps") {
			b.Equal("the cache's selector", request.Query.Get("labelSelector"), "test.example.com/gopf-parent")
			b.Contains(request.Path, "/namespaces/"+b.Namespace+"/")
		}
	}
}

func TestPruning(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	register := func(id string, opts ...handler.Option) func(*runtime.Operator) {
		return func(op *runtime.Operator) {
			widgets := bed.Widgets(op, ownsMaps)
			widgets.OnCreate("make", func(ctx context.Context, r *bed.Request) (any, error) {
				return nil, r.Apply(ctx, configMap("applied", ""))
			})
			widgets.OnSync("other", func(_ context.Context, r *bed.Request) (any, error) {
				r.Declare(configMap("others", ""))
				return nil, nil
			})
			widgets.OnSync(id, func(ctx context.Context, r *bed.Request) (any, error) {
				if r.Object.Spec.Size != "silent" {
					r.Declare(colorMaps(r)...)
				}
				switch r.Object.Spec.Size {
				case "fail":
					return nil, errors.New("broken")
				case "wait":
					return nil, handler.Wait(time.Hour, "later")
				case "twice":
					r.Declare(configMap("x", ""), configMap("x", ""))
				case "unowned":
					r.Declare(parse("{apiVersion: v1, kind: Secret, metadata: {name: s}}")...)
				case "nameless":
					r.Declare(configMap("", ""))
				case "nil":
					r.Declare((*corev1.ConfigMap)(nil))
				case "taken":
					r.Declare(configMap("others", ""))
				}
				seen, err := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
				names := r.Object.Spec.Size
				for _, child := range seen {
					names += " " + child.Name
				}
				return names, err
			}, opts...)
		}
	}
	run := b.Start(register("sync"))
	b.Widgets.Create("w", "spec: {size: s, color: a b}")
	b.Widgets.Await("w", "status.sync", "s a applied b")
	b.Widgets.Patch("w", "spec: {color: a}")
	b.Widgets.Await("w", "status.sync", "s a applied")
	children.AwaitGone("b")

	kept := children.Field("a", uid)
	for size, message := range map[string]string{
		"fail": "broken", "wait": "later", "twice": "declared twice", "unowned": `add handler.Owns("v1", "Secret")`,
		"nameless": "no metadata.name", "nil": "a child is nil", "taken": `declared by the handler "other" too`, "silent": "True Succeeded",
	} {
		b.Widgets.Patch("w", "spec: {color: null, size: "+size+"}")
		b.Widgets.Await("w", "status.observedGeneration", b.Widgets.Field("w", "metadata.generation"))
		awaitMessage(b, "w", message)
		b.Equal("the child after "+size, children.Field("a", uid), kept)
	}

	run.Stop()
	b.Widgets.Patch("w", "spec: {size: none}")
	b.Start(register("renamed", handler.Formerly("sync")))
	b.Widgets.Await("w", "status.renamed", "none applied")
	b.Equal("what is left", []bool{children.Get("a") != nil, children.Get("applied") != nil, children.Get("others") != nil}, []bool{false, true, true})
}

func TestPruningSparesAReplacement(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(declaring(b, colorMaps, ownsMaps))
	b.Widgets.Create("w", "spec: {size: a, color: c}")
	children.Await("c", "data.size", "a")
	beforeFirst(b, "DELETE", "/configmaps/c", func() {
		children.Delete("c")
		children.Create("c", "data: {size: theirs}")
	})
	b.Widgets.Patch("w", "spec: {size: b, color: null}")
	b.Widgets.Await("w", "status.sync", "b")
	b.Equal("the replacement", children.Field("c", "data.size"), "theirs")
}

func TestOwnWritesAreSeenBeforeTheWatchHasThem(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("sync")
			seen, err := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
			r.Declare(colorMaps(r)...)
			return len(seen), errors.Join(err, gate.Pass(ctx))
		}, ownsMaps)
	})
	b.Widgets.Create("w", "spec: {color: a b}")
	b.Calls.Await("sync", 1)
	defer b.Proxy.HoldWatches()()
	gate.Open()
	b.Widgets.Await("w", "status.sync", "2")
	b.Equal("writes", b.Objects("v1", "ConfigMap").Writes("a"), 1)
}

func TestEchoesDoNotCutABackoffShort(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s", r.Object.Name)
			if err := r.Apply(ctx, configMap(r.Object.Name, rand.Text())); err != nil || r.Object.Name == "later" {
				return nil, err
			}
			return nil, errors.New("broken")
		}, ownsMaps, handler.Backoff(time.Hour, time.Hour))
	})
	b.Widgets.Create("failing", "{}")
	b.Widgets.AwaitReady("failing", "False Retrying")
	// The watch is in order, so once it has told of this deletion the echo has come.
	b.Widgets.Create("later", "{}")
	b.Widgets.AwaitReady("later", "True")
	b.Objects("v1", "ConfigMap").Delete("later")
	b.Calls.Await("later", 2)
	b.Calls.Are("failing", "later", "later")
}

func TestAdoptionBySelector(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	children.Create("old", "metadata: {labels: {app: w}}")
	children.Create("unrelated", "metadata: {labels: {app: x}}")
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			seen, err := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
			if r.Object.Spec.Size == "none" {
				r.Declare()
			}
			return len(seen), err
		}, handler.Owns("v1", "ConfigMap", handler.AdoptMatching(func(w *bed.Widget) (labels.Selector, error) { return labels.Parse(w.Spec.Color) })))
	})
	b.Widgets.Create("greedy", "{}")
	awaitMessage(b, "greedy", "would take every ConfigMap")
	parent := b.Widgets.Create("w", "spec: {color: app=w}")
	b.Widgets.Await("w", "status.sync", "1")
	children.Create("new", "metadata: {labels: {app: w}}")
	b.Widgets.Await("w", "status.sync", "2")
	b.Equal("owner", children.Get("new").GetOwnerReferences()[0].UID, parent.GetUID())

	children.Patch("old", "metadata: {labels: {app: free}}")
	b.Widgets.Await("w", "status.sync", "1")
	b.Widgets.Patch("w", "spec: {size: none}")
	children.AwaitGone("new")
	b.Equal("the released one", children.Field("old", "metadata.labels")+children.Field("old", "metadata.ownerReferences"), `{"app":"free"}`)
	b.Equal("writes to the unrelated one", children.Writes("unrelated"), 0)
}

func TestAFightIsSlowedDown(t *testing.T) {
	b := bed.New(t)
	children := b.Objects("v1", "ConfigMap")
	b.Start(declaring(b, colorMaps, ownsMaps))
	b.Widgets.Create("w", "spec: {size: ours, color: c}")
	children.Await("c", "data.size", "ours")
	b.Eventually("the operator to hold back", func() bool {
		children.Patch("c", "data: {size: theirs}")
		return strings.Contains(b.Widgets.Ready("w"), "slowed down")
	})
	b.Contains(b.AwaitEvent("w", "Warning ChildUnstable"), "another writer keeps changing data.size")
	b.Advance(time.Minute)
	children.Await("c", "data.size", "ours")
}

func TestAChildThatAlwaysDiffersIsSlowedDown(t *testing.T) {
	for name, opts := range map[string][]handler.ChildOption{"in place": nil, "recreated": {handler.Recreate()}} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			b.Start(func(op *runtime.Operator) {
				bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
					r.Declare(configMap("c", rand.Text()))
					_, err := handler.Children[corev1.ConfigMap](ctx, r, "v1", "ConfigMap")
					return nil, err
				}, handler.Owns("v1", "ConfigMap", opts...))
			})
			b.Widgets.Create("w", "{}")
			b.Contains(b.AwaitEvent("w", "Warning ChildUnstable"), "data.size differs on every call")
		})
	}
}

func TestManyEditsAreNotSlowedDown(t *testing.T) {
	b := bed.New(t)
	b.Start(declaring(b, colorMaps, ownsMaps))
	b.Widgets.Create("w", "spec: {color: c}")
	for i := range 12 {
		b.Widgets.Patch("w", fmt.Sprintf("spec: {size: s%d}", i))
		b.Objects("v1", "ConfigMap").Await("c", "data.size", fmt.Sprintf("s%d", i))
	}
	b.Equal("warned", strings.Contains(b.Log.String(), "slowed down"), false)
}

func TestMistakesInOptions(t *testing.T) {
	op := runtime.New(bed.Name, runtime.WithConfig(bed.Sandbox.Config))
	nothing := func(context.Context, *bed.Request) (any, error) { return nil, nil }
	widgets := bed.Widgets(op)
	widgets.OnEvent("a", nothing, ownsMaps)
	widgets.OnCreate("b", nothing, handler.Watches("v1", "Secret"))
	widgets.OnSync("c", nothing, handler.Owns("Deployment", "apps/v1"), handler.Watches("v1", "Secret", handler.OnlyLabeled("a b")),
		handler.Owns("v1", "Pod", handler.Rolling(), handler.UpdateOnDelete()), handler.Owns("v1", "Pod", handler.ReadyCondition("Ready", "True")),
		handler.Owns("v1", "Pod", handler.AdoptMatching(func(*corev1.Pod) (labels.Selector, error) { return nil, nil })))
	widgets.OnSync("d", nothing, handler.Finalizes(), handler.BestEffort())
	got := fmt.Sprint(op.Run(t.Context()))
	for _, want := range []string{
		"no meaning for event", "no meaning for create", "not an apiVersion and a kind", "not a selector",
		"both Rolling and UpdateOnDelete", "nothing waits for it", "its function is for v1.Pod", "BestEffort would let go",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}
