package core

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// oneShot has a single attempt, and spec.size as its result, if there is one.
func oneShot(b *bed.Bed) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(_ context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("%s", r.Object.Name); r.Object.Spec.Color == "edit" {
				r.Edit(func(w *bed.Widget) { w.Spec.Count++ })
			}
			if r.Object.Spec.Size == "" {
				return nil, nil
			}
			return r.Object.Spec.Size, nil
		}, handler.MaxAttempts(1))
	}
}

// awaitReady skips the waits between attempts at writing.
func awaitReady(b *bed.Bed, name string) {
	b.T.Helper()
	b.Eventually(name+" to be ready, with its ledger in status alone", func() bool {
		b.Advance(time.Minute)
		return b.Widgets.Ready(name) == "True Succeeded" && b.Widgets.Field(name, ledgerInStatus) != "" && b.Widgets.Field(name, ledgerInAnnotation) == ""
	})
}

func TestAPassingRefusalOfStatusLosesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		probed         bool
		unless, reason string
	}{
		"before the kind is probed":        {false, "false", "Invalid"},
		"after the kind is probed":         {true, "false", "Forbidden"},
		"that lets an empty write through": {false, "object.?status.orValue({}) == oldObject.?status.orValue({})", "Invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			b.Start(oneShot(b))
			want := []string{"later", "silent", "w"}
			if c.probed {
				b.Widgets.Create("earlier", "spec: {size: 1G}")
				b.Widgets.Settle("earlier")
				want = slices.Insert(want, 0, "earlier")
			}
			lift := b.Deny("widgets/status", c.unless, c.reason)
			b.Widgets.Create("w", "spec: {size: 1G}")
			b.Widgets.Create("silent", "spec: {}")
			b.AwaitEvent("w", bed.Denial)
			b.Calls.Await("silent", 1)
			lift()

			b.Widgets.Create("later", "spec: {size: 2G}")
			for _, name := range want {
				awaitReady(b, name)
			}
			b.Equal("the result", b.Widgets.Field("w", "status.create"), "1G")
			b.Equal("calls", slices.Sorted(slices.Values(b.Calls.All())), want)
		})
	}
}

// Behind one address, a server that is starting may take turns with one that is ready.
func TestAStartingServersRefusalBlamesNoResult(t *testing.T) {
	b := bed.New(t)
	var writes atomic.Int32
	b.Start(oneShot(b))
	b.Widgets.Create("earlier", "spec: {}")
	b.Widgets.Settle("earlier")
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/w/status") || !slices.Contains([]int32{1, 3}, writes.Add(1)) {
			forward.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, "reason": "Forbidden",
			"message": "widgets.example.com \"w\" is forbidden: not yet ready to handle request"}`)
	})
	b.Widgets.Create("w", "spec: {size: 1G}")
	b.Widgets.Settle("w")
	b.Equal("Ready and the result", b.Widgets.Ready("w")+" "+b.Widgets.Field("w", "status.create"), "True Succeeded 1G")
}

func TestAPassingRefusalOfAnEditLosesNothing(t *testing.T) {
	b := bed.New(t)
	b.Start(oneShot(b))
	lift := b.Deny("widgets", "false", "Forbidden")
	b.Widgets.Create("w", "spec: {size: 1G, color: edit}")
	b.AwaitEvent("w", bed.Denial)
	lift()
	awaitReady(b, "w")
	b.Equal("the edit and the result", b.Widgets.Field("w", "spec.count")+" "+b.Widgets.Field("w", "status.create"), "1 1G")
	b.Calls.Are("w")
}

func TestAPolicyAgainstOneResultOrEditBlamesItsHandler(t *testing.T) {
	b := bed.New(t)
	b.Deny("widgets, widgets/status", "object.?status.?create.orValue('') != 'huge' && !has(object.spec.count)", "Invalid")
	b.Start(oneShot(b))
	for name, spec := range map[string]string{"result": "{size: huge}", "edit": "{color: edit}"} {
		b.Widgets.Create(name, "spec: "+spec)
		b.Widgets.AwaitReady(name, "False Failed")
		b.Contains(b.Widgets.Ready(name), bed.Denial)
	}
}

func TestOneObjectsRefusedProbeIsNotRememberedForOthers(t *testing.T) {
	b := bed.New(t)
	b.Deny("widgets/status", "request.name != 'locked'", "Invalid")
	b.Start(oneShot(b))
	b.Widgets.Create("locked", "spec: {}")
	b.Calls.Await("locked", 1)
	b.Widgets.Create("w", "spec: {}")
	awaitReady(b, "w")
}
