package core

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

// failWritesOf answers the writes that have a text with 500, as a webhook that is down would.
func failWritesOf(b *bed.Bed, text string) (failures *atomic.Int64, mend func()) {
	failures = &atomic.Int64{}
	return failures, onWrite(b, "", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte(text)) {
			forward.ServeHTTP(w, r)
			return
		}
		failures.Add(1)
		faultproxy.Fail(w, http.StatusInternalServerError)
	})
}

func painting(_ context.Context, r *bed.Request) (any, error) {
	r.Edit(func(w *bed.Widget) { w.Spec.Color = "painted" })
	return "id-7", nil
}

func TestPromise13AnEditThatCannotBeWrittenBlocksNoDeletion(t *testing.T) {
	for name, register := range map[string]func(*handler.Kind[bed.Widget]){
		"a create handler's": func(k *handler.Kind[bed.Widget]) { k.OnCreate("edit", painting) },
		"a timer's":          func(k *handler.Kind[bed.Widget]) { k.OnTimer("edit", timer.Every(time.Hour), painting) },
		"a daemon's":         func(k *handler.Kind[bed.Widget]) { k.Daemon("edit", painting) },
		"an event handler's": func(k *handler.Kind[bed.Widget]) { k.OnEvent("edit", painting) },
		"a delete handler's": func(k *handler.Kind[bed.Widget]) { k.OnDelete("edit", painting) },
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			failures, _ := failWritesOf(b, `"color":"painted"`)
			b.Widgets.Create("w", "{metadata: {finalizers: "+finalizers+"}, spec: {}}")
			b.Start(func(op *runtime.Operator) {
				register(bed.Widgets(op))
				bed.Widgets(op).OnDelete("delete", func(_ context.Context, r *bed.Request) (any, error) {
					b.Calls.Add("delete %v", r.Object.Status["edit"])
					return nil, nil
				})
			})
			if name != "a delete handler's" {
				b.AwaitCount("failed edits", 1, failures.Load)
			}
			b.Widgets.Delete("w")
			b.Widgets.AwaitGone("w")
			b.Calls.Are("delete id-7") // the result may name what is to be cleaned up
		})
	}
}

func TestAnEditThatADeletionDidNotWaitForIsStillWritten(t *testing.T) {
	b := bed.New(t)
	failures, mend := failWritesOf(b, `"color":"painted"`)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("edit", painting)
		bed.Widgets(op).OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Create("w", "{metadata: {finalizers: [example.com/other]}, spec: {}}")
	b.AwaitCount("failed edits", 1, failures.Load)
	b.Widgets.Delete("w")
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/other"]`)
	mend()
	b.Widgets.Await("w", "spec.color", "painted")
	b.Calls.Are("delete w")
}

func TestAFailingReadHoldsUpOneObjectOfAKindWithASelector(t *testing.T) {
	b := bed.New(t)
	var refused atomic.Int64
	mend := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "/widgets/leaver") {
			forward.ServeHTTP(w, r)
			return
		}
		refused.Add(1)
		faultproxy.Fail(w, http.StatusInternalServerError)
	})
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Selector("!left"))
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	})
	b.Widgets.Create("leaver", "spec: {}")
	b.Widgets.Settle("leaver")
	b.Widgets.Patch("leaver", "metadata: {labels: {left: now}}")
	b.AwaitCount("refused reads", 1, refused.Load)
	b.Widgets.Create("other", "spec: {}")
	b.Widgets.Settle("other")
	b.AwaitEvent("leaver", "WriteFailed")

	mend()
	b.Widgets.Delete("leaver")
	b.Widgets.AwaitGone("leaver")
	b.Calls.Are("create leaver", "create other", "delete leaver")
}

func TestPromise19AnIndexedKindWithNoCRDStopsNoOtherKind(t *testing.T) {
	b := bed.New(t)
	var themes *handler.Index[string, string]
	b.Start(func(op *runtime.Operator) {
		themes = handler.NewIndex(handler.For[bed.Widget](op, "example.com/v1", "Theme"), func(w *bed.Widget) map[string]string {
			return map[string]string{w.Name: w.Spec.Color}
		})
		bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
	})
	b.Widgets.Create("w", "spec: {}")
	b.Calls.Await("create", 1)
	b.Install(bed.CRD("Theme", bed.Anything))
	b.Objects("example.com/v1", "Theme").Create("dusk", "spec: {color: blue}")
	b.Eventually("the index to have the Theme", func() bool { return len(themes.Get("dusk")) == 1 })
}

func TestPromise01HandlersThatIgnoreTheirContextUseUpNoWorkers(t *testing.T) {
	b, gate := bed.New(t), bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Timeout(time.Millisecond))
		widgets.OnCreate("first", func(_ context.Context, r *bed.Request) (any, error) {
			if b.Calls.Add("first %s", r.Object.Name); r.Object.Spec.Color == "deaf" {
				<-gate
			}
			return nil, nil
		})
		widgets.OnCreate("second", b.Calls.Note("second"))
	}, runtime.WithWorkers(1))
	b.Widgets.Create("a", "spec: {color: deaf}")
	b.Calls.Await("first a", 1)
	b.Widgets.Patch("a", "spec: {count: 1}")
	b.Widgets.Create("b", "spec: {}")
	b.Widgets.Settle("b")
	b.Calls.Are("first a", "first b", "second b")
	gate.Open()
	b.Widgets.Settle("a")
	b.Calls.Are("first a", "first b", "second b", "second a")
}

func TestAnObserverThatBlocksHoldsUpNoHandler(t *testing.T) {
	b, gate := bed.New(t), bed.NewGate()
	defer gate.Open()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.Observe(handler.Observer[bed.Widget]{Put: func(w *bed.Widget) {
			if w.Name == "blocker" {
				b.Calls.Add("blocked")
				<-gate
			}
		}})
		widgets.OnTimer("tick", timer.Every(time.Hour), b.Calls.Note("tick"))
	})
	b.Widgets.Create("w", "spec: {}")
	b.Widgets.Settle("w")
	b.Widgets.Create("blocker", "spec: {}")
	b.Calls.Await("blocked", 1)
	b.Advance(time.Hour)
	b.Calls.Await("tick w", 2)
}

func TestPromise19AnAdmissionDenialIsNoMissingPermission(t *testing.T) {
	b := bed.New(t)
	const denial = `User "ann" cannot rename resource "w": it is in use`
	onWrite(b, "/widgets/w/status", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusForbidden)
		_ = json.NewEncoder(w).Encode(metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusForbidden,
			Message: `admission webhook "guard.example.com" denied the request: widgets "w" is forbidden: ` + denial,
		})
	})
	run := b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("create", returning("done")) }).AwaitReady()
	b.Widgets.Create("w", "spec: {}")
	b.AwaitEvent("w", denial)
	b.Equal("the operator's problem", run.Problem(), "")
	run.Kill() // a clean stop would go on trying, and on a slow server end in an error
}
