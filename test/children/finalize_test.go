package children

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestAReplacedFinalizerStaysUntilTheChildrenAreWritten(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "metadata: {finalizers: [example.com/earlier]}")
	b.Widgets.Delete("w")
	relent := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if request := faultproxy.Describe(r); request.IsWrite() && strings.Contains(request.Path, "/configmaps") {
			faultproxy.Fail(w, http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(_ context.Context, r *bed.Request) (any, error) {
			r.Declare(configMap("last", ""))
			r.Finalized()
			return nil, nil
		}, ownsMaps, handler.Finalizes(), handler.ReplacesFinalizer("example.com/earlier"))
	})
	b.AwaitEvent("w", "HandlerRetrying")
	b.Equal("finalizers", b.Widgets.Field("w", "metadata.finalizers"), `["example.com/earlier"]`)
	relent()
	b.Widgets.AwaitGone("w")
}

func TestACrashInTheFirstSyncLosesNoFinalizing(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			if r.Object.DeletionTimestamp == nil {
				b.Calls.Add("sync, ledger stored: %v", b.Widgets.Field("w", "status.gopf") != "")
				<-ctx.Done()
				return nil, ctx.Err()
			}
			b.Calls.Add("finalize")
			r.Finalized()
			return nil, nil
		}, handler.Finalizes(), handler.Labels("use"))
		widgets.OnDelete("delete", b.Calls.Note("delete"))
	}
	run := b.Start(register)
	b.Widgets.Create("w", "metadata: {labels: {use: it}}")
	b.Calls.Await("sync", 1)
	run.Kill()
	b.Widgets.Patch("w", "metadata: {labels: {use: null}}")
	b.Widgets.Delete("w")
	b.Start(register)
	b.Widgets.AwaitGone("w")
	b.Calls.Are("sync, ledger stored: true", "finalize", "delete w")
}

func TestAFinalizingHandlerHandsItsChildOver(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		for _, id := range []string{"next", "first"} {
			bed.Widgets(op).OnSync(id, func(_ context.Context, r *bed.Request) (any, error) {
				r.Declare(configMap("c", id))
				if r.Object.Labels["use"] != id {
					r.Finalized()
					return "finalized", nil
				}
				return "running", nil
			}, ownsMaps, handler.Finalizes(), handler.Labels("use="+id))
		}
	})
	b.Widgets.Create("w", "metadata: {labels: {use: first}}")
	b.Widgets.Await("w", "status.first", "running")
	b.Widgets.Patch("w", "metadata: {labels: {use: next}}")
	b.Widgets.Await("w", "status.first", "finalized")
	b.Widgets.Settle("w")
	b.Contains(b.Widgets.Ready("w"), "True")
	b.Equal("child", b.Objects("v1", "ConfigMap").Field("c", "data.size"), "next")
}
