package watch

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

func TestACurrentServerStreamsTheListing(t *testing.T) {
	b := streamingBed(t)
	b.Widgets.Create("w", "{spec: {}}")
	b.Start(everything(b)).AwaitReady()
	b.Widgets.Settle("w")
	b.Calls.Are("create w")
	for _, request := range b.Proxy.Requests() {
		if strings.HasSuffix(request.Path, "/widgets") && request.Query.Get("sendInitialEvents") != "true" {
			t.Errorf("%s is no streamed listing", request)
		}
	}
}

func TestListingsArePagedAndNeverStale(t *testing.T) {
	b := bed.New(t)
	const objects = 520
	for i := range objects {
		b.Widgets.Create(fmt.Sprint("w", i), "{spec: {}}")
	}
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Query().Has("sendInitialEvents") {
			faultproxy.Fail(w, http.StatusUnprocessableEntity)
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnEvent("audit", b.Calls.Note("seen")) })
	b.Calls.Await("seen", objects)
	pages := slices.DeleteFunc(b.Proxy.Requests(), func(r faultproxy.Request) bool {
		return !r.Query.Has("limit") || !strings.HasSuffix(r.Path, "/widgets")
	})
	b.Equal("pages, and the version asked for", []any{len(pages), pages[0].Query["resourceVersion"]}, []any{3, []string{}})
}

func TestAServerThatIgnoresSendInitialEvents(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"with a quiet kind": false, "with a busy kind": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := streamingBed(t)
			b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				query := r.URL.Query()
				query.Del("sendInitialEvents")
				query.Del("resourceVersionMatch")
				query.Del("allowWatchBookmarks") // with which the server would end the listing unasked
				r.URL.RawQuery = query.Encode()
				forward.ServeHTTP(w, r)
			})
			b.Widgets.Create("w", "{spec: {}}")
			run := b.Start(everything(b))
			b.Eventually("a listing", func() bool {
				if busy {
					b.Widgets.PatchStatus("w", fmt.Sprintf("{beat: '%d'}", time.Now().UnixNano()))
				}
				return run.Problem() == ""
			})
			b.AwaitLog("listing in pages from now on")
			b.Widgets.Settle("w")
			b.Widgets.Patch("w", "{spec: {size: 2G}}")
			b.Widgets.Settle("w")
			b.Calls.Are("create w", "update w 2G")
		})
	}
}

func TestTimersRunThroughAnOutage(t *testing.T) {
	b := bed.New(t)
	var ticks atomic.Int64
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnTimer("tick", timer.Every(time.Hour), func(context.Context, *bed.Request) (any, error) { return ticks.Add(1), nil })
	})
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Await("w", "status.tick", "1")
	restore := b.Proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		faultproxy.Fail(w, http.StatusServiceUnavailable)
	})
	b.Proxy.CutWatches()
	b.Eventually("three runs in the outage", func() bool {
		b.Advance(time.Hour)
		return ticks.Load() > 3
	})
	restore()
	b.Eventually("the newest result", func() bool { return b.Widgets.Field("w", "status.tick") == fmt.Sprint(ticks.Load()) })
}

// It restarts the server, so it is not parallel.
func TestPromise19ServerRestartAfterCompaction(t *testing.T) {
	onBoth(t, func(b *bed.Bed) {
		run := b.Start(everything(b))
		b.Widgets.Create("before", "{spec: {}}")
		b.Widgets.Settle("before")
		b.Must(b.Sandbox.CompactEtcd(b.Ctx))
		b.Must(b.Sandbox.RestartAPIServer(b.Ctx))
		b.Widgets.Create("after", "{spec: {}}")
		b.Widgets.Settle("after")
		run.AwaitReady()
		b.Calls.Are("create before", "create after")
	})
}

func TestARelistMakesUpForLostEvents(t *testing.T) {
	t.Parallel()
	onBoth(t, func(b *bed.Bed) {
		names := []string{"edited", "deleted", "replaced", "untouched"}
		b.Start(everything(b)).AwaitReady()
		for _, name := range names {
			b.Widgets.Create(name, "{spec: {size: 1G}}")
			b.Widgets.Settle(name)
		}
		release := b.Proxy.HoldWatches()
		b.Widgets.Patch("edited", "{spec: {size: 2G}}")
		b.Widgets.Delete("deleted")
		b.Widgets.Delete("replaced")
		b.Widgets.Create("replaced", "{spec: {size: 3G}}")
		b.Proxy.ExpireWatches()
		release()
		for _, name := range names {
			b.Widgets.Settle(name)
		}
		since := b.Calls.All()[len(names):]
		b.Equal("the old object goes before the new one comes", slices.Index(since, "delete replaced 1G") < slices.Index(since, "create replaced 3G"), true)
		slices.Sort(since)
		b.Equal("calls", since, []string{"create replaced 3G", "delete deleted 1G", "delete replaced 1G", "update edited 2G"})
	})
}

