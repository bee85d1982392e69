package takeover

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

const createDone = `{"started":"2026-01-01T00:00:00.000000+00:00","purpose":"create","retries":1,"success":true,"failure":false}`

func TestUnmatchedObjectsAreLeftAlone(t *testing.T) {
	b := bed.New(t)
	replay(b, "finished")
	b.Start(func(op *runtime.Operator) { port(b, op, "Widget", handler.Labels("tier=silver")) }, runtime.TakeOverKopf())
	b.Widgets.Settle("w")
	b.Equal("writes", b.Widgets.Writes("w"), 0)
	b.Widgets.Patch("w", "metadata: {labels: {tier: silver}}")
	b.Widgets.Settle("w")
	b.Calls.Are("reconfigure 1G>1G")
}

func TestAFinalizerFromATimerOwesNoDeleteHandler(t *testing.T) {
	b := bed.New(t)
	for _, name := range []string{"live", "going"} {
		b.Widgets.Create(name, "metadata: {finalizers: ["+kopfFinalizer+"]}")
	}
	b.Widgets.Delete("going")
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnTimer("tick", timer.Every(time.Hour, timer.InitialDelay(time.Hour)), b.Calls.Note("tick"))
		widgets.OnDelete("teardown", b.Calls.Note("teardown"), handler.Labels("tier=gold"))
	}, runtime.TakeOverKopf())
	b.Widgets.AwaitGone("going")
	b.Widgets.Await("live", "metadata.finalizers", "")
	b.Calls.Are()
}

func TestWhatKopfDidNotRecordIsNoChange(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", jsondoc.Text(jsondoc.Doc{
		"spec": jsondoc.Doc{"size": "1G", "count": 3, "color": "ignored"},
		"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{
			"mine.example.com/state":            `{"spec":{"size":"1G","count":3.0},"metadata":{"annotations":{"deployment.kubernetes.io/revision":"1"}},"status":{"net":{"ip":"a"}}}`,
			"deployment.kubernetes.io/revision": "2",
			"other.example.com/kopf-managed":    "yes",
			"other.example.com/note":            "kept",
		}},
	}))
	b.Widgets.PatchStatus("w", "{phase: Up, net: {ip: a, port: 1}, address: new}")
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", b.Calls.Note("update"))
		widgets.OnField("status", "status.phase", b.Calls.Note("status"), handler.Field("status.net"))
		widgets.OnField("address", "status.address", b.Calls.Note("address"))
		widgets.OnResume("resume", b.Calls.Note("resume"))
	}, runtime.TakeOverKopf(runtime.KopfPrefix("mine.example.com"), runtime.KopfHandledKey("state"), runtime.KopfIgnoredFields("spec.color"),
		runtime.KopfHandlers(map[string]string{"on_address/status.address": "address"})))
	b.Widgets.Settle("w")
	b.Calls.Are("address w 1G", "resume w 1G") // Kopf did watch the address, and had seen none
	b.Equal("annotations", len(b.Widgets.Get("w").GetAnnotations()), 3)
}

func TestAReplicaSetKeepsItsDeploymentsCopies(t *testing.T) {
	b := bed.New(t)
	sets := b.Objects("apps/v1", "ReplicaSet")
	sets.Create("w", `
metadata:
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: d, uid: d}]
  annotations: {`+handledKey+`: "{}", kopf.zalando.org/one-ofDRS: '`+createDone+`', kopf.zalando.org/two: '`+createDone+`'}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}`)
	b.Start(func(op *runtime.Operator) {
		kind := handler.For[bed.Widget](op, "apps/v1", "ReplicaSet")
		kind.OnCreate("one", b.Calls.Note("one"))
		kind.OnCreate("two", b.Calls.Note("two"))
	}, runtime.TakeOverKopf())
	sets.Settle("w")
	b.Calls.Are("two w")
	left := sets.Field("w", "metadata.annotations")
	b.Contains(left, handledKey, "kopf.zalando.org/two")
	b.Equal("its own record is left", strings.Contains(left, "ofDRS"), false)
}

func TestFieldHandlersWithinAnUnfinishedCreation(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", `{metadata: {annotations: {kopf.zalando.org/size.spec.size: '`+createDone+`'}}, spec: {size: 1G, color: red}}`)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnField("size", "spec.size", b.Calls.Note("size"))
		widgets.OnField("color", "spec.color", b.Calls.Note("color"))
	}, runtime.TakeOverKopf())
	b.Widgets.Settle("w")
	b.Calls.Are("create w 1G", "color w 1G")
}

