// Package bed is where the project's own tests run operators: a real API server per
// package, and a namespace and a fault proxy per test. It is built of the same parts
// as runtime/operatortest, but leaves an operator's settings to the test.
package bed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube/freeport"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/kit"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

// Name is the name of the operators that Start makes.
const Name = "test.example.com"

// Patience bounds every wait.
const Patience = kit.Patience

// Sandbox is the package's control plane, once Main has started it.
var Sandbox *testcluster.Cluster

var namespaces atomic.Int64

// Main is a TestMain: it runs the tests on a sandbox that has the standard kinds.
// The cleanups are called after the tests.
func Main(m *testing.M, options sandbox.Options, cleanups ...func() error) {
	testcluster.Main(m, withStandardKinds(options), func(cluster *testcluster.Cluster) error {
		Sandbox = cluster
		if !options.NoControllerManager && !cluster.CollectsGarbage() {
			return errors.New("these tests need kube-controller-manager: see docs/sandbox.md for where it comes from")
		}
		return nil
	}, cleanups...)
}

// StartSandbox starts a sandbox that has the standard kinds.
func StartSandbox(options sandbox.Options) (*testcluster.Cluster, error) {
	return testcluster.Open(withStandardKinds(options))
}

func withStandardKinds(options sandbox.Options) sandbox.Options {
	options.CRDs = append(standardCRDs(), options.CRDs...)
	return options
}

// Bed is one test's corner of the cluster.
type Bed struct {
	T         *testing.T
	Ctx       context.Context
	Sandbox   *testcluster.Cluster
	Namespace string
	// Client is an administrator's, and does not go through the proxy.
	Client client.WithWatch
	// Proxy carries every request of the operators that Start makes.
	Proxy *faultproxy.Proxy
	Calls *Calls
	Log   *Log
	// Widgets are the test's objects of the standard kind.
	Widgets Objects

	clock kit.Clock
	// newest is the operator that was launched last.
	newest atomic.Pointer[kit.Process]
}

// New makes a Bed, and marks the test as parallel.
func New(t *testing.T) *Bed {
	t.Helper()
	t.Parallel()
	return Serial(t)
}

// Serial is New for a test that cannot share the server or the process.
func Serial(t *testing.T) *Bed {
	t.Helper()
	return On(t, Sandbox)
}

// On is Serial on any sandbox that has the standard kinds.
func On(t *testing.T, box *testcluster.Cluster) *Bed {
	t.Helper()
	admin, err := client.NewWithWatch(box.Config, client.Options{})
	b := &Bed{T: t, Ctx: t.Context(), Sandbox: box, Client: admin, Log: &Log{}}
	b.Must(err)
	b.Calls = &Calls{bed: b}
	b.Namespace = b.NewNamespace("test")
	b.Widgets = b.Objects("example.com/v1", "Widget")
	b.UseIdentity(box.Config)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("calls:\n%s\noperator log:\n%s", strings.Join(b.Calls.All(), "\n"), b.Log)
		}
	})
	return b
}

// UseIdentity gives the bed a new proxy, which acts as another user.
func (b *Bed) UseIdentity(config *rest.Config) {
	b.T.Helper()
	proxy, err := faultproxy.Start(config)
	b.Must(err)
	b.T.Cleanup(func() { proxy.Close() })
	b.Proxy = proxy
}

// NewNamespace creates a namespace whose name starts with prefix.
func (b *Bed) NewNamespace(prefix string) string {
	b.T.Helper()
	name := fmt.Sprintf("%s-%d", prefix, namespaces.Add(1))
	b.Must(b.Client.Create(b.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

// Install creates or updates CRDs.
func (b *Bed) Install(crds ...*apiextensionsv1.CustomResourceDefinition) {
	b.T.Helper()
	b.Must(sandbox.InstallCRDs(b.Ctx, b.Sandbox.Config, crds...))
}

// Must ends the test on an error.
func (b *Bed) Must(err error) {
	b.T.Helper()
	if err != nil {
		b.T.Fatal(err)
	}
}

// Eventually waits for a condition.
func (b *Bed) Eventually(what string, holds func() bool) {
	b.T.Helper()
	deadline := time.Now().Add(Patience)
	for pace := kit.NewPace(200 * time.Millisecond); !holds(); pace.Sleep() {
		if time.Now().After(deadline) {
			b.T.Fatalf("timed out waiting for %s", what)
		}
	}
}

// AwaitCount waits for a count to reach goal. Each step forward renews the patience,
// so that a large job does not fail on a busy machine.
func (b *Bed) AwaitCount(what string, goal int64, count func() int64) {
	b.T.Helper()
	for reached := count(); reached < goal; reached = count() {
		b.Eventually(fmt.Sprintf("%d %s, having %d", goal, what, reached), func() bool { return count() > reached })
	}
}

// Equal fails the test unless two values are equal and of one type. An empty slice
// or map equals a nil one.
func (b *Bed) Equal(what string, got, want any) {
	b.T.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		b.T.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Contains fails the test unless text has every part.
func (b *Bed) Contains(text string, parts ...string) {
	b.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.T.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// Events returns "Type Reason message" for each Event in the namespace about the named object.
func (b *Bed) Events(name string) (events []string) {
	b.T.Helper()
	var list corev1.EventList
	b.Must(b.Client.List(b.Ctx, &list, client.InNamespace(b.Namespace), client.MatchingFields{"involvedObject.name": name}))
	for _, event := range list.Items {
		events = append(events, event.Type+" "+event.Reason+" "+event.Message)
	}
	return events
}

// AwaitEvent waits for an Event that has the text, and returns it.
func (b *Bed) AwaitEvent(name, text string) (found string) {
	b.T.Helper()
	b.Eventually(fmt.Sprintf("an Event on %s with %q", name, text), func() bool {
		for _, found = range b.Events(name) {
			if strings.Contains(found, text) {
				return true
			}
		}
		return false
	})
	return found
}

// ReservePort sets a port on loopback aside until the test ends.
func (b *Bed) ReservePort() int {
	b.T.Helper()
	port, release, err := freeport.Reserve(b.Ctx, "127.0.0.1")
	b.Must(err)
	b.T.Cleanup(release)
	return port
}
