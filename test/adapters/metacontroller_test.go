package adapters

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func metaBySpec(c metaCall) {
	c.reply(`{status: {seen: %q}, children: %s}`, metaNames(c.Children["ConfigMap.v1"]), metaConfigMaps(c.spec("names"), c.spec("value")))
}

func TestMetacontrollerStrategies(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"OnDelete", "InPlace", "Recreate"} {
		t.Run(method, func(t *testing.T) {
			b := bed.New(t)
			maps := b.Objects("v1", "ConfigMap")
			newMetaHook(b, metaBySpec).run(metaComposite(metaGenerated, metaSync, metaChildren("configmaps", "method: "+method)))
			parent := b.Widgets.Create("w", `spec: {names: a b, value: one}`)
			b.Widgets.Await("w", "status", `{"observedGeneration":1,"seen":"a,b"}`)
			b.Equal("label", maps.Field("a", "metadata.labels.controller-uid"), string(parent.GetUID()))
			first := maps.Get("a").GetUID()

			b.Widgets.Patch("w", `spec: {names: a, value: two}`)
			b.Widgets.Await("w", "status", `{"observedGeneration":2,"seen":"a"}`)
			b.Equal("recreated", maps.Get("a").GetUID() != first, method == "Recreate")
			b.Equal("left alone", maps.Field("a", "data.value") == "one", method == "OnDelete")
			maps.Delete("a")
			maps.Await("a", "data.value", "two")
		})
	}
}

