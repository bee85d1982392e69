package adapters

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/adapter/metacontroller"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const metaSelected = `generateSelector: true, parentResource: {apiVersion: example.com/v1, resource: widgets, labelSelector: {matchLabels: {use: it}}}`

// metaDrain removes one child per call once it is finalizing.
func metaDrain(b *bed.Bed) func(metaCall) {
	return func(c metaCall) {
		seen := metaNames(c.Children["ConfigMap.v1"])
		if !c.Finalizing {
			metaBySpec(c)
			return
		}
		b.Calls.Add("%s %s", c.r.URL.Path, seen)
		_, rest, _ := strings.Cut(seen, ",")
		c.reply(`{children: %s, finalized: %v}`, metaConfigMaps(strings.ReplaceAll(rest, ",", " "), ""), seen == "")
	}
}

func TestMetacontrollerFinalizes(t *testing.T) {
	b := bed.New(t)
	newMetaHook(b, metaDrain(b)).run(metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "")))
	b.Widgets.Create("w", `spec: {names: a b}`)
	b.Widgets.Await("w", "status.seen", "a,b")
	b.Widgets.Settle("w")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
	b.Calls.Are("/finalize a,b", "/finalize b", "/finalize ")
}

func TestMetacontrollerFinishesADeletionUnderWay(t *testing.T) {
	b := bed.New(t)
	parent := b.Widgets.Create("w", `{metadata: {finalizers: [`+metaFinalizer+`, example.com/other]}}`)
	b.Objects("v1", "ConfigMap").Create("a", fmt.Sprintf(`metadata: {%s, labels: {controller-uid: %q}}`, metaOwner(parent), parent.GetUID()))
	b.Widgets.Delete("w")
	newMetaHook(b, metaDrain(b)).run(metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "method: Recreate")))
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/other"]`)
	b.Widgets.Settle("w")
	b.Calls.Are("/finalize a", "/finalize ")
}

func TestMetacontrollerDropsTheFinalizerWithoutAHook(t *testing.T) {
	b := bed.New(t)
	for _, name := range []string{"stays", "goes"} {
		b.Widgets.Create(name, `{metadata: {finalizers: [`+metaFinalizer+`]}}`)
	}
	b.Widgets.Delete("goes")
	newMetaHook(b, metaBySpec).run(metaComposite(metaGenerated, metaSync))
	b.Widgets.AwaitGone("goes")
	b.Widgets.Await("stays", "metadata.finalizers", "")
}

func TestMetacontrollerLeavesChildrenToAForegroundDeletion(t *testing.T) {
	b := bed.New(t)
	maps := b.Objects("v1", "ConfigMap")
	newMetaHook(b, func(c metaCall) {
		c.reply(`{status: {seen: %q, finalizing: %v}, children: %s}`, metaNames(c.Children["ConfigMap.v1"]), c.Finalizing, metaConfigMaps("held "+c.spec("names"), ""))
	}).run(metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "")))
	parent := b.Widgets.Create("w", `spec: {names: a}`)
	b.Widgets.Await("w", "status.seen", "a,held")
	maps.Patch("held", `metadata: {finalizers: [example.com/other]}`)
	b.Must(b.Client.Delete(b.Ctx, parent, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	b.Widgets.Await("w", "status.seen", "held")
	b.Widgets.Settle("w")
	b.Equal("finalizing", b.Widgets.Field("w", "status.finalizing"), "true")
	b.Equal("child remade", maps.Get("a") != nil, false)
}

func TestMetacontrollerFinalizesWhatLeftTheSelectorWhileItWasDown(t *testing.T) {
	b := bed.New(t)
	hook, manifest := newMetaHook(b, metaDrain(b)), metaComposite(metaSelected, metaFinalize, metaChildren("configmaps", ""))
	run := hook.run(manifest)
	b.Widgets.Create("w", `{metadata: {labels: {use: it}}, spec: {names: a}}`)
	b.Widgets.Await("w", "status.seen", "a")
	run.Stop()
	b.Widgets.Patch("w", `metadata: {labels: {use: null}}`)
	parent := b.Widgets.Create("left", `metadata: {finalizers: [`+metaFinalizer+`]}`)
	b.Objects("v1", "ConfigMap").Create("b", fmt.Sprintf(`metadata: {%s, labels: {controller-uid: %q}}`, metaOwner(parent), parent.GetUID()))
	hook.run(manifest)
	b.Widgets.Await("w", "metadata.finalizers", "")
	b.Widgets.Await("left", "metadata.finalizers", "")
	b.Equal("calls", slices.Compact(slices.Sorted(slices.Values(b.Calls.All()))), []string{"/finalize ", "/finalize a", "/finalize b"})
}

func TestMetacontrollerLetsGoOnceTheFinalizeHookIsRemoved(t *testing.T) {
	b := bed.New(t)
	hook := newMetaHook(b, metaBySpec)
	run := hook.run(metaComposite(metaGenerated, metaFinalize))
	b.Widgets.Create("w", `spec: {}`)
	b.Widgets.Await("w", "metadata.finalizers", `["`+metaOurs+`"]`)
	run.Stop()
	hook.run(metaComposite(metaGenerated, metaSync))
	b.Widgets.Await("w", "metadata.finalizers", "")
}

func TestMetacontrollerCountsStuckDeletions(t *testing.T) {
	b := bed.New(t)
	name := b.Namespace + ".example.com" // the registry is the whole process's
	stuck := func(want float64) {
		t.Helper()
		b.Eventually(fmt.Sprint(want, " stuck deletions"), func() bool {
			families, err := ctrlmetrics.Registry.Gather()
			b.Must(err)
			for _, family := range families {
				for _, series := range family.GetMetric() {
					if family.GetName() == "gopf_objects_stuck_deleting" && strings.Contains(series.String(), `"`+name+`"`) {
						return series.GetGauge().GetValue() == want
					}
				}
			}
			return false
		})
	}
	b.Widgets.Create("former", `metadata: {finalizers: [`+metaFinalizer+`]}`)
	b.Widgets.Delete("former")
	newMetaHook(b, func(c metaCall) {
		if c.Finalizing && c.spec("mended") == "" {
			c.w.WriteHeader(http.StatusInternalServerError)
		}
		c.reply(`finalized: true`)
	}).runAs(name, metaComposite(metaGenerated, metaFinalize))
	b.Widgets.Create("own", `spec: {}`)
	b.Widgets.Await("own", "status.observedGeneration", "1")
	b.Widgets.Delete("own")
	stuck(2)
	for _, widget := range []string{"former", "own"} {
		b.Widgets.Patch(widget, `spec: {mended: now}`)
		b.Widgets.AwaitGone(widget)
	}
	stuck(0)
}

func TestMetacontrollerFinalizedParentGoesDespiteItsChildren(t *testing.T) {
	b := bed.New(t)
	newMetaHook(b, func(c metaCall) {
		if c.Finalizing {
			c.reply(`{finalized: true, children: %s}`, metaConfigMaps("Not_Valid", ""))
		} else {
			metaBySpec(c)
		}
	}).run(metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "")))
	b.Widgets.Create("w", `spec: {}`)
	b.Widgets.Await("w", "status.observedGeneration", "1")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
}

