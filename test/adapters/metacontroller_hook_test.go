package adapters

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/adapter/metacontroller"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// metaCall is one request to a webhook.
type metaCall struct {
	Controller, Parent, Object     *unstructured.Unstructured
	Children, Attachments, Related map[string]map[string]*unstructured.Unstructured
	Finalizing                     bool

	w http.ResponseWriter
	r *http.Request
}

func (c metaCall) spec(field string) string {
	value, _, _ := unstructured.NestedString(c.Parent.Object, "spec", field)
	return value
}

// reply answers with the JSON form of some YAML.
func (c metaCall) reply(format string, args ...any) {
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	if err != nil {
		panic(err)
	}
	_, _ = c.w.Write(body)
}

func metaNames(objects map[string]*unstructured.Unstructured) string {
	return strings.Join(slices.Sorted(maps.Keys(objects)), ",")
}

// metaConfigMaps is a list of ConfigMaps, one for each name, with the label app=demo.
func metaConfigMaps(names, value string) string {
	var items []string
	for name := range strings.FieldsSeq(names) {
		items = append(items, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {app: demo}}, data: {value: %q}}`, name, value))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// metaHook is a webhook whose behaviour a test can replace.
type metaHook struct {
	bed    *bed.Bed
	server *httptest.Server
	answer atomic.Pointer[func(metaCall)]
}

func newMetaHook(b *bed.Bed, answer func(metaCall)) *metaHook {
	h := unstartedMetaHook(b, answer)
	h.server.Start()
	return h
}

func unstartedMetaHook(b *bed.Bed, answer func(metaCall)) *metaHook {
	h := &metaHook{bed: b}
	h.answer.Store(&answer)
	h.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil { // the operator is stopping
			return
		}
		call := metaCall{w: w, r: r}
		if err := json.Unmarshal(body, &call); err != nil || r.ContentLength != int64(len(body)) || r.Header.Get("Content-Type") != "application/json" {
			b.T.Errorf("bad request: %v, with headers %v", err, r.Header)
			return
		}
		(*h.answer.Load())(call)
	}))
	b.T.Cleanup(h.server.Close)
	return h
}

func metaFile(b *bed.Bed, text string) string {
	path := filepath.Join(b.T.TempDir(), "controller.yaml")
	b.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run starts an operator for which example.com is the hook.
func (h *metaHook) run(manifest string, opts ...runtime.Option) *bed.Run {
	return h.runAs(bed.Name, manifest, opts...)
}

func (h *metaHook) runAs(name, manifest string, opts ...runtime.Option) *bed.Run {
	return h.bed.Launch(h.operator(name, manifest, opts...))
}

func (h *metaHook) operator(name, manifest string, opts ...runtime.Option) *runtime.Operator {
	op := runtime.New(name, opts...)
	h.bed.Must(metacontroller.Register(op, metacontroller.Options{
		Files:   []string{metaFile(h.bed, manifest)},
		Cluster: func() (*rest.Config, error) { return h.bed.Sandbox.Config, nil },
		Resolve: map[string]string{"example.com": h.server.Listener.Addr().String()},
	}))
	return op
}

func metaController(kind, name string, spec ...string) string {
	return fmt.Sprintf("---\n{apiVersion: metacontroller.k8s.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, strings.Join(spec, ", "))
}

func metaComposite(spec ...string) string {
	return metaController("CompositeController", "demo", spec...)
}

const (
	metaWidgets   = `parentResource: {apiVersion: example.com/v1, resource: widgets}`
	metaGenerated = metaWidgets + `, generateSelector: true`
	metaSync      = `hooks: {sync: {webhook: {url: "http://example.com/sync"}}}`
	metaFinalize  = `hooks: {sync: {webhook: {url: "http://example.com/sync"}}, finalize: {webhook: {service: {name: example, namespace: com}, path: /finalize}}}`
	metaFinalizer = "metacontroller.io/compositecontroller-demo"
	metaOurs      = bed.Name + "/finalizer"
)

func metaChildren(resource, strategy string) string {
	return fmt.Sprintf(`childResources: [{apiVersion: v1, resource: %s, updateStrategy: {%s}}]`, resource, strategy)
}

// metaOwner is the owner reference that Metacontroller gives a child.
func metaOwner(parent *unstructured.Unstructured) string {
	return fmt.Sprintf(`ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true, blockOwnerDeletion: true}]`,
		parent.GetAPIVersion(), parent.GetKind(), parent.GetName(), parent.GetUID())
}