func metaPods(c metaCall) {
	var pods []string
	for name := range strings.FieldsSeq(c.spec("names")) {
		pods = append(pods, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}`, name, metaPodSpec(c.spec("value"))))
	}
	c.reply(`{status: {seen: %q}, children: [%s]}`, metaNames(c.Children["Pod.v1"]), strings.Join(pods, ", "))
}

func metaPodSpec(image string) string {
	return `{containers: [{name: main, image: ` + image + `, ports: [{containerPort: 80}], resources: {requests: {cpu: 0.5}}}]}`
}

func TestMetacontrollerTakesOverChildren(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"OnDelete", "InPlace", "Recreate", "RollingRecreate"} {
		t.Run(method, func(t *testing.T) {
			b := bed.New(t)
			pods := b.Objects("v1", "Pod")
			parent := b.Widgets.Create("w", `{metadata: {finalizers: [`+metaFinalizer+`]}, spec: {names: kept stale, value: one}}`)
			left := func(name, image string) string {
				return string(pods.Create(name, fmt.Sprintf(`{metadata: {%s, labels: {controller-uid: %q}, annotations: {metacontroller.k8s.io/last-applied-configuration: "{}"}}, spec: %s}`,
					metaOwner(parent), parent.GetUID(), metaPodSpec(image))).GetUID())
			}
			kept, stale, _ := left("kept", "one"), left("stale", "zero"), left("surplus", "one")
			hook, manifest := newMetaHook(b, metaPods), metaComposite(metaGenerated, metaFinalize, metaChildren("pods", "method: "+method))
			run := hook.run(manifest)
			b.Widgets.Await("w", "status.seen", "kept,stale")
			b.Widgets.Settle("w")
			b.Equal("UID", string(pods.Get("kept").GetUID()), kept)
			b.Equal("stale recreated", string(pods.Get("stale").GetUID()) != stale, strings.HasSuffix(method, "Recreate"))
			b.Equal("finalizers", b.Widgets.Get("w").GetFinalizers(), []string{metaOurs})

			run.Stop()
			writes := pods.Writes("kept") + b.Widgets.Writes("w")
			hook.run(manifest)
			b.Widgets.Settle("w")
			b.Equal("writes after a restart", pods.Writes("kept")+b.Widgets.Writes("w"), writes)
		})
	}
}

func TestMetacontrollerDropsAFieldThatMetacontrollerWrote(t *testing.T) {
	b := bed.New(t)
	maps, parent := b.Objects("v1", "ConfigMap"), b.Widgets.Create("w", `spec: {value: "{a: x, b: x}"}`)
	left, err := handler.ParseYAML(fmt.Appendf(nil, `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: %s, %s, labels: {controller-uid: %q}}, data: {a: x, b: x}}`,
		b.Namespace, metaOwner(parent), parent.GetUID()))
	b.Must(err)
	b.Must(b.Client.Create(b.Ctx, left[0], client.FieldOwner("metacontroller")))
	newMetaHook(b, func(c metaCall) {
		c.reply(`children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: %s}]`, c.spec("value"))
	}).run(metaComposite(metaGenerated, metaSync, metaChildren("configmaps", "method: InPlace")))
	b.Widgets.Await("w", "status.observedGeneration", "1")
	maps.Patch("c", `data: {foreign: x}`)
	b.Widgets.Patch("w", `spec: {value: "{a: x}"}`)
	maps.Await("c", "data", `{"a":"x","foreign":"x"}`)
	b.Equal("UID", maps.Get("c").GetUID(), left[0].GetUID())
}

func TestMetacontrollerAdoptsAndReleases(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	orphan := maps.Create("a", `metadata: {labels: {app: demo}}`)
	maps.Create("b", `metadata: {labels: {app: demo}}`)
	maps.Create("other", `metadata: {labels: {app: other}}`)
	newMetaHook(b, func(c metaCall) {
		seen := metaNames(c.Children["ConfigMap.v1"])
		c.reply(`{status: {seen: %q}, children: %s}`, seen, metaConfigMaps(strings.ReplaceAll(seen, ",", " "), ""))
	}).run(metaComposite(metaWidgets, metaSync, metaChildren("configmaps", "")))
	b.Widgets.Create("w", `spec: {}`)
	b.AwaitEvent("w", "spec.selector is empty")
	b.Widgets.Patch("w", `spec: {selector: {matchLabels: {app: demo}}}`)
	b.Widgets.Await("w", "status.seen", "a,b")
	b.Equal("UID", maps.Get("a").GetUID(), orphan.GetUID())
	maps.Patch("b", `metadata: {labels: {app: gone}}`)
	b.Widgets.Await("w", "status.seen", "a")
	b.Equal("owners", len(maps.Get("b").GetOwnerReferences())+len(maps.Get("other").GetOwnerReferences()), 0)
}

func TestMetacontrollerDecorators(t *testing.T) {
	b := bed.New(t)
	services, maps := b.Objects("v1", "Service"), b.Objects("v1", "ConfigMap")
	target := services.Create("s", `{metadata: {labels: {tier: web, old: x}, annotations: {first: "a b/c", second: "a b/c"}}, spec: {clusterIP: None}}`)
	services.Create("plain", `{metadata: {annotations: {first: "a b/c"}}, spec: {clusterIP: None}}`)
	left := maps.Create("first", `{metadata: {`+metaOwner(target)+`, labels: {app: demo}, annotations: {metacontroller.k8s.io/decorator-controller: first}}, data: {value: v}}`)
	maps.Create("foreign", `metadata: {`+metaOwner(target)+`}`)
	decorator := func(name string) string {
		return metaController("DecoratorController", name, metaFinalize, `attachments: [{apiVersion: v1, resource: configmaps, updateStrategy: {method: Recreate}}]`,
			`resources: [{apiVersion: v1, resource: services, labelSelector: {matchLabels: {tier: web}}, annotationSelector: {matchAnnotations: {`+name+`: "a b/c"}}}]`)
	}
	newMetaHook(b, func(c metaCall) {
		name, seen := c.Controller.GetName(), metaNames(c.Attachments["ConfigMap.v1"])
		b.Calls.Add("%s", c.Object.GetName())
		if c.Finalizing {
			c.reply(`{labels: {%s: null}, finalized: %v}`, name, seen == "")
			return
		}
		c.reply(`{labels: {old: null, %s: %q}, status: {loadBalancer: {}, conditions: [{type: Seen, status: "True", reason: Yes1, message: m, lastTransitionTime: "2020-01-01T00:00:00Z"}]}, attachments: %s}`,
			name, seen, metaConfigMaps(name, "v"))
	}).run(decorator("first") + decorator("second"))
	services.Await("s", "metadata.labels", `{"first":"first","second":"second","tier":"web"}`)
	b.Eventually("the status", func() bool { return strings.Contains(services.Field("s", "status"), "Seen") })
	b.Equal("UID", maps.Get("first").GetUID(), left.GetUID())

	services.Patch("s", `metadata: {annotations: {first: null}}`)
	maps.AwaitGone("first")
	services.Settle("s")
	b.Equal("finalizers", services.Get("s").GetFinalizers(), []string{metaOurs})
	b.Equal("labels", services.Field("s", "metadata.labels"), `{"second":"second","tier":"web"}`)
	b.Equal("attachments", []bool{maps.Get("first") != nil, maps.Get("second") != nil, maps.Get("foreign") != nil}, []bool{false, true, true})
	b.Equal("calls for the unselected", len(b.Calls.With("plain")), 0)

	services.Patch("s", `metadata: {annotations: {second: null}}`)
	services.Await("s", "metadata.finalizers", "")
	b.Equal("attachment left", maps.Get("second") != nil, false)
	services.Patch("s", `metadata: {annotations: {first: "a b/c"}}`)
	services.Await("s", "metadata.labels", `{"first":"first","tier":"web"}`)
	b.Equal("finalizers once it matches again", services.Get("s").GetFinalizers(), []string{metaOurs})
}

func TestMetacontrollerCustomize(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) {
			b := bed.New(t)
			elsewhere, secrets := b.NewNamespace("elsewhere"), b.Objects("v1", "Secret")
			rules, want := `{apiVersion: v1, resource: secrets, names: [named]}, {apiVersion: v1, resource: secrets, labelSelector: {matchLabels: {a: b}}}`, "labeled,named"
			if version == "v2" {
				rules = fmt.Sprintf(`{apiVersion: v1, resource: secrets, namespace: %s, names: [named]},
  {apiVersion: v1, resource: secrets, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}`, b.Namespace, elsewhere)
				want = elsewhere + "/labeled," + b.Namespace + "/named"
			}
			newMetaHook(b, func(c metaCall) {
				if c.r.URL.Path == "/customize" {
					b.Calls.Add("customize")
					c.reply(`relatedResources: [%s]`, rules)
				} else {
					c.reply(`status: {seen: %q, present: %v}`, metaNames(c.Related["Secret.v1"]), c.Related["Secret.v1"] != nil && c.Children != nil)
				}
			}).run(metaComposite(metaGenerated, fmt.Sprintf(`hooks: {sync: {version: %s, webhook: {url: "http://example.com/"}}, customize: {version: %[1]s, webhook: {url: "http://example.com/customize"}}}`, version)),
				runtime.WithNamespaces(b.Namespace, elsewhere))
			b.Widgets.Create("w", `spec: {}`)
			b.Widgets.Await("w", "status.present", "true")
			secrets.Create("ignored", `{}`)
			secrets.Create("named", `{}`)
			secrets.Create("labeled", `metadata: {labels: {a: b}}`)
			secrets.In(elsewhere).Create("labeled", `metadata: {labels: {a: b}}`)
			b.Widgets.Await("w", "status.seen", want)
			b.Calls.Are("customize")
		})
	}
}

func TestMetacontrollerClusterScopedParent(t *testing.T) {
	b := bed.New(t)
	planets := b.Objects("example.com/v1", "Planet").In("")
	newMetaHook(b, func(c metaCall) {
		c.reply(`{status: {seen: %q}, children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: %s}}]}`, metaNames(c.Children["ConfigMap.v1"]), b.Namespace)
	}).run(metaComposite(`generateSelector: true, parentResource: {apiVersion: example.com/v1, resource: planets, labelSelector: {matchLabels: {test: `+b.Namespace+`}}}`,
		metaSync, metaChildren("configmaps", "")))
	planets.Create(b.Namespace, `metadata: {labels: {test: `+b.Namespace+`}}`)
	planets.Await(b.Namespace, "status.seen", b.Namespace+"/a")
}

func TestMetacontrollerTriggers(t *testing.T) {
	t.Parallel()
	for _, ignore := range []bool{false, true} {
		t.Run(fmt.Sprint("ignoreStatusChanges=", ignore), func(t *testing.T) {
			b := bed.New(t)
			var after atomic.Int64
			newMetaHook(b, func(c metaCall) {
				b.Calls.Add("sync")
				c.reply(`resyncAfterSeconds: %d`, after.Swap(0))
			}).run(metaComposite(metaSync, fmt.Sprintf(`resyncPeriodSeconds: 7200, parentResource: {apiVersion: example.com/v1, resource: widgets, ignoreStatusChanges: %v}`, ignore)))
			calls := func(want int) {
				t.Helper()
				b.Calls.Await("sync", want)
				b.Widgets.Settle("w")
				b.Equal("calls", len(b.Calls.All()), want)
			}
			after.Store(600)
			b.Widgets.Create("w", `spec: {}`)
			calls(1)
			b.Advance(11 * time.Minute)
			calls(2)
			b.Advance(time.Hour)
			calls(2)
			b.Advance(time.Hour)
			calls(3)
			b.Widgets.PatchStatus("w", `other: 1`)
			if ignore {
				calls(3)
			} else {
				b.Widgets.Await("w", "status.other", "")
			}
		})
	}
}

func TestMetacontrollerShowsAHookItsOwnStatus(t *testing.T) {
	b := bed.New(t)
	newMetaHook(b, func(c metaCall) {
		status, _ := c.Parent.Object["status"].(map[string]any)
		step, _ := status["step"].(int64)
		c.reply(`status: {step: %d}`, min(step+1, 3))
	}).run(metaComposite(metaGenerated, metaSync))
	b.Widgets.Create("w", `spec: {}`)
	b.Widgets.Await("w", "status.step", "3")
}
