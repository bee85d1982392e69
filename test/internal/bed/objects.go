package bed

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/testenv/kit"
)

// Objects acts on one kind in one namespace, as an administrator. Bodies and
// patches are YAML.
type Objects struct {
	bed       *Bed
	Kind      schema.GroupVersionKind
	Namespace string
}

// Objects returns the test's objects of a kind.
func (b *Bed) Objects(apiVersion, kind string) Objects {
	return Objects{b, schema.FromAPIVersionAndKind(apiVersion, kind), b.Namespace}
}

// In changes the namespace. It is empty for a cluster-scoped kind.
func (o Objects) In(namespace string) Objects {
	o.Namespace = namespace
	return o
}

func (o Objects) named(name string) kit.Object {
	return kit.Object{T: o.bed.T, Ctx: o.bed.Ctx, Client: o.bed.Client, Kind: o.Kind, Key: types.NamespacedName{Namespace: o.Namespace, Name: name}}
}

func (o Objects) toJSON(text string) []byte {
	o.bed.T.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	o.bed.Must(err)
	return data
}

// Create creates an object.
func (o Objects) Create(name, body string) *unstructured.Unstructured {
	o.bed.T.Helper()
	var fields map[string]any
	o.bed.Must(json.Unmarshal(o.toJSON(body), &fields))
	object := o.named(name).With(fields)
	o.bed.Must(o.bed.Client.Create(o.bed.Ctx, object))
	return object
}

// Patch sends a merge patch.
func (o Objects) Patch(name, patch string) {
	o.bed.T.Helper()
	o.named(name).Patch(patch)
}

// PatchStatus sends a merge patch of the status.
func (o Objects) PatchStatus(name, patch string) {
	o.bed.T.Helper()
	o.named(name).PatchStatus(`{"status":` + string(o.toJSON(patch)) + "}")
}

// Delete asks for an object's deletion.
func (o Objects) Delete(name string) {
	o.bed.T.Helper()
	o.named(name).Delete()
}

// Get returns an object, or nil if there is none.
func (o Objects) Get(name string) *unstructured.Unstructured {
	o.bed.T.Helper()
	return o.named(name).Read()
}

// Field is the value at a path: a string as it is, anything else as JSON, and ""
// if the field or the object is absent.
func (o Objects) Field(name, path string) string {
	o.bed.T.Helper()
	return o.named(name).Field(path)
}

// Await waits until Field is want.
func (o Objects) Await(name, path, want string) {
	o.bed.T.Helper()
	o.bed.Eventually(name+" to have "+path+" = "+want, func() bool { return o.Field(name, path) == want })
}

// AwaitGone waits until an object no longer exists.
func (o Objects) AwaitGone(name string) {
	o.bed.T.Helper()
	o.bed.Eventually(name+" to be gone", func() bool { return o.Get(name) == nil })
}

// Ready is "Status Reason message" of the Ready condition, or "".
func (o Objects) Ready(name string) string {
	o.bed.T.Helper()
	c := o.named(name).Condition("Ready")
	return strings.TrimSpace(string(c.Status) + " " + c.Reason + " " + c.Message)
}

// AwaitReady waits until Ready starts with prefix.
func (o Objects) AwaitReady(name, prefix string) {
	o.bed.T.Helper()
	o.bed.Eventually(name+" to have Ready "+prefix, func() bool { return strings.HasPrefix(o.Ready(name), prefix) })
}

// Settle waits until the newest operator has dealt with the object as it is now,
// or with its deletion. Nothing more happens to it then but timers, so a test can
// go on to check what did not happen.
func (o Objects) Settle(name string) {
	o.bed.T.Helper()
	o.bed.Eventually(name+" to settle", func() bool {
		running, version := o.bed.newest.Load().Engine(), ""
		if object := o.Get(name); object != nil {
			version = object.GetResourceVersion()
		}
		return running != nil && running.Settled(o.Kind, o.named(name).Key, version)
	})
}

// Writes counts the writes, failed ones too, that reached the proxy for one object.
func (o Objects) Writes(name string) (count int) {
	suffix := "/" + strings.ToLower(o.Kind.Kind) + "s/" + name
	for _, request := range o.bed.Proxy.Requests() {
		if request.IsWrite() && strings.HasSuffix(strings.TrimSuffix(request.Path, "/status"), suffix) {
			count++
		}
	}
	return count
}
