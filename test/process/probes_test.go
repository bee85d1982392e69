package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// staysHealthy probes, lets an hour pass, and probes again.
func staysHealthy(b *bed.Bed) {
	b.T.Helper()
	for range 2 {
		b.Equal("/healthz", get(b, "health", "/healthz"), "200 ok\n")
		b.Advance(time.Hour)
	}
}

func TestPromise19KindComesAndGoesWhileOthersGoOn(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", b.Calls.Note("widget"))
		handler.For[bed.Widget](op, "example.com/v1", "Comet").OnCreate("make", b.Calls.Note("comet"))
	}, runtime.WithHealthAddress(anyPort))
	comets, crds := b.Objects("example.com/v1", "Comet"), b.Objects("apiextensions.k8s.io/v1", "CustomResourceDefinition").In("")
	for _, round := range []string{"first", "second"} {
		awaitReply(b, "health", "/readyz", "503", "does not serve Comet", "install its CRD")
		b.AwaitLog("does not serve Comet")
		staysHealthy(b)
		b.Widgets.Create(round, "spec: {}")
		b.Widgets.AwaitReady(round, "True")

		b.Install(bed.CRD("Comet", bed.Anything))
		comets.Create("halley", "spec: {size: "+round+"}")
		comets.AwaitReady("halley", "True")
		awaitReply(b, "health", "/readyz", "200 ok")
		crds.Delete("comets.example.com")
		crds.AwaitGone("comets.example.com")
	}
	b.Calls.Are("widget first", "comet halley first", "widget second", "comet halley second")
}

func TestPromise19MissingPermissionIsNamedThenGranted(t *testing.T) {
	for name, tc := range map[string]struct {
		have, haveOnStatus []string
		verb, resource     string
		want               string
	}{
		"list":         {[]string{"get", "patch"}, []string{"patch"}, "list", "widgets", "list widgets.example.com"},
		"watch":        {[]string{"get", "list", "patch"}, []string{"patch"}, "watch", "widgets", "watch widgets.example.com"},
		"patch":        {[]string{"get", "list", "watch"}, []string{"patch"}, "patch", "widgets", "patch widgets.example.com"},
		"patch status": {[]string{"get", "list", "watch", "patch"}, []string{"get"}, "patch", "widgets/status", "patch widgets/status.example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			grant := restrict(b)
			grant("example.com", []string{"widgets"}, tc.have...)
			grant("example.com", []string{"widgets/status"}, tc.haveOnStatus...)
			grant("example.com", []string{"gadgets"}, "*")
			b.Widgets.Create("a", "spec: {}")
			b.Start(func(op *runtime.Operator) {
				widgets := bed.Widgets(op)
				widgets.OnCreate("make", b.Calls.Note("widget"))
				widgets.OnDelete("unmake", b.Calls.Note("unmake"))
				handler.For[bed.Widget](op, "example.com/v1", "Gadget").OnCreate("make", b.Calls.Note("gadget"))
			}, runtime.WithHealthAddress(anyPort))
			awaitReply(b, "health", "/readyz", "503", "no permission to "+tc.want, "grant the operator")
			b.AwaitLog("no permission to " + tc.want)
			staysHealthy(b)
			b.Objects("example.com/v1", "Gadget").Create("g", "spec: {}")
			b.Calls.Await("gadget g", 1)

			grant("example.com", []string{tc.resource}, tc.verb)
			if tc.verb == "list" { // with watch alone, a server may stream the listing
				grant("example.com", []string{tc.resource}, "watch")
			}
			b.Widgets.AwaitReady("a", "True")
			awaitReply(b, "health", "/readyz", "200 ok")
			b.Equal("calls", b.Calls.With("widget"), []string{"widget a"})
		})
	}
}

