// Package children tests children and related objects against a real API server
// and garbage collector.
package children

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMain(m *testing.M) { bed.Main(m, sandbox.Options{}) }

const (
	parentLabel = `metadata.labels["test.example.com/gopf-parent"]`
	uid         = "metadata.uid"
)

var ownsMaps = handler.Owns("v1", "ConfigMap")

func configMap(name, size string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"size": size}}
}

// colorMaps is a ConfigMap for each word of spec.color.
func colorMaps(r *bed.Request) (children []client.Object) {
	for name := range strings.FieldsSeq(r.Object.Spec.Color) {
		children = append(children, configMap(name, r.Object.Spec.Size))
	}
	return children
}

// declaring registers a sync handler that declares what build returns, and whose result is spec.size.
func declaring(b *bed.Bed, build func(*bed.Request) []client.Object, opts ...handler.Option) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("sync %s", r.Object.Name)
			r.Declare(build(r)...)
			return r.Object.Spec.Size, nil
		}, opts...)
	}
}

func parse(manifest string) []client.Object {
	objects, err := handler.ParseYAML([]byte(manifest))
	if err != nil {
		panic(err)
	}
	return objects
}

// writes lists the operator's writes, Events and access reviews aside.
func writes(b *bed.Bed) (all []string) {
	for _, request := range b.Proxy.Requests() {
		if request.IsWrite() && !strings.Contains(request.Path, "/events") && !strings.HasSuffix(request.Path, "reviews") {
			all = append(all, request.Method+" "+request.Path)
		}
	}
	return all
}

// beforeFirst runs interfere just before the operator's first such request reaches the server.
func beforeFirst(b *bed.Bed, method, pathSuffix string, interfere func()) {
	var once sync.Once
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request := faultproxy.Describe(r); request.Method == method && strings.HasSuffix(request.Path, pathSuffix) {
			once.Do(interfere)
		}
		forward.ServeHTTP(w, r)
	})
}

func awaitMessage(b *bed.Bed, name, text string) {
	b.T.Helper()
	b.Eventually(name+" to report "+text, func() bool { return strings.Contains(b.Widgets.Ready(name), text) })
}

// crdWithSpec is a kind whose spec has the schema that is given as YAML.
func crdWithSpec(kind, spec string) *apiextensionsv1.CustomResourceDefinition {
	crd, like := bed.CRD(kind, bed.Anything), bed.CRD(kind, spec)
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"] = like.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"]
	return crd
}
