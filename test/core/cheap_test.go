package core

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/stored/ledger"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// howWritten gives the method, the endpoint and the reply asked for, of each stored write to w.
func howWritten(b *bed.Bed) (writes []string) {
	for _, r := range b.Proxy.Requests() {
		if _, endpoint, ours := strings.Cut(r.Path, "s/w"); ours && r.IsWrite() && !r.Query.Has("dryRun") && (endpoint == "" || endpoint == "/status") {
			writes = append(writes, fmt.Sprint(r.Method, endpoint, map[bool]string{true: " brief"}[strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")]))
		}
	}
	return writes
}

func TestOwnWritesArePutsThatKeepWhatWeDoNotKnow(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", `{metadata: {finalizers: [example.com/theirs]}, extra: {a: 1}, spec: {big: 9007199254740993, text: "<é>", list: [{a: null}]}}`)
	b.Widgets.PatchStatus("w", `{theirs: {big: 9007199254740993}, gopf: {other.example.com: ledger}}`)
	kept := func() (fields []string) {
		for _, path := range []string{"extra", "spec.big", "spec.text", "spec.list", "status.theirs", `status.gopf["other.example.com"]`} {
			fields = append(fields, b.Widgets.Field("w", path))
		}
		for _, entry := range b.Widgets.Get("w").GetManagedFields() {
			if entry.Manager != bed.Name {
				fields = append(fields, fmt.Sprint(entry.Manager, entry.Subresource, strings.Contains(entry.FieldsV1.String(), "f:big")))
			}
		}
		return fields
	}
	before := kept()
	b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
	b.Widgets.Settle("w")
	b.Equal("after creation", kept(), before)
	edited(b, "{spec: {size: 2G}}")
	b.Widgets.Delete("w")
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/theirs"]`)
	b.Equal("what others wrote", kept()[:6], before[:6])
	b.Equal("writes", howWritten(b)[:3], []string{"PUT brief", "PUT/status brief", "PUT/status brief"})
}

func TestAGuessIsNeverPutOnTheObject(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.Guest()) // so the ledger is an annotation
		widgets.OnCreate("create", func(ctx context.Context, _ *bed.Request) (any, error) { return nil, gate.Pass(ctx) })
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	}).AwaitReady()
	var release func()
	onWrite(b, "/w", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPut && !r.URL.Query().Has("dryRun") {
			release = b.Proxy.HoldWatches()
			gate.Open()
		}
		forward.ServeHTTP(w, r)
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Eventually("the success", func() bool { return strings.Contains(b.Widgets.Field("w", ledgerInAnnotation), `"created":true`) })
	b.Must(gate.Pass(b.Ctx))
	release()
	b.Widgets.Settle("w")
	b.Equal("writes", howWritten(b), []string{"PUT brief", "PATCH brief"})
}

// rewriting changes the operator's writes as a mutating webhook would.
func rewriting(from, to string) faultproxy.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		body := bytes.Replace(faultproxy.Describe(r).Body, []byte(from), []byte(to), 1)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		forward.ServeHTTP(w, r)
	}
}

func TestWhatAdmissionMakesOfAWriteIsNoticed(t *testing.T) {
	t.Run("spec", func(t *testing.T) {
		b := bed.New(t)
		onWrite(b, "/w", rewriting(`"size":"1G"`, `"size":"2G"`))
		b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
		created(b, "{spec: {size: 1G}}")
		b.Calls.Are("create w 2G")
	})
	t.Run("ledger", func(t *testing.T) {
		b := bed.New(t)
		b.Start(createAndUpdate(b, "example.com/v1", "Widget"))
		var damaged atomic.Bool
		onWrite(b, "/w/status", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if r.Method == http.MethodPut && !damaged.Swap(true) {
				rewriting("gopf/1 ", "gopf/1 0")(w, r, forward)
			} else {
				forward.ServeHTTP(w, r)
			}
		})
		created(b, "{spec: {size: 1G}}")
		b.Equal("writes", b.Widgets.Writes("w"), 3)
		_, err := ledger.Decode(b.Widgets.Field("w", ledgerInStatus))
		b.Must(err)
		b.Calls.Are("create w 1G")
	})
	t.Run("result", func(t *testing.T) {
		b := bed.New(t)
		onWrite(b, "/w/status", rewriting(`,"lost":2`, ``))
		b.Start(func(op *runtime.Operator) {
			bed.Widgets(op).OnCreate("make", returning(map[string]int{"kept": 1, "lost": 2}))
		})
		created(b, "{spec: {}}")
		b.Contains(b.AwaitEvent("w", "ResultPruned"), "status.make.lost")
		b.Equal("writes", howWritten(b), []string{"PUT/status brief"})
	})
}