func TestACutWatchResumes(t *testing.T) {
	t.Parallel()
	onBoth(t, func(b *bed.Bed) {
		b.Start(everything(b)).AwaitReady()
		b.Widgets.Create("w", "{spec: {}}")
		b.Widgets.Settle("w")
		b.Proxy.CutWatches()
		b.Widgets.Patch("w", "{spec: {size: 2G}}")
		b.Widgets.Settle("w")
		b.Calls.Are("create w", "update w 2G")
	})
}

func TestPromise19ADeadConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	onBoth(t, func(b *bed.Bed) {
		b.Start(everything(b)).AwaitReady()
		b.Proxy.Blackhole()()
		b.Widgets.Create("w", "{spec: {}}")
		b.Widgets.Settle("w")
		b.Calls.Are("create w")
	})
}

func TestThrottlingIsWaitedOut(t *testing.T) {
	t.Parallel()
	onBoth(t, func(b *bed.Bed) {
		b.Start(everything(b)).AwaitReady()
		b.Widgets.Create("first", "{spec: {}}") // a watch that has had no event is not resumed
		b.Widgets.Settle("first")
		var refused atomic.Int32
		began := b.Now()
		relent := b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if faultproxy.Describe(r).IsWatch() { // the start-up check may be asking too
				refused.Add(1)
			}
			faultproxy.Throttle(w, 1)
		})
		b.Proxy.CutWatches()
		b.Widgets.Create("w", "{spec: {}}")
		b.Eventually("refusals for 20 s", func() bool { return refused.Load() >= 5 && b.Now().Sub(began) > 20*time.Second })
		relent()
		if took := b.Now().Sub(began); float64(refused.Load()) > 2*took.Seconds() {
			b.T.Errorf("%d requests in %v ignore Retry-After", refused.Load(), took)
		}
		b.Widgets.Settle("w")
		b.Calls.Are("create first", "create w")
	})
}

func TestAnotherGroupsBrokenDiscoveryIsNoObstacle(t *testing.T) {
	b := bed.New(t)
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/apis/") && !strings.HasPrefix(r.URL.Path, "/apis/example.com/") {
			faultproxy.Fail(w, http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			return "done", r.Client.Get(ctx, client.ObjectKey{Name: b.Namespace}, &corev1.Namespace{})
		})
	}).AwaitReady()
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Await("w", "status.create", "done")
}

func TestPromise19ARotatedTokenIsPickedUp(t *testing.T) {
	b := bed.New(t)
	var valid atomic.Value
	file := filepath.Join(t.TempDir(), "token")
	issue := func(token string) {
		b.Must(os.WriteFile(file, []byte(token), 0o600))
		valid.Store("Bearer " + token)
	}
	issue("first")
	config := b.Proxy.Config()
	own := "Bearer " + config.BearerToken
	config.BearerToken, config.BearerTokenFile = "", file
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("Authorization") != valid.Load() {
			faultproxy.Fail(w, http.StatusUnauthorized)
			return
		}
		r.Header.Set("Authorization", own)
		forward.ServeHTTP(w, r)
	})
	b.Start(everything(b), runtime.WithConfig(config)).AwaitReady()
	issue("second")
	b.Proxy.CutWatches()
	b.Widgets.Create("w", "{spec: {}}")
	b.Widgets.Settle("w")
	b.Calls.Are("create w")
}

func TestANameReusedWhileItIsQueued(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("create", func(ctx context.Context, r *bed.Request) (any, error) {
			b.Calls.Add("%s %d", r.Object.Name, r.Attempt)
			if r.Object.Spec.Size == "2G" && r.Attempt == 1 {
				panic("once")
			}
			return r.Object.Spec.Size, gate.Pass(ctx)
		})
	}, runtime.WithWorkers(1))
	b.Widgets.Create("busy", "{spec: {}}")
	b.Calls.Await("busy", 1)
	b.Widgets.Create("w", "{spec: {size: 1G}}")
	b.Widgets.Delete("w")
	b.Widgets.Create("w", "{spec: {size: 2G}}")
	gate.Open()
	b.Widgets.Await("w", "status.create", "2G")
}
