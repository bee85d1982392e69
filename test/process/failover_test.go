package process

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

const (
	// No test outlasts longLease, so a takeover from it proves a release.
	longLease = time.Hour
	// shortLease is waited out. A loaded machine may lose it early, so the tests
	// have its holder's work ready before it starts.
	shortLease = 15 * time.Second
)

func holder(b *bed.Bed) string {
	var lease coordinationv1.Lease
	b.Must(client.IgnoreNotFound(b.Client.Get(b.Ctx, client.ObjectKey{Namespace: b.Namespace, Name: bed.Name}, &lease)))
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func candidate(b *bed.Bed, id string, lease time.Duration) *process {
	return replica(b, id, "--leader-elect", "--leader-elect-namespace", b.Namespace, "--leader-elect-lease-duration", lease.String(), "--grace-period", "5m").start()
}

// elect starts a replica in this process, behind a proxy of its own.
func elect(b *bed.Bed, lease time.Duration, register func(*runtime.Operator)) (*bed.Run, *faultproxy.Proxy) {
	b.UseIdentity(bed.Sandbox.Config)
	return b.Start(register, runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(lease)).AwaitReady(), b.Proxy
}

// awaitLooks waits until a replica has read the Lease n more times.
func awaitLooks(b *bed.Bed, proxy *faultproxy.Proxy, n int) {
	looks := func() int {
		return len(slices.DeleteFunc(proxy.Requests(), func(r faultproxy.Request) bool { return r.IsWrite() || !strings.Contains(r.Path, "/leases/") }))
	}
	want := looks() + n
	b.Eventually("the standby to look at the lease", func() bool { return looks() >= want })
}

func TestPromise20SIGTERMStoresOutcomesThenHandsOver(t *testing.T) {
	b := bed.New(t)
	first := candidate(b, "first", longLease).awaitLog("Leading")
	leader := holder(b)
	second := candidate(b, "second", longLease).awaitLog("Waiting for the lease")
	b.Widgets.Create("slow", "spec: {size: gated}")
	first.awaitLog("Making slow")

	b.Must(first.Process.Signal(syscall.SIGTERM))
	first.awaitLog("Stopping")
	b.Widgets.Create("late", "spec: {}")
	leases := b.Objects("coordination.k8s.io/v1", "Lease")
	renewed := leases.Field(bed.Name, "spec.renewTime")
	b.Eventually("a renewal in the grace period", func() bool { return leases.Field(bed.Name, "spec.renewTime") != renewed })
	b.Equal("holder in the grace period", holder(b), leader)

	b.Objects("v1", "ConfigMap").Create("slow-first", "{}")
	b.Must(first.Wait())
	b.Equal("maker of slow", b.Widgets.Field("slow", "status.test"), "first")
	b.Widgets.Await("late", "status.test", "second")
	b.Must(second.Process.Signal(syscall.SIGINT))
	b.Must(second.Wait())
	b.Equal("second called again", second.logged("Making slow"), false)
	b.Equal("holder at the end", holder(b), "")
}

func TestStandbyFinishesWorkAfterSIGKILL(t *testing.T) {
	b := bed.New(t)
	b.Objects("v1", "ConfigMap").Create("slow-second", "{}")
	b.Widgets.Create("slow", "spec: {size: gated}")
	b.Widgets.Create("done", "spec: {}")
	first := candidate(b, "first", shortLease).awaitLog("Making slow")
	b.Widgets.Await("done", "status.test", "first")
	second := candidate(b, "second", longLease).awaitLog("Waiting for the lease")

	b.Must(first.Process.Kill())
	b.Widgets.Await("slow", "status.test", "second")
	b.Must(second.Process.Signal(syscall.SIGTERM))
	b.Must(second.Wait())
	b.Equal("second called again", second.logged("Making done"), false)
}

func TestSecondSignalEndsTheGracePeriod(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("slow", "spec: {size: gated}")
	p := replica(b, "only", "--grace-period", "1h").start().awaitLog("Making slow")
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = p.Process.Wait()
	}()
	b.Eventually("the process to end", func() bool { return p.Process.Signal(syscall.SIGTERM) != nil })
	<-ended
}

func TestPromise20CutOffLeaderIsCancelledBeforeItsSuccessorStarts(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("a", "spec: {}")
	leader, proxy := elect(b, shortLease, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("leader starts")
			<-ctx.Done()
			b.Calls.Add("leader is cancelled")
			return nil, ctx.Err()
		})
	})
	b.Calls.Await("leader starts", 1)
	for range 2 {
		elect(b, longLease, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("successor")) })
	}

	proxy.Blackhole()
	b.Widgets.AwaitReady("a", "True")
	b.Widgets.Create("b", "spec: {}")
	b.Widgets.AwaitReady("b", "True")
	b.Calls.Are("leader starts", "leader is cancelled", "successor a", "successor b")
	b.Contains(leader.Wait().Error(), "lost the lease "+b.Namespace+"/"+bed.Name)
}

func TestPromise20LeaderStopsWhenItsLeaseIsTaken(t *testing.T) {
	b := bed.New(t)
	leader := b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("start")
			<-ctx.Done()
			return "too late", nil
		})
	}, runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(longLease), runtime.WithGracePeriod(time.Hour))
	b.Widgets.Create("a", "spec: {}")
	b.Calls.Await("start", 1)
	b.Objects("coordination.k8s.io/v1", "Lease").Patch(bed.Name, "spec: {holderIdentity: other}")
	b.Contains(leader.Wait().Error(), "lost the lease", `to "other"`)
	b.Equal("holder", holder(b), "other")
	b.Equal("result stored without the lease", b.Widgets.Field("a", "status.make"), "")
}

