package children

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// A large cache holds its objects compressed, both from events and from a listing.
func TestALargeCacheOfChildrenWorksLikeASmallOne(t *testing.T) {
	const crowd = object.PackFrom + 40
	b := bed.New(t)
	templates := b.Objects("v1", "PodTemplate")
	child := func(name, size string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: PodTemplate, metadata: {name: %s, labels: {size: %q}}, %s}", name, size, template(web("env: [{name: A, value: a}, {name: B, value: b}]")))
	}
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s", r.Object.Name)
			for i := range r.Object.Spec.Count {
				r.Declare(parse(child(fmt.Sprint(r.Object.Name, i), r.Object.Spec.Size))...)
			}
			own, err := handler.Children[corev1.PodTemplate](ctx, r, "v1", "PodTemplate")
			if err != nil || r.Object.Name != "reader" {
				return len(own), err
			}
			large, err := handler.Related[corev1.PodTemplate](r, "v1", "PodTemplate").List(b.Namespace, labels.SelectorFromSet(labels.Set{"size": "large"}))
			return len(large), err
		}, handler.Owns("v1", "PodTemplate"), handler.Watches("v1", "PodTemplate"))
	}
	run := b.Start(register)
	b.Widgets.Create("crowd", fmt.Sprintf("spec: {size: small, count: %d}", crowd))
	b.Widgets.Await("crowd", "status.sync", fmt.Sprint(crowd))
	b.Widgets.Create("reader", "{}")
	b.Widgets.Create("w", "spec: {size: small, count: 1}")
	b.Widgets.Await("w", "status.sync", "1")
	want := templates.Field("w0", "template")

	for _, restart := range []bool{false, true} {
		if restart {
			run.Stop()
			before, calls := writes(b), len(b.Calls.All())
			b.Start(register)
			b.Calls.Await("", calls+3)
			b.Widgets.Settle("crowd")
			b.Widgets.Settle("w")
			b.Equal("writes after a restart", writes(b)[len(before):], []string{})
		}
		// Only the version before the first edit shows that the item is ours, renamed.
		for _, edits := range [][]string{
			{"remove /0", "add /- {name: C, value: a}"}, {"replace /0/value edited"}, {"move /0 /1"},
		} {
			editByHand(b, templates.Get("w0"), "/template/spec/containers/0/env", edits...)
			templates.Await("w0", "template", want)
		}
		templates.Delete("w0")
		templates.Await("w0", "template", want)
		b.Widgets.Patch("w", "spec: {size: large, count: 3}")
		b.Widgets.Await("reader", "status.sync", "3")
		b.Widgets.Patch("w", "spec: {size: small, count: 1}")
		b.Widgets.Await("reader", "status.sync", "0")
		templates.AwaitGone("w2")
		b.Widgets.Await("w", "status.sync", "1")
	}
	b.Equal("writes to the crowd", strings.Count(strings.Join(writes(b), " "), "podtemplates/crowd"), crowd)
}