func TestPruningIsNoticedThoughANewerVersionComesFirst(t *testing.T) {
	result := returning(map[string]int{"kept": 1, "lost": 2})
	t.Run("the watch is late", func(t *testing.T) {
		b := bed.New(t)
		gate := bed.NewGate()
		var widgets *handler.Kind[bed.Widget]
		b.Start(func(op *runtime.Operator) {
			widgets = bed.Widgets(op)
			widgets.OnCreate("make", result)
			widgets.OnSync("count", func(ctx context.Context, _ *bed.Request) (any, error) {
				b.Calls.Add("count")
				return len(b.Calls.All()), gate.Pass(ctx)
			})
		})
		onWrite(b, "/w/status", rewriting(`,"lost":2`, ``))
		b.Widgets.Create("w", "{spec: {}}")
		b.Calls.Await("count", 1)
		release := b.Proxy.HoldWatches()
		gate.Open()
		b.Widgets.Await("w", "status.count", "1")
		b.Must(widgets.Trigger(b.Ctx, b.Namespace, "w"))
		b.Widgets.Await("w", "status.count", "2")
		b.Must(widgets.Trigger(b.Ctx, b.Namespace, "w"))
		b.Calls.Await("count", 3) // so the reply to the second write has come
		release()
		b.Contains(b.AwaitEvent("w", "ResultPruned"), "status.make.lost")
	})
	t.Run("the reply is late", func(t *testing.T) {
		b := bed.New(t)
		gate := bed.NewGate()
		var colors *handler.Index[string, string]
		onWrite(b, "/w/status", func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			reply := httptest.NewRecorder()
			if rewriting(`,"lost":2`, ``)(reply, r, forward); !r.URL.Query().Has("dryRun") {
				_ = gate.Pass(r.Context()) // then nobody waits for the reply
			}
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w)
		})
		b.Start(func(op *runtime.Operator) {
			widgets := bed.Widgets(op)
			widgets.OnCreate("make", result)
			colors = handler.NewIndex(widgets, func(w *bed.Widget) map[string]string { return map[string]string{w.Spec.Color: w.Name} })
		})
		b.Widgets.Create("w", "{spec: {}}")
		b.Widgets.Await("w", "status.make.kept", "1")
		b.Widgets.Patch("w", "spec: {color: red}")
		b.Eventually("the edit to be cached", func() bool { return len(colors.Get("red")) > 0 })
		gate.Open()
		b.Contains(b.AwaitEvent("w", "ResultPruned"), "status.make.lost")
	})
}

func TestAResultThatSeemsStoredAlreadySurvivesAConflict(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		widgets := bed.Widgets(op, handler.ResultAt("status.result"))
		widgets.OnCreate("create", returning("ok"))
		widgets.OnUpdate("update", returning("ok"))
	})
	created(b, "{spec: {size: 1G}}")
	beforeFirstWrite(b, "/w/status", func() { b.Widgets.PatchStatus("w", "{result: null}") })
	edited(b, "{spec: {size: 2G}}")
	b.Equal("the result", b.Widgets.Field("w", "status.result"), "ok")
}