func TestStepsOfAnUnfinishedUpdate(t *testing.T) {
	b := bed.New(t)
	replay(b, "edited-while-down",
		annotate("kopf.zalando.org/roll", `{"started":"","purpose":"update","retries":1,"success":false,"subrefs":["roll/a","roll/b"]}`),
		annotate("kopf.zalando.org/roll.a", strings.Replace(createDone, "create", "update", 1)))
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnUpdate("roll", func(ctx context.Context, r *bed.Request) (any, error) {
			for _, id := range []string{"a", "b"} {
				if _, err := handler.Step(ctx, r, id, func(context.Context) (int, error) { b.Calls.Add("%s", id); return 0, nil }); err != nil {
					return nil, err
				}
			}
			return nil, nil
		})
	}, runtime.TakeOverKopf())
	b.Widgets.Settle("w")
	b.Calls.Are("b")
}

func TestUnclearStateCallsNothingUntilItIsMended(t *testing.T) {
	t.Parallel()
	unheld := func(o *unstructured.Unstructured) { o.SetFinalizers(nil) }
	for name, c := range map[string]struct {
		file, key, value, message string
		mended                    any
		then                      []string
	}{
		"handled state": {"finished", handledKey, `{"spec":{"si`, "is not a JSON object", "{}", []string{"resize >1G", "reconfigure >1G"}},
		"empty state":   {"finished", handledKey, "", "is not a JSON object", nil, owed["never-seen"]},
		"record":        {"create-half-done", "kopf.zalando.org/provision", `{"started":"20`, "is not a progress record", createDone, []string{"register"}},
		"unmapped id":   {"never-seen", "kopf.zalando.org/create_fn", createDone, "runtime.KopfHandlers", nil, owed["never-seen"]},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			replay(b, c.file, annotate(c.key, c.value), unheld)
			start(b)
			b.Contains(b.AwaitEvent("w", "UnclearKopfState"), c.key, c.message)
			b.Widgets.Settle("w")
			b.Calls.Are()
			b.Equal("writes", b.Widgets.Writes("w"), 0)
			b.Widgets.Patch("w", jsondoc.Text(jsondoc.Doc{"metadata": jsondoc.Doc{"annotations": jsondoc.Doc{c.key: c.mended}}}))
			b.Widgets.Settle("w")
			b.Calls.Are(c.then...)
		})
	}
}

func TestAHandlerThatIsGoneHoldsNothingUp(t *testing.T) {
	b := bed.New(t)
	replay(b, "never-seen", annotate("kopf.zalando.org/create_fn", createDone))
	start(b, runtime.KopfHandlers(map[string]string{"create_fn": ""}))
	checkOutcome(b, b.Widgets, "never-seen", nil)
}

func TestAnObjectThatDoesNotDecodeKeepsKopfsState(t *testing.T) {
	b := bed.New(t)
	replay(b, "finished", func(o *unstructured.Unstructured) { o.SetFinalizers(nil) })
	b.Widgets.Patch("w", "spec: {count: many}")
	start(b)
	b.AwaitEvent("w", "spec.count")
	b.Widgets.Patch("w", "spec: {count: null}")
	checkOutcome(b, b.Widgets, "finished", nil)
}

func TestAnEventHandlerThatSavesDoesNotHideKopfsState(t *testing.T) {
	b := bed.New(t)
	results := replay(b, "create-half-done")
	b.Start(func(op *runtime.Operator) {
		port(b, op, "Widget").OnEvent("audit", func(ctx context.Context, r *bed.Request) (any, error) {
			r.SetResult("seen")
			return nil, r.Save(ctx)
		})
	}, runtime.TakeOverKopf(renamed))
	checkOutcome(b, b.Widgets, "create-half-done", results)
}

func TestKopfsLastWriteIsSeenThroughAConflict(t *testing.T) {
	b := bed.New(t)
	replay(b, "never-seen")
	var once sync.Once
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if faultproxy.Describe(r).IsWrite() {
			once.Do(func() {
				b.Widgets.Patch("w", `metadata: {annotations: {kopf.zalando.org/provision: '`+createDone+`'}}`)
			})
		}
		forward.ServeHTTP(w, r)
	})
	start(b)
	b.Calls.Await("shards", 1)
	b.Calls.Are("register", "shards new,new")
}

func TestMistakesAreReportedTogether(t *testing.T) {
	b := bed.New(t)
	op := runtime.New(bed.Name, runtime.WithConfig(b.Proxy.Config()), runtime.TakeOverKopf(
		runtime.KopfHandlers(map[string]string{"create_fn": "provison"}), runtime.KopfPrefix("example.com/"),
		runtime.KopfFinalizer("a b"), runtime.KopfStatusField("backup")))
	port(b, op, "Widget")
	b.Contains(op.Run(b.Ctx).Error(), `"create_fn" is mapped to "provison"`, "is not a prefix", "is not a finalizer", "status.backup")
}
