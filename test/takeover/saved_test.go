package takeover

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// owed is the calls that each saved object is still owed.
var owed = map[string][]string{
	"finished":                nil,
	"updated":                 nil,
	"create-failed":           nil,
	"never-seen":              {"provision", "register", "shards new,new"},
	"create-half-done":        {"register"},
	"steps-half-done":         {"shards 1G,new"},
	"edited-while-down":       {"resize 1G>2G", "reconfigure 1G>2G"},
	"update-half-done":        {"reconfigure 1G>2G"},
	"status-update-half-done": {"reconfigure 1G>2G"},
	"deleted-while-down":      {"backup", "teardown"},
	"delete-half-done":        {"teardown"},
}

func checkOutcome(b *bed.Bed, objects bed.Objects, file string, results jsondoc.Doc) {
	b.T.Helper()
	if strings.HasPrefix(file, "delete") {
		objects.AwaitGone("w")
		b.Calls.Are(owed[file]...)
		return
	}
	objects.Settle("w")
	b.Calls.Are(owed[file]...)
	checkClean(b, objects)
	b.Equal("finalizers", objects.Field("w", "metadata.finalizers"), ourFinalizer)
	for key, value := range results {
		b.Equal("result "+key, objects.Field("w", fmt.Sprintf("status[%q]", key)), jsondoc.Text(value))
	}
}

func TestSavedObjectsGetWhatTheyAreOwed(t *testing.T) {
	t.Parallel()
	for file := range owed {
		for _, kind := range []string{"Widget", "Gadget"} { // the ledger in status, and in an annotation
			t.Run(file+"/"+kind, func(t *testing.T) {
				b := bed.New(t)
				objects := b.Objects("example.com/v1", kind)
				results := replay(b, file, func(o *unstructured.Unstructured) { o.SetKind(kind) })
				register := func(op *runtime.Operator) { port(b, op, kind) }
				run := b.Start(register, runtime.TakeOverKopf(renamed))
				checkOutcome(b, objects, file, results)
				if objects.Get("w") == nil {
					return
				}
				run.Stop()
				writes, size := objects.Writes("w"), objects.Field("w", "spec.size")
				b.Start(register, runtime.TakeOverKopf(renamed))
				objects.Settle("w")
				b.Equal("writes after a restart", objects.Writes("w"), writes)
				objects.Patch("w", "spec: {size: 9G}")
				objects.Settle("w")
				objects.Delete("w")
				objects.AwaitGone("w")
				b.Equal("later calls", b.Calls.All()[len(owed[file]):], []string{"resize " + size + ">9G", "reconfigure " + size + ">9G", "backup", "teardown"})
			})
		}
	}
}

func TestACrashAtAnyWriteOfTheTakeoverRepeatsNothing(t *testing.T) {
	t.Parallel()
	for file, writes := range map[string]int32{"status-update-half-done": 3, "steps-half-done": 2, "delete-half-done": 2} {
		for lost := range writes {
			t.Run(fmt.Sprintf("%s/%d", file, lost+1), func(t *testing.T) {
				b := bed.New(t)
				results := replay(b, file)
				var count atomic.Int32
				landed, stopped := bed.NewGate(), bed.NewGate()
				remove := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
					switch request := faultproxy.Describe(r); {
					case !request.IsWrite() || !strings.Contains(request.Path, "/widgets/") || count.Add(1) <= lost:
						forward.ServeHTTP(w, r)
					case count.Load() == lost+1:
						forward.ServeHTTP(discard{}, r)
						landed.Open()
						fallthrough
					default:
						_ = stopped.Pass(r.Context())
						faultproxy.Fail(w, http.StatusInternalServerError)
					}
				})
				run := start(b)
				b.Must(landed.Pass(b.Ctx))
				run.Interrupt()
				b.AwaitLog("Stopping") // from here on it starts no call
				stopped.Open()
				run.Kill()
				remove()
				b.Calls.Are()
				start(b)
				checkOutcome(b, b.Widgets, file, results)
			})
		}
	}
}

type discard struct{}

func (discard) Header() http.Header            { return http.Header{} }
func (discard) Write(data []byte) (int, error) { return len(data), nil }
func (discard) WriteHeader(int)                {}

func TestFinalizersAreSwappedInOneWrite(t *testing.T) {
	b := bed.New(t)
	replay(b, "finished", func(o *unstructured.Unstructured) { o.SetFinalizers([]string{"other.example.com/keep", kopfFinalizer}) })
	start(b)
	b.Widgets.Settle("w")
	b.Equal("finalizers", b.Widgets.Get("w").GetFinalizers(), []string{"other.example.com/keep", bed.Name + "/finalizer"})
	b.Equal("writes: the ledger, then the swap", b.Widgets.Writes("w"), 2)
}

func TestOwnPrefixAndTheSameFinalizer(t *testing.T) {
	b := bed.New(t)
	const name = "widgets.example.com"
	replay(b, "prefix-update-half-done", annotate(name+"/owner", "ana"), annotate(handledKey, "{}"),
		func(o *unstructured.Unstructured) {
			o.SetFinalizers(append(o.GetFinalizers(), kopfFinalizer))
			o.Object["status"].(jsondoc.Doc)["kopf"] = jsondoc.Doc{"dummy": "theirs"}
		})
	op := runtime.New(name, runtime.TakeOverKopf(runtime.KopfPrefix(name), runtime.KopfFinalizer(name+"/finalizer")))
	port(b, op, "Widget")
	b.Launch(op)
	b.Widgets.Settle("w")
	b.Calls.Are("reconfigure 1G>2G")
	w := b.Widgets.Get("w")
	annotations := w.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	b.Equal("annotations", annotations, map[string]string{name + "/owner": "ana", handledKey: "{}"})
	b.Equal("finalizers", w.GetFinalizers(), []string{name + "/finalizer", kopfFinalizer})
	b.Equal("the other operator's status", b.Widgets.Field("w", "status.kopf.dummy"), "theirs")
}

func TestASecretsBaselineEndsAsDigests(t *testing.T) {
	t.Parallel()
	for name, want := range map[string][]string{"bm90LWEtcmVhbC1wYXNzd29yZA==": nil, "Y2hhbmdlZA==": {"update from not-a-real-password"}} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			secrets := b.Objects("v1", "Secret")
			replay(b, "secret")
			secrets.Patch("w", "data: {password: "+name+"}")
			b.Start(func(op *runtime.Operator) {
				kind := handler.For[corev1.Secret](op, "v1", "Secret")
				kind.OnCreate("distribute", func(context.Context, *handler.Request[corev1.Secret]) (any, error) {
					b.Calls.Add("create")
					return nil, nil
				})
				kind.OnUpdate("redistribute", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
					b.Calls.Add("update from %s", r.Old.Data["password"])
					return nil, nil
				})
			}, runtime.TakeOverKopf(runtime.KopfHandlers(map[string]string{"distribute": "distribute"}), runtime.KopfHandlers(map[string]string{"distribute": "redistribute"})))
			secrets.Settle("w")
			b.Calls.Are(want...)
			checkClean(b, secrets)
			shown := secrets.Field("w", "metadata.annotations") + b.Log.String()
			if !strings.Contains(shown, "gopf-ledger") || strings.Contains(shown, "bm90LWEt") || strings.Contains(shown, "Y2hhbmdl") {
				t.Errorf("want a ledger and no value in:\n%s", shown)
			}
		})
	}
}
