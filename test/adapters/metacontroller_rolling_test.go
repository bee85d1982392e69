package adapters

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

const metaWarm = `statusChecks: {conditions: [{type: Warm, status: "True", reason: Done}]}`

// metaAwaitUpdated waits until "status reason message" of w's Updated condition starts with prefix.
func metaAwaitUpdated(b *bed.Bed, prefix string) {
	b.T.Helper()
	b.Eventually("Updated to be "+prefix, func() bool {
		conditions, _, _ := unstructured.NestedSlice(b.Widgets.Get("w").Object, "status", "conditions")
		if len(conditions) != 1 {
			return false
		}
		c := conditions[0].(map[string]any)
		return strings.HasPrefix(fmt.Sprint(c["type"], " ", c["status"], " ", c["reason"], " ", c["message"]), "Updated "+prefix)
	})
}

// metaImages gives each Pod's image, or "none".
func metaImages(b *bed.Bed, names string) string {
	var images []string
	for name := range strings.FieldsSeq(names) {
		image := "none"
		if pod := b.Objects("v1", "Pod").Get(name); pod != nil {
			containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
			image = containers[0].(map[string]any)["image"].(string)
		}
		images = append(images, image)
	}
	return strings.Join(images, " ")
}

func metaWarmUp(b *bed.Bed, name string) {
	b.Objects("v1", "Pod").PatchStatus(name, `conditions: [{type: Warm, status: "True", reason: Done}]`)
}

func TestMetacontrollerRollsOneAtATime(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"RollingRecreate", "RollingInPlace"} {
		t.Run(method, func(t *testing.T) {
			b := bed.New(t)
			pods := b.Objects("v1", "Pod")
			newMetaHook(b, metaPods).run(metaComposite(metaGenerated, metaSync, metaChildren("pods", "method: "+method+", "+metaWarm)))
			b.Widgets.Create("w", `spec: {names: b a, value: one}`)
			b.Widgets.Await("w", "status.seen", "a,b")
			metaAwaitUpdated(b, "True OnLatestRevision")
			first := pods.Get("b").GetUID()

			b.Widgets.Patch("w", `spec: {value: two}`)
			metaAwaitUpdated(b, "False RolloutWaiting child Pod b lacks the condition Warm")
			b.Equal("recreated", pods.Get("b").GetUID() != first, method == "RollingRecreate")
			pods.PatchStatus("b", `conditions: [{type: Warm, status: "True", reason: Almost}]`)
			metaAwaitUpdated(b, `False RolloutWaiting child Pod b does not have the reason "Done"`)
			b.Equal("images", metaImages(b, "a b"), "one two")
			metaWarmUp(b, "b")
			metaAwaitUpdated(b, "True OnLatestRevision")
			b.Equal("images", metaImages(b, "a b"), "two two")
		})
	}
}