func TestHealthFailsOnceWatchesAreCutOffForLong(t *testing.T) {
	for name, fail := range map[string]faultproxy.Interceptor{
		"credentials": func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			faultproxy.Fail(w, http.StatusUnauthorized)
		},
		"network": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) }, runtime.WithHealthAddress(anyPort)).AwaitReady()
			mend := b.Proxy.Intercept(fail)
			b.Proxy.CutWatches()
			awaitReply(b, "health", "/readyz", "503", "watch Widget")
			b.Equal("/healthz at first", get(b, "health", "/healthz"), "200 ok\n")
			b.Advance(6 * time.Minute)
			b.Contains(get(b, "health", "/healthz"), "503 cut off from the API server", "watch Widget")
			mend()
			awaitReply(b, "health", "/readyz", "200 ok")
			staysHealthy(b)
		})
	}
}

func TestStartupProbeAndCleanupHandlers(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	var sick atomic.Bool
	note := func(what string) func(context.Context) error {
		return func(ctx context.Context) error {
			b.Calls.Add("%s", what)
			return ctx.Err()
		}
	}
	b.Widgets.Create("a", "spec: {}")
	run := b.Start(func(op *runtime.Operator) {
		op.OnStartup("flaky", func(ctx context.Context) error {
			if b.Calls.Add("flaky"); len(b.Calls.All()) == 1 {
				panic("not yet")
			}
			return gate.Pass(ctx)
		})
		op.OnStartup("second", note("second"))
		op.OnProbe("pool", func(context.Context) error {
			if sick.Load() {
				return errors.New("exhausted")
			}
			return nil
		})
		op.OnCleanup("outer", note("outer"))
		op.OnCleanup("inner", note("inner"))
		bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
	}, runtime.WithHealthAddress(anyPort))

	sick.Store(true)
	b.Calls.Await("flaky", 2)
	b.Equal("/readyz in start-up", get(b, "health", "/readyz"), "503 the operator is starting up\n")
	b.Equal("/healthz in start-up", get(b, "health", "/healthz"), "200 ok\n")
	gate.Open()
	b.Widgets.AwaitReady("a", "True")
	b.Equal("/healthz", get(b, "health", "/healthz"), "503 pool: exhausted\n")
	sick.Store(false)
	b.Equal("/healthz", get(b, "health", "/healthz"), "200 ok\n")
	run.Stop()
	b.Calls.Are("flaky", "flaky", "second", "make a", "inner", "outer")
}

func TestHookFailuresAreRunsError(t *testing.T) {
	b := bed.New(t)
	start := func(startup error) *bed.Run {
		return b.Start(func(op *runtime.Operator) {
			op.OnStartup("open", func(context.Context) error { return startup })
			op.OnCleanup("close", func(context.Context) error {
				b.Calls.Add("close")
				return errors.New("jammed")
			})
			bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
		})
	}
	b.Equal("error", start(handler.Permanent(errors.New("no key"))).Wait().Error(), "start-up handler open: no key")
	b.Calls.Are()
	run := start(nil).AwaitReady()
	run.Interrupt()
	b.Equal("error", run.Wait().Error(), "clean-up handler close: jammed")
}

func TestTheRBACOfEarlierReleasesCostsOneRefusalForEachEndpoint(t *testing.T) {
	b := bed.New(t)
	restrict(b)("example.com", []string{"widgets", "widgets/status"}, "get", "list", "watch", "patch")
	for i := range 20 {
		b.Widgets.Create(fmt.Sprint(i), "spec: {}")
	}
	run := b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
		bed.Widgets(op).OnDelete("unmake", b.Calls.Note("unmake"))
	})
	for i := range 20 {
		b.Widgets.AwaitReady(fmt.Sprint(i), "True")
	}
	puts := slices.DeleteFunc(b.Proxy.Requests(), func(r faultproxy.Request) bool { return r.Method != http.MethodPut })
	b.Equal("refused writes", len(puts), 2)
	b.Equal("complaints", run.Problem()+regexp.MustCompile(`.*"update".*`).FindString(b.Log.String()), "")
}