func TestStandbyCallsNothing(t *testing.T) {
	b := bed.New(t)
	everything := func(who string) func(*runtime.Operator) {
		return func(op *runtime.Operator) {
			widgets := bed.Widgets(op)
			widgets.OnCreate("create", b.Calls.Note(who+" create"))
			widgets.OnEvent("event", b.Calls.Note(who+" event"))
			widgets.OnResume("resume", b.Calls.Note(who+" resume"))
			widgets.OnSync("sync", b.Calls.Note(who+" sync"))
			widgets.OnTimer("timer", timer.Every(200*time.Millisecond), b.Calls.Note(who+" timer"))
			widgets.Daemon("daemon", b.Calls.Note(who+" daemon"))
		}
	}
	b.Widgets.Create("a", "spec: {}")
	elect(b, longLease, everything("leader"))
	b.Calls.Await("leader daemon", 1)
	standby, proxy := elect(b, longLease, everything("standby"))
	leader := holder(b)
	b.Widgets.Create("b", "spec: {}")
	b.Calls.Await("leader timer b", 2)
	awaitLooks(b, proxy, 2)
	standby.Stop()
	b.Equal("calls in the standby", b.Calls.With("standby"), []string{})
	b.Equal("writes of the standby", b.Widgets.Writes("a")+b.Widgets.Writes("b"), 0)
	b.Equal("holder", holder(b), leader)
}

func TestLaggingStandbyRepeatsNoStoredSuccess(t *testing.T) {
	b := bed.New(t)
	gate := bed.NewGate()
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", func(ctx context.Context, _ *bed.Request) (any, error) {
			b.Calls.Add("make")
			return "made", gate.Pass(ctx)
		})
	}
	leader, _ := elect(b, longLease, register)
	b.Widgets.Create("a", "spec: {}")
	b.Calls.Await("make", 1)
	_, proxy := elect(b, longLease, register)
	release := proxy.HoldWatches()
	gate.Open()
	b.Widgets.Await("a", "status.make", "made")
	leader.Stop()

	b.Eventually("the successor to act on its stale cache", func() bool {
		return slices.ContainsFunc(proxy.Requests(), func(r faultproxy.Request) bool { return strings.Contains(r.Path, "/widgets/a") })
	})
	release()
	b.Widgets.Settle("a")
	b.Calls.Are("make")
}

func TestLeaseIsKeptFromUnderAHandlerThatIgnoresItsContext(t *testing.T) {
	b := bed.New(t)
	run, _ := elect(b, longLease, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("deaf", func(context.Context, *bed.Request) (any, error) {
			b.Calls.Add("start")
			<-b.Ctx.Done()
			return nil, nil
		})
	})
	b.Widgets.Create("a", "spec: {}")
	b.Calls.Await("start", 1)
	leader := holder(b)
	run.Interrupt()
	b.Contains(run.Wait().Error(), "ignore their context", "deaf on Widget")
	b.Equal("holder", holder(b), leader)
}

func TestAStopDuringAHangingWriteBlamesNoHandler(t *testing.T) {
	b := bed.New(t)
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/a/status") && len(b.Calls.With("make")) > 0 {
			b.Calls.Add("write")
			<-b.Ctx.Done()
			return
		}
		forward.ServeHTTP(w, r)
	})
	run := b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) })
	b.Widgets.Create("a", "spec: {}")
	b.Calls.Await("write", 1)
	run.Interrupt()
	b.Contains(run.Wait().Error(), "before the API server had stored every outcome")
}

func TestReplicaThatCannotStartUpLeavesTheLeaseAlone(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
		op.OnStartup("connect", func(context.Context) error {
			b.Calls.Add("connect")
			return handler.RetryAfter(100*time.Millisecond, errors.New("refused"))
		})
	}, runtime.WithLeaderElection(b.Namespace))
	b.Calls.Await("connect", 5)
	b.Equal("holder", holder(b), "")
}

func TestFailedClaimDoesNotKeepAStandbyUnready(t *testing.T) {
	b := bed.New(t)
	register := func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) }
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/leases") {
			faultproxy.Fail(w, http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Start(register, runtime.WithLeaderElection(b.Namespace), runtime.WithHealthAddress(anyPort))
	awaitReply(b, "health", "/readyz", "503", "create the Lease")
	elect(b, longLease, register)
	awaitReply(b, "health", "/readyz", "200 ok")
}

func TestLeaseProblemsAreNamedAndOutlived(t *testing.T) {
	b := bed.New(t)
	grant := restrict(b)
	grant("example.com", []string{"widgets", "widgets/status"}, "*")
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) },
		runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(longLease), runtime.WithHealthAddress(anyPort))
	b.Widgets.Create("a", "spec: {}")
	for _, verb := range []string{"get", "create", "update"} {
		awaitReply(b, "health", "/readyz", "503", "no permission to "+verb+" the Lease")
		b.Contains(b.Log.String(), "no permission to "+verb+" the Lease")
		grant("coordination.k8s.io", []string{"leases"}, verb)
	}
	awaitReply(b, "health", "/readyz", "200 ok")
	b.Widgets.AwaitReady("a", "True")

	b.UseIdentity(bed.Sandbox.Config)
	b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) }, runtime.WithLeaderElection("absent"))
	b.AwaitLog("create its namespace, or choose another with --leader-elect-namespace")
}
