package process

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
	"github.com/gopf-dev/gopf/timer"
)

// tripwire stands in for controller-runtime's global logger, where any use after a
// process's first 30 seconds prints a stack trace unless the program has set it.
type tripwire struct{ armed *atomic.Bool }

func (w tripwire) trip() logr.LogSink {
	// manager.New uses it once as Run begins, and has no option to prevent that.
	if stack := string(debug.Stack()); w.armed.Load() && !strings.Contains(stack, "pkg/cluster.New(") {
		log.Fatalf("the global logger was used:\n%s", stack)
	}
	return w
}

func (tripwire) Init(logr.RuntimeInfo)            {}
func (w tripwire) Enabled(int) bool               { return w.trip() == nil }
func (w tripwire) Info(int, string, ...any)       { w.trip() }
func (w tripwire) Error(error, string, ...any)    { w.trip() }
func (w tripwire) WithValues(...any) logr.LogSink { return w.trip() }
func (w tripwire) WithName(string) logr.LogSink   { return w.trip() }

// runAsLibrary runs an operator twice with Run, each time until a timer has fired.
func runAsLibrary(namespace string) {
	wire := tripwire{&atomic.Bool{}}
	ctrllog.SetLogger(logr.New(wire))
	wire.armed.Store(true)
	before := goleak.IgnoreCurrent()
	for range 2 {
		ctx, stop := context.WithCancel(context.Background())
		op := runtime.New(bed.Name, runtime.WithNamespaces(namespace), runtime.WithLeaderElection(namespace), runtime.WithLeaseDuration(longLease),
			runtime.WithHealthAddress(anyPort), runtime.WithMetricsAddress(anyPort), runtime.WithPprofAddress(anyPort))
		widgets := bed.Widgets(op)
		widgets.OnEvent("see", func(context.Context, *bed.Request) (any, error) { return nil, nil })
		widgets.Daemon("stay", func(ctx context.Context, _ *bed.Request) (any, error) {
			<-ctx.Done()
			return nil, nil
		})
		widgets.OnSync("child", func(ctx context.Context, r *bed.Request) (any, error) {
			r.Eventf(corev1.EventTypeNormal, "Synced", "the child is in place")
			return nil, r.Apply(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "child"}})
		}, handler.Owns("v1", "ConfigMap"))
		widgets.OnTimer("stop", timer.Every(time.Second), func(ctx context.Context, r *bed.Request) (any, error) {
			stop()
			return nil, r.Client.List(ctx, &corev1.NamespaceList{})
		}, handler.Rate(1, time.Hour))
		if err := op.Run(ctx); err != nil {
			log.Fatal(err)
		}
		stop()
	}
	// goleak retries for under a second, which a loaded machine can use up.
	err := goleak.Find(before)
	for deadline := time.Now().Add(10 * time.Second); err != nil && time.Now().Before(deadline); {
		err = goleak.Find(before)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("nothing is left")
	os.Exit(0)
}

// An open connection or listener would show as a goroutine.
func TestRunLeavesNothingBehindAndNeedsNoGlobalLogger(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("a", "spec: {}")
	p := command(b, "library "+b.Namespace)
	b.Must(p.Run())
	b.Contains(p.log.String(), "Leading", "nothing is left")
}

func TestAddToRefusesPortsAndElectionOfItsOwn(t *testing.T) {
	b := bed.New(t)
	mgr, err := manager.New(bed.Sandbox.Config, manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}})
	b.Must(err)
	for _, option := range []runtime.Option{runtime.WithLeaderElection(""), runtime.WithHealthAddress(anyPort)} {
		op := runtime.New(bed.Name, option)
		bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
		b.Contains(fmt.Sprint(op.AddTo(mgr)), "set them in manager.Options")
	}
}