func TestMetacontrollerRemembersRevisionsAcrossARestart(t *testing.T) {
	b := bed.New(t)
	pods := b.Objects("v1", "Pod")
	hook := newMetaHook(b, func(c metaCall) {
		if annotations := c.Parent.GetAnnotations(); len(annotations) > 0 {
			t.Errorf("the hook was shown %v", annotations)
		}
		var children []string
		for name := range strings.FieldsSeq(c.spec("names")) {
			children = append(children, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {tier: %s}}, spec: %s}`, name, c.spec("tier"), metaPodSpec(c.spec("value"))))
		}
		c.reply(`{status: {value: %s}, children: [%s]}`, c.spec("value"), strings.Join(children, ", "))
	})
	manifest := metaComposite(`generateSelector: true, parentResource: {apiVersion: example.com/v1, resource: widgets, revisionHistory: {fieldPaths: [spec.value]}}`,
		metaSync, metaChildren("pods", "method: RollingInPlace, "+metaWarm))
	run := hook.run(manifest)
	b.Widgets.Create("w", `spec: {names: a b c, value: one, tier: low}`)
	metaAwaitUpdated(b, "True")
	b.Widgets.Patch("w", `spec: {value: two}`)
	metaAwaitUpdated(b, "False RolloutWaiting child Pod a lacks")
	metaWarmUp(b, "a")
	metaAwaitUpdated(b, "False RolloutWaiting child Pod b lacks")

	run.Kill()
	pods.Delete("c")
	b.Widgets.Patch("w", `spec: {names: a b c d, value: three, tier: high}`)
	hook.run(manifest)
	metaAwaitUpdated(b, "False RolloutWaiting child Pod d lacks")
	b.Equal("images", metaImages(b, "a b c d"), "two two one three")
	b.Equal("the revision behind the status", b.Widgets.Field("w", "status.value"), "three")
	for _, name := range []string{"a", "b", "c"} {
		b.Equal("a field outside fieldPaths", pods.Field(name, "metadata.labels.tier"), "high")
	}

	for _, name := range []string{"b", "c", "d"} {
		metaWarmUp(b, name)
	}
	metaAwaitUpdated(b, "True OnLatestRevision")
	b.Equal("images", metaImages(b, "a b c d"), "three three three three")
}

func TestMetacontrollerRollsChildrenOfNoKnownRevision(t *testing.T) {
	b := bed.New(t)
	parent := b.Widgets.Create("w", `spec: {names: a b c, value: two}`)
	for name, image := range map[string]string{"a": "two", "b": "one", "c": "one"} {
		b.Objects("v1", "Pod").Create(name, fmt.Sprintf(`{metadata: {%s, labels: {controller-uid: %q}}, spec: %s}`, metaOwner(parent), parent.GetUID(), metaPodSpec(image)))
	}
	newMetaHook(b, metaPods).run(metaComposite(metaGenerated, metaSync, metaChildren("pods", "method: RollingRecreate, "+metaWarm)))
	metaAwaitUpdated(b, "False RolloutWaiting child Pod a lacks")
	b.Equal("images", metaImages(b, "a b c"), "two one one")
	metaWarmUp(b, "a")
	metaAwaitUpdated(b, "False RolloutWaiting child Pod b lacks")
	b.Equal("images", metaImages(b, "a b c"), "two two one")
}

func TestMetacontrollerRollsAParentTooLargeForItsHistory(t *testing.T) {
	b := bed.New(t)
	var noise strings.Builder // so that it does not compress
	for noise.Len() < 128<<10 {
		noise.WriteString(rand.Text())
	}
	newMetaHook(b, metaPods).run(metaComposite(metaGenerated, metaSync, metaChildren("pods", "method: RollingRecreate, "+metaWarm)))
	b.Widgets.Create("w", `spec: {names: a b, value: one, noise: "`+noise.String()+`"}`)
	b.Widgets.Await("w", "status.seen", "a,b")
	b.Widgets.Patch("w", `spec: {value: two}`)
	metaAwaitUpdated(b, "False RolloutWaiting child Pod a lacks")
	b.Equal("images", metaImages(b, "a b"), "two one")
	b.Equal("small annotations", len(b.Widgets.Field("w", "metadata.annotations")) < 4<<10, true)
}

func TestMetacontrollerDoubtsARestoredHistory(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"one", "three"} {
		t.Run(value, func(t *testing.T) {
			b := bed.New(t)
			newMetaHook(b, metaPods).run(metaComposite(metaGenerated, metaSync, metaChildren("pods", "method: RollingRecreate, "+metaWarm)))
			b.Widgets.Create("w", `spec: {names: a b, value: one}`)
			b.Widgets.Await("w", "status.seen", "a,b")
			saved := b.Widgets.Field("w", "metadata.annotations")
			b.Widgets.Patch("w", `spec: {value: two}`)
			metaAwaitUpdated(b, "False RolloutWaiting child Pod a lacks")
			metaWarmUp(b, "a")
			metaAwaitUpdated(b, "True")

			b.Widgets.Patch("w", `{metadata: {annotations: `+saved+`}, spec: {value: `+value+`}}`)
			metaAwaitUpdated(b, "False RolloutWaiting child Pod a lacks")
			b.Equal("images", metaImages(b, "a b"), value+" two")
		})
	}
}
