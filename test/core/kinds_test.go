package core

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func lifeCycle[T any](b *bed.Bed, kind *handler.Kind[T], label string, value func(*T) string) {
	for _, id := range []string{"first", "second"} {
		kind.OnCreate(id, func(_ context.Context, r *handler.Request[T]) (any, error) {
			b.Calls.Add("%s create %s", label, value(r.Object))
			return map[string]string{"saw": value(r.Object)}, nil
		})
	}
	kind.OnUpdate("change", func(_ context.Context, r *handler.Request[T]) (any, error) {
		b.Calls.Add("%s update %s>%s", label, value(r.Old), value(r.Object))
		return value(r.Object), nil
	})
	kind.OnDelete("remove", func(_ context.Context, r *handler.Request[T]) (any, error) {
		b.Calls.Add("%s delete %s", label, value(r.Object))
		return nil, nil
	})
}

// Promises 12, 15 and 16, for every sort of kind and of T, in one operator.
func TestLifeCycleAndItsWrites(t *testing.T) {
	b := bed.New(t)
	size := func(w *bed.Widget) string { return w.Spec.Size }
	register := func(op *runtime.Operator) {
		mine := handler.Labels("test=" + b.Namespace)
		lifeCycle(b, bed.Widgets(op), "Widget", size)
		lifeCycle(b, handler.For[bed.Widget](op, "example.com/v1", "Gadget"), "Gadget", size)
		lifeCycle(b, handler.For[unstructured.Unstructured](op, "example.com/v1", "Planet", mine), "Planet", func(u *unstructured.Unstructured) string {
			value, _, _ := unstructured.NestedString(u.Object, "spec", "size")
			return value
		})
		lifeCycle(b, handler.For[corev1.ConfigMap](op, "v1", "ConfigMap"), "ConfigMap", func(c *corev1.ConfigMap) string { return c.Data["size"] })
	}
	run := b.Start(register)
	for _, c := range []struct {
		objects         bed.Objects
		section         string
		ledgerInStatus  bool
		keepsItsResults bool
	}{
		{b.Widgets, "spec", true, true},
		{b.Objects("example.com/v1", "Planet").In(""), "spec", true, true},
		{b.Objects("example.com/v1", "Gadget"), "spec", false, true},
		{b.Objects("v1", "ConfigMap"), "data", false, false},
	} {
		o, name, kind := c.objects, b.Namespace, c.objects.Kind.Kind
		o.Create(name, "{metadata: {labels: {test: "+b.Namespace+"}}, "+c.section+": {size: 1G}}")
		o.Settle(name)
		b.Equal(kind+" writes to create", o.Writes(name), 2)
		b.Equal(kind+" finalizers", o.Field(name, "metadata.finalizers"), finalizers)
		b.Equal(kind+" ledger in status", o.Field(name, ledgerInStatus) != "", c.ledgerInStatus)
		b.Equal(kind+" ledger in an annotation", o.Field(name, ledgerInAnnotation) != "", !c.ledgerInStatus)
		b.Equal(kind+" has Ready", o.Ready(name) == "True Succeeded", c.ledgerInStatus)
		b.Equal(kind+" has its result", o.Field(name, "status.second.saw") == "1G", c.keepsItsResults)

		o.Patch(name, "{"+c.section+": {size: 2G}}")
		o.Settle(name)
		b.Equal(kind+" writes with an update", o.Writes(name), 3)

		run.Stop()
		run = b.Start(register)
		o.Settle(name)
		b.Equal(kind+" writes with a restart", o.Writes(name), 3)

		o.Delete(name)
		o.AwaitGone(name)
		o.Settle(name)
		b.Equal(kind+" writes with a deletion", o.Writes(name), 4)
		b.Equal(kind+" calls", strings.ReplaceAll(strings.Join(b.Calls.With(kind), ", "), kind+" ", ""), "create 1G, create 1G, update 1G>2G, delete 2G")
	}
}
