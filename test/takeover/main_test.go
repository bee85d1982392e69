// Package takeover tests runtime.TakeOverKopf on objects that a real Kopf operator left.
package takeover

import (
	"context"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{NoControllerManager: true}) }

const (
	kopfFinalizer = "kopf.zalando.org/KopfFinalizerMarker"
	handledKey    = "kopf.zalando.org/last-handled-configuration"
	ourFinalizer  = `["` + bed.Name + `/finalizer"]`
)

var renamed = runtime.KopfHandlers(map[string]string{"register_the_widget_with_the_inventory_service_and_wait_for_its_receipt": "register"})

// replay recreates a saved object under the name "w", and returns its results.
func replay(b *bed.Bed, file string, edits ...func(*unstructured.Unstructured)) (results jsondoc.Doc) {
	b.T.Helper()
	data, err := os.ReadFile("testdata/" + file + ".yaml")
	b.Must(err)
	saved, err := yamldoc.Objects(data)
	b.Must(err)
	o := saved[0]
	for _, edit := range edits {
		edit(o)
	}
	deleting, status := o.GetDeletionTimestamp() != nil, jsondoc.Child(o.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	objects := b.Objects(o.GetAPIVersion(), o.GetKind())
	objects.Create("w", jsondoc.Text(o.Object))
	if status != nil && o.GetKind() == "Widget" {
		objects.PatchStatus("w", jsondoc.Text(status))
	}
	if deleting {
		objects.Delete("w")
	}
	return jsondoc.Merge(status, jsondoc.Doc{"kopf": nil})
}

func annotate(key, value string) func(*unstructured.Unstructured) {
	return func(o *unstructured.Unstructured) {
		annotations := o.GetAnnotations()
		annotations[key] = value
		o.SetAnnotations(annotations)
	}
}

// port registers the Kopf operator's handlers as a team would port them.
func port(b *bed.Bed, op *runtime.Operator, kind string, opts ...handler.Option) *handler.Kind[bed.Widget] {
	note := func(id string) handler.Func[bed.Widget] {
		return func(_ context.Context, r *bed.Request) (any, error) {
			if r.Old != nil {
				b.Calls.Add("%s %s>%s", id, r.Old.Spec.Size, r.Object.Spec.Size)
			} else {
				b.Calls.Add("%s", id)
			}
			return nil, nil
		}
	}
	widgets := handler.For[bed.Widget](op, "example.com/v1", kind, opts...)
	widgets.OnCreate("provision", note("provision"))
	widgets.OnCreate("register", note("register"))
	widgets.OnCreate("shards", func(ctx context.Context, r *bed.Request) (any, error) {
		var sizes []string
		for _, id := range []string{"a", "b"} {
			shard, err := handler.Step(ctx, r, id, func(context.Context) (map[string]string, error) {
				return map[string]string{"size": "new"}, nil
			})
			if err != nil {
				return nil, err
			}
			sizes = append(sizes, shard["size"])
		}
		b.Calls.Add("shards %s", strings.Join(sizes, ","))
		return nil, nil
	})
	widgets.OnUpdate("resize", note("resize"), handler.Field("spec.size"))
	widgets.OnUpdate("reconfigure", note("reconfigure"))
	widgets.OnDelete("backup", note("backup"))
	widgets.OnDelete("teardown", note("teardown"))
	return widgets
}

func start(b *bed.Bed, opts ...runtime.KopfOption) *bed.Run {
	return b.Start(func(op *runtime.Operator) { port(b, op, "Widget") }, runtime.TakeOverKopf(append(opts, renamed)...))
}

// checkClean fails the test if anything of Kopf's but its results is left.
func checkClean(b *bed.Bed, objects bed.Objects) {
	b.T.Helper()
	for key := range objects.Get("w").GetAnnotations() {
		if !strings.HasPrefix(key, "kubectl.") && !strings.HasSuffix(key, "/gopf-ledger") {
			b.T.Errorf("the annotation %s is left", key)
		}
	}
	b.Equal("status.kopf", objects.Field("w", "status.kopf"), "")
}
