package core

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestAnIndexIsCompleteBeforeAnyHandlerAndStaysLive(t *testing.T) {
	b := bed.New(t)
	maps, listing := b.Objects("v1", "ConfigMap"), bed.NewGate()
	for i := range 20 {
		maps.Create(fmt.Sprint("m", i), fmt.Sprintf("{data: {color: %s}}", []string{"red", "blue"}[i%2]))
	}
	maps.Create("skipped", "{metadata: {labels: {skip: x}}, data: {color: red}}")
	maps.Create("panics", "{data: {}}")
	b.Widgets.Create("w", "{spec: {}}")
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/configmaps") {
			_ = listing.Pass(r.Context())
		}
		forward.ServeHTTP(w, r)
	})
	var byColor *handler.Index[string, string]
	run := b.Start(func(op *runtime.Operator) {
		byColor = handler.NewIndex(handler.For[corev1.ConfigMap](op, "v1", "ConfigMap"), func(c *corev1.ConfigMap) map[string]string {
			return map[string]string{c.Data["color"][:3]: c.Name}
		}, handler.Labels("!skip"))
		bed.Widgets(op).OnCreate("create", func(context.Context, *bed.Request) (any, error) { return len(byColor.Get("red")), nil })
	}, runtime.WithWorkers(1))
	b.Eventually("the Widgets alone to be listed", func() bool { return run.Problem() == "ConfigMap has not been listed yet" })
	listing.Open()
	b.Widgets.Settle("w")
	b.Equal("red ConfigMaps that the handler saw", b.Widgets.Field("w", "status.create"), "10")
	b.Contains(b.Log.String(), "Cannot index the object", "name=panics")

	maps.Patch("m0", "{data: {color: green}}")
	maps.Delete("m2")
	b.Eventually("the index to follow", func() bool { return len(byColor.Get("red")) == 8 })
	b.Equal("green, and the number of keys", []any{byColor.Get("gre"), len(byColor.Keys())}, []any{[]string{"m0"}, 3})
	b.Equal("writes to an indexed object", maps.Writes("m0"), 0)
}

func TestAMemoIsSharedByHandlersAndDroppedWithItsObject(t *testing.T) {
	b := bed.New(t)
	type tally struct{ calls int }
	count := func(_ context.Context, r *bed.Request) (any, error) {
		memo := handler.Memo[tally](r)
		memo.calls++
		b.Calls.Add("%d", memo.calls)
		return nil, nil
	}
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", count)
		bed.Widgets(op).OnUpdate("update", count)
	})
	created(b, "{spec: {}}")
	edited(b, "{spec: {size: 2G}}")
	b.Widgets.Delete("w")
	created(b, "{spec: {}}")
	b.Calls.Are("1", "2", "1")
}
