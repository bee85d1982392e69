package operatortest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry/edit"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/runtime"
)

// Env is one test's operator, namespace and clock. Its methods end the test on an
// error, so call them from the test's goroutine.
type Env struct {
	// T is the test, which under [Crash] is that of one run.
	T testing.TB
	// Namespace is the test's own.
	Namespace string
	// Client is an administrator's, and knows the operator's scheme.
	Client client.Client
	// Config is an administrator's, for a client or a manager of the test's own.
	// [Env.Settle] and [Crash] do not see what is written through it.
	Config *rest.Config

	ctx         context.Context
	cluster     *cluster
	newOperator func() *runtime.Operator
	settings    setting
	// account is nil if the operator is an administrator.
	account *account
	// model is an operator that never runs, for what it has registered.
	model *operator.Operator
	// route is how the operator reaches the API server.
	route   *rest.Config
	journal *journal
	clock   kit.Clock
	log     kit.Log
	// trial is nil outside Crash.
	trial *trial
	// undo is what close does, last first.
	undo []func()

	// launching is held while one process gives way to the next.
	launching sync.Mutex
	process   atomic.Pointer[kit.Process]
	// admission is held while a killed operator's webhooks are away.
	admission sync.RWMutex
}

var namespaces atomic.Int64

// Start runs an operator until the test ends, and returns once it is watching.
// It replaces the operator's cluster, namespaces, logger, clock and grace period,
// turns off its ports and leader election, and serves its webhooks on loopback. If the test fails, the operator's
// log is printed.
//
// Tests may be parallel. Those whose operators have webhooks, or handlers for a
// cluster-scoped kind, take turns.
func Start(t testing.TB, newOperator func() *runtime.Operator) *Env {
	t.Helper()
	return StartWith(t, newOperator)
}

// StartWith is [Start] with [AsDeployed] or [Workloads].
func StartWith(t testing.TB, newOperator func() *runtime.Operator, opts ...CrashOption) *Env {
	t.Helper()
	e := &Env{T: t, newOperator: newOperator}
	for _, opt := range opts {
		if e.settings |= opt.setting; opt.apply != nil {
			t.Fatal("StartWith takes only AsDeployed and Workloads: give the other options to Crash")
		}
	}
	t.Cleanup(e.close)
	e.prepare()
	e.Restart()
	return e
}

func (e *Env) prepare() {
	e.T.Helper()
	e.ctx, e.model, e.journal = context.Background(), operator.Of(e.newOperator()), newJournal()
	e.must(e.model.Validate())
	var err error
	e.cluster, err = sharedCluster(e.settings.has(workloads))
	e.must(err)
	e.route, e.Config = e.cluster.Config, rest.CopyConfig(e.cluster.Config)
	types, err := e.model.NewScheme()
	e.must(err)
	direct, err := client.NewWithWatch(configWith(e.route, e.sendForTest), client.Options{Scheme: types, Mapper: e.cluster.mapper, FieldOwner: "operatortest"})
	e.must(err)
	e.Client = edit.Client(direct)
	e.takeTurn()
	// All have one length, so that none is the start of another.
	e.Namespace = fmt.Sprintf("test-%05d", namespaces.Add(1))
	e.createNamespace(e.Namespace)
	if e.settings.has(asDeployed) {
		e.deploy()
	}
	e.undo = append(e.undo, e.removeShared, e.Stop)
}

func (e *Env) close() {
	e.T.Helper()
	if e.T.Failed() && e.process.Load() != nil {
		e.T.Logf("the operator's log:\n%s", &e.log)
	}
	for _, undo := range e.undo {
		defer undo()
	}
}

func (e *Env) must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// OtherNamespace returns the real name of a further namespace of the test's, and
// creates it if need be. The operator serves it too. "default" is Env.Namespace.
func (e *Env) OtherNamespace(name string) string {
	e.T.Helper()
	name = e.realNamespace(name)
	if name != e.Namespace {
		e.createNamespace(name)
	}
	return name
}

func (e *Env) realNamespace(name string) string {
	switch {
	case name == "" || name == metav1.NamespaceDefault:
		return e.Namespace
	case e.owns(name):
		return name
	}
	return e.Namespace + "-" + name
}

func (e *Env) owns(namespace string) bool { return strings.HasPrefix(namespace, e.Namespace) }

func (e *Env) createNamespace(name string) {
	e.T.Helper()
	e.must(client.IgnoreAlreadyExists(e.Client.Create(e.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})))
}

// Now is the operator's clock: the real time, plus what has been skipped.
func (e *Env) Now() time.Time { return e.clock.Now() }

// Advance moves the clock of timers, retries and waits forward, and does not wait
// for what that makes due. The time package, timeouts and the API server stay on
// real time.
func (e *Env) Advance(d time.Duration) {
	e.T.Helper()
	if d < 0 {
		e.T.Fatalf("Advance(%v): the clock only moves forward", d)
	}
	e.clock.Advance(d, e.process.Load())
}
