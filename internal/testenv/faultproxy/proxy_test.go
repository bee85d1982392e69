//go:build !quick

package faultproxy_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

var box *testcluster.Cluster

func TestMain(m *testing.M) {
	testcluster.Main(m, sandbox.Options{NoControllerManager: true}, func(c *testcluster.Cluster) error {
		box = c
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fixture is a proxy and a namespace, with clients that go through and around the proxy.
type fixture struct {
	*faultproxy.Proxy
	t               *testing.T
	proxied, direct corev1client.ConfigMapInterface
}

func newFixture(t *testing.T, contentType string) fixture {
	t.Helper()
	p, err := faultproxy.Start(box.Config)
	must(t, err)
	t.Cleanup(p.Close)
	admin := corev1client.NewForConfigOrDie(box.Config)
	ns, err := admin.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	must(t, err)
	cfg := p.Config()
	cfg.ContentType = contentType
	return fixture{p, t, corev1client.NewForConfigOrDie(cfg).ConfigMaps(ns.Name), admin.ConfigMaps(ns.Name)}
}

func inEachEncoding(t *testing.T, test func(*testing.T, fixture)) {
	t.Parallel()
	for _, contentType := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		t.Run(contentType, func(t *testing.T) {
			t.Parallel()
			test(t, newFixture(t, contentType))
		})
	}
}

func (f fixture) create(c corev1client.ConfigMapInterface, name string, dryRun ...string) error {
	_, err := c.Create(f.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: dryRun})
	return err
}

func (f fixture) watch(c corev1client.ConfigMapInterface) watch.Interface {
	// Version 0 is served at once, however far behind the server's cache is.
	w, err := c.Watch(f.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	must(f.t, err)
	f.t.Cleanup(w.Stop)
	return w
}

// expect reads events: an object's name, an error's reason, or "end".
func (f fixture) expect(w watch.Interface, want ...string) {
	f.t.Helper()
	for _, want := range want {
		got := "nothing"
		select {
		case event := <-w.ResultChan():
			switch obj := event.Object.(type) {
			case *corev1.ConfigMap:
				got = obj.Name
			case *metav1.Status:
				got = string(obj.Reason)
			default:
				got = "end"
			}
		case <-time.After(time.Minute):
		}
		if got != want {
			f.t.Fatalf("the watch gave %s, want %s", got, want)
		}
	}
}

// createAndAwait returns once the server has sent the events, as seen around the proxy.
func (f fixture) createAndAwait(names ...string) {
	witness := f.watch(f.direct)
	for _, name := range names {
		must(f.t, f.create(f.direct, name))
		f.expect(witness, name)
	}
}

func TestRequestLog(t *testing.T) {
	inEachEncoding(t, func(t *testing.T, f fixture) {
		must(t, f.create(f.proxied, "a", metav1.DryRunAll))
		must(t, f.create(f.proxied, "a"))
		f.watch(f.proxied)
		must(t, f.proxied.Delete(t.Context(), "a", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		must(t, f.proxied.Delete(t.Context(), "a", metav1.DeleteOptions{}))
		var got []string
		for _, r := range f.Requests() {
			got = append(got, fmt.Sprint(r.Method, " ", r.Status, r.IsWrite(), r.IsWatch()))
		}
		want := []string{"POST 201 false false", "POST 201 true false", "GET 200 false true", "DELETE 200 false false", "DELETE 200 true false"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestHoldWatches(t *testing.T) {
	inEachEncoding(t, func(t *testing.T, f fixture) {
		w := f.watch(f.proxied)
		release, releaseOther := f.HoldWatches(), f.HoldWatches()
		releaseOther()
		releaseOther()
		f.createAndAwait("a", "b")
		select {
		case event := <-w.ResultChan():
			t.Fatalf("a held watch gave %v", event)
		default:
		}
		release()
		f.expect(w, "a", "b")
	})
}

func TestCutWatches(t *testing.T) {
	inEachEncoding(t, func(_ *testing.T, f fixture) {
		w := f.watch(f.proxied)
		release := f.HoldWatches()
		f.createAndAwait("a")
		f.CutWatches()
		release()
		f.expect(w, "end")
		f.expect(f.watch(f.proxied), "a")
	})
}

func TestExpireWatches(t *testing.T) {
	inEachEncoding(t, func(_ *testing.T, f fixture) {
		w := f.watch(f.proxied)
		release := f.HoldWatches()
		f.createAndAwait("a")
		f.ExpireWatches()
		release()
		f.expect(w, "Expired", "end")
		f.expect(f.watch(f.proxied), "a")
	})
}

func TestFail(t *testing.T) {
	inEachEncoding(t, func(t *testing.T, f fixture) {
		for code, want := range map[int]metav1.StatusReason{409: "Conflict", 410: "Expired", 429: "TooManyRequests", 500: "InternalError"} {
			remove := f.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { faultproxy.Fail(w, code) })
			if got := apierrors.ReasonForError(f.create(f.proxied, "a")); got != want {
				t.Errorf("%d has the reason %q, want %q", code, got, want)
			}
			remove()
		}
		must(t, f.create(f.proxied, "a"))
	})
}

func TestThrottleAndLoseReplyInAChain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, runtime.ContentTypeJSON)
	f.Intercept(func(_ http.ResponseWriter, r *http.Request, forward http.Handler) { faultproxy.LoseReply(r, forward) })
	var throttled atomic.Bool
	f.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.ProtoMajor != 2 || !strings.Contains(string(faultproxy.Describe(r).Body), `"lost"`) {
			t.Errorf("intercepted %s with the body %s", r.Proto, faultproxy.Describe(r).Body)
		}
		if throttled.Swap(true) {
			forward.ServeHTTP(w, r)
		} else {
			faultproxy.Throttle(w, 1)
		}
	})
	if f.create(f.proxied, "lost") == nil {
		t.Error("the client got a reply")
	}
	if err := f.create(f.direct, "lost"); !apierrors.IsAlreadyExists(err) {
		t.Errorf("the request did not reach the server: %v", err)
	}
	if log := f.Requests(); len(log) != 2 || log[0].Status != 429 || log[1].Status != 0 {
		t.Errorf("the log is %v", log)
	}
}

func TestOtherTokensAreJudgedByTheServer(t *testing.T) {
	t.Parallel()
	cfg := newFixture(t, "").Config()
	for token, want := range map[string]metav1.StatusReason{"wrong": "Unauthorized", "": "Forbidden"} {
		cfg.BearerToken = token
		_, err := corev1client.NewForConfigOrDie(cfg).Namespaces().List(t.Context(), metav1.ListOptions{})
		if apierrors.ReasonForError(err) != want {
			t.Errorf("the token %q gives %v, want %s", token, err, want)
		}
	}
}

func TestBlackhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	cfg := f.Config()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cfg.CAData)
	dial := func() *tls.Conn {
		raw, err := net.Dial("tcp", strings.TrimPrefix(cfg.Host, "https://"))
		must(t, err)
		t.Cleanup(func() { _ = raw.Close() })
		return tls.Client(raw, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
	}
	ask := func(c *tls.Conn, patience time.Duration) error {
		must(t, c.SetDeadline(time.Now().Add(patience)))
		if _, err := fmt.Fprint(c, "GET /version HTTP/1.1\r\nHost: proxy\r\n\r\n"); err != nil {
			return err
		}
		_, err := c.Read(make([]byte, 1))
		return err
	}
	old := dial()
	must(t, old.Handshake())

	restore := f.Blackhole()
	if err := ask(dial(), time.Second); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a connection made in the black hole gives %v, want silence", err)
	}
	restore()
	if err := ask(old, time.Second); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("an old connection gives %v, want silence", err)
	}
	must(t, ask(dial(), time.Minute))
	if log := f.Requests(); len(log) != 1 {
		t.Errorf("the log is %v, want only the last request", log)
	}
}

func TestCloseEndsHeldWatches(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	f.HoldWatches()
	w := f.watch(f.proxied)
	f.Close()
	f.expect(w, "end")
}