func TestMetacontrollerFinalizesWithDistantChildren(t *testing.T) {
	b := bed.New(t)
	elsewhere := b.NewNamespace("elsewhere")
	maps := b.Objects("v1", "ConfigMap").In(elsewhere)
	newMetaHook(b, func(c metaCall) {
		c.reply(`{finalized: %v, children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: %s}, data: {finalizing: "%v"}}]}`, c.spec("done") != "", elsewhere, c.Finalizing)
	}).run(metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "method: InPlace")), runtime.WithNamespaces(b.Namespace, elsewhere))
	b.Widgets.Create("w", `spec: {}`)
	maps.Await("a", "data.finalizing", "false")
	b.Widgets.Delete("w")
	maps.Await("a", "data.finalizing", "true")
	b.Widgets.Patch("w", `spec: {done: now}`)
	b.Widgets.AwaitGone("w")
	b.Equal("child left", maps.Get("a") != nil, false)
}

func TestMetacontrollerSharesTheFinalizerWithAGoHandler(t *testing.T) {
	b := bed.New(t)
	var finalizeCalls atomic.Int64
	hook := newMetaHook(b, func(c metaCall) {
		if c.Finalizing {
			finalizeCalls.Add(1)
		}
		c.reply(`finalized: true`)
	})
	start := func() *bed.Run {
		return b.Start(func(op *runtime.Operator) {
			b.Must(metacontroller.Register(op, metacontroller.Options{
				Files:   []string{metaFile(b, metaComposite(`generateSelector: true, parentResource: {apiVersion: v1, resource: configmaps}`, metaFinalize))},
				Resolve: map[string]string{"example.com": hook.server.Listener.Addr().String()},
			}))
			handler.For[metav1.PartialObjectMetadata](op, "v1", "ConfigMap").OnDelete("unmake", func(_ context.Context, r *handler.Request[metav1.PartialObjectMetadata]) (any, error) {
				if r.Object.Labels["done"] == "" {
					return nil, handler.Permanent(errors.New("in use"))
				}
				return nil, nil
			})
		})
	}
	run, maps := start(), b.Objects("v1", "ConfigMap")
	maps.Create("c", `{}`)
	maps.Await("c", "metadata.finalizers", `["`+metaOurs+`"]`)
	maps.Delete("c")
	b.AwaitEvent("c", "in use")
	maps.Settle("c")
	run.Stop()
	start()
	maps.Patch("c", `metadata: {labels: {done: now}}`)
	maps.AwaitGone("c")
	b.Equal("finalize calls", finalizeCalls.Load(), int64(1))
}
