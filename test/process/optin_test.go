package process

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/runtime/securemetrics"
	"github.com/gopf-dev/gopf/runtime/tracing"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestSpans(t *testing.T) {
	b := bed.New(t)
	spans := tracetest.NewSpanRecorder()
	b.Start(func(op *runtime.Operator) {
		type request = handler.Request[corev1.Secret]
		secrets := handler.For[corev1.Secret](op, "v1", "Secret", handler.Backoff(time.Hour, time.Hour))
		secrets.OnCreate("fine", func(ctx context.Context, _ *request) (any, error) {
			trace.SpanFromContext(ctx).AddEvent("inside")
			return nil, nil
		})
		secrets.OnCreate("fails", func(_ context.Context, r *request) (any, error) {
			return nil, fmt.Errorf("rejected %s", r.Object.Data["password"])
		})
		secrets.OnCreate("panics", func(_ context.Context, r *request) (any, error) {
			panic("dropped " + string(r.Object.Data["password"]))
		})
		secrets.OnCreate("waits", func(_ context.Context, r *request) (any, error) {
			return nil, handler.Wait(time.Hour, "rotating %s", r.Object.Data["password"])
		})
	}, tracing.WithProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))), tracing.WithProvider(nil))
	b.Objects("v1", "Secret").Create("login", "stringData: {password: canary-in-a-mine}")
	b.Eventually("four spans", func() bool { return len(spans.Ended()) >= 4 })

	for i, want := range [][]string{
		{"Secret/fine Unset", "gopf.handler=fine", "gopf.attempt=1", "gopf.object.name=login", "k8s.namespace.name=" + b.Namespace, "inside"},
		{"Secret/fails Error", "rejected"},
		{"Secret/panics Error", "dropped"},
		{"Secret/waits Unset", "gopf.waiting=", "rotating"},
	} {
		span := spans.Ended()[i]
		text := fmt.Sprintln(span.Name(), span.Status().Code, span.Status().Description, span.Events())
		for _, attribute := range span.Attributes() {
			text += fmt.Sprintf("%s=%v ", attribute.Key, attribute.Value.AsInterface())
		}
		b.Contains(text, want...)
		b.Equal("the password is in "+text, strings.Contains(text, "canary"), false)
	}
}

func token(b *bed.Bed, account string) string {
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: account}}
	b.Must(b.Client.Create(b.Ctx, owner))
	request := &authenticationv1.TokenRequest{}
	b.Must(b.Client.SubResource("token").Create(b.Ctx, owner, request))
	return request.Status.Token
}

func scrapeSecurely(b *bed.Bed, config *tls.Config, token string) string {
	request, err := http.NewRequestWithContext(b.Ctx, http.MethodGet, "https://"+address(b, "metrics")+"/metrics", nil)
	b.Must(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return send(b, &http.Transport{TLSClientConfig: config}, request)
}

func startProtected(b *bed.Bed, certDir string) *bed.Run {
	return b.Start(func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", b.Calls.Note("make")) },
		runtime.WithMetricsAddress(anyPort), securemetrics.Protect(certDir))
}

func TestProtectedMetrics(t *testing.T) {
	b := bed.New(t)
	b.Objects("rbac.authorization.k8s.io/v1", "ClusterRole").In("").Create(b.Namespace, "rules: [{nonResourceURLs: [/metrics], verbs: [get]}]")
	b.Objects("rbac.authorization.k8s.io/v1", "ClusterRoleBinding").In("").Create(b.Namespace, fmt.Sprintf(
		"{roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, namespace: %[1]s, name: scraper}]}", b.Namespace))
	startProtected(b, "").AwaitReady()
	selfSigned := &tls.Config{InsecureSkipVerify: true}
	b.Equal("without a token", scrapeSecurely(b, selfSigned, "")[:3], "401")
	b.Equal("without the right", scrapeSecurely(b, selfSigned, token(b, "other"))[:3], "403")
	b.Contains(scrapeSecurely(b, selfSigned, token(b, "scraper")), "200 ", "\ngopf_objects{")
	b.Equal("without TLS", get(b, "metrics", "/metrics")[:3], "400")
}

func TestMetricsCertificateIsRenewed(t *testing.T) {
	b := bed.New(t)
	dir := t.TempDir()
	b.Contains(startProtected(b, dir).Wait().Error(), dir+" must hold tls.crt and tls.key")
	for _, subject := range []string{"original", "renewed"} {
		pair, err := bed.Sandbox.AddUser(subject) // any certificate will do
		b.Must(err)
		b.Must(os.WriteFile(filepath.Join(dir, "tls.crt"), pair.CertData, 0o600))
		b.Must(os.WriteFile(filepath.Join(dir, "tls.key"), pair.KeyData, 0o600))
		if subject == "original" {
			startProtected(b, dir)
		}
		dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
		conn, err := dialer.DialContext(b.Ctx, "tcp", address(b, "metrics"))
		b.Must(err)
		b.Equal("subject", conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, subject)
		b.Must(conn.Close())
	}
}
