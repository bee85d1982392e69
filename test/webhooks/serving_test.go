package webhooks

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const day = 24 * time.Hour

func TestALocalRunCleansUpAndReplacesAKilledOne(t *testing.T) {
	b := bed.New(t)
	start(b, func(*runtime.Operator) {}).Kill()
	b.Contains(b.Log.String(), "kubectl delete", nameOf(b)+".local")
	b.Contains(probe(b), "failed calling webhook")
	start(b, func(*runtime.Operator) {}).Stop()
	_, err := validating(b, nameOf(b)+".local")
	b.Equal("the configuration is gone", apierrors.IsNotFound(err), true)
	b.Eventually("requests to pass", func() bool { return probe(b) == allowed })
}

func TestAnAPIServerElsewhereNeedsAURL(t *testing.T) {
	b := bed.New(t)
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path != "/api" || r.Header.Get("Accept") != "application/json" {
			forward.ServeHTTP(w, r)
			return
		}
		_, _ = w.Write([]byte(`{"kind":"APIVersions","serverAddressByClientCIDRs":[{"serverAddress":"in-a-container:6443"}]}`))
	})
	b.Contains(fmt.Sprint(b.Launch(newOperator(b)).Wait()), "not on this machine", "--webhook-url")
	b.Equal("probe", probe(b), allowed)
	start(b, func(*runtime.Operator) {}, runtime.WithWebhookURL(fmt.Sprintf("https://127.0.0.1:%d/", b.ReservePort())))
}

// deploy applies what the manifests hold, and gives the bed's operators no other rights.
func deploy(b *bed.Bed, home string, d operator.WebhookDeployment) {
	for _, o := range d.Objects {
		b.Must(b.Client.Create(b.Ctx, o))
	}
	meta, subjects := metav1.ObjectMeta{Name: home}, []rbacv1.Subject{{Kind: "User", Name: home}}
	b.Must(b.Client.Create(b.Ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: d.ClusterRules}))
	b.Must(b.Client.Create(b.Ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: home}}))
	meta.Namespace = home
	b.Must(b.Client.Create(b.Ctx, &rbacv1.Role{ObjectMeta: meta, Rules: d.OwnRules}))
	b.Must(b.Client.Create(b.Ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: home}}))
	config := rest.CopyConfig(bed.Sandbox.Config)
	config.Impersonate.UserName = home
	b.UseIdentity(config)
}

func replica(b *bed.Bed, home string, reachedAt, port int, opts ...runtime.Option) *runtime.Operator {
	op := newOperator(b, append(opts, runtime.WithWebhookNamespace(home), runtime.WithNamespaces(b.Namespace, home),
		runtime.WithWebhookURL(fmt.Sprintf("https://127.0.0.1:%d", reachedAt)), runtime.WithWebhookAddress(fmt.Sprintf("127.0.0.1:%d", port)))...)
	operator.Of(op).Webhooks.Interval = 200 * time.Millisecond
	return op
}

// served is the PEM of the certificate that a port serves, or nil.
func served(port int) []byte {
	connection, err := tls.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port), &tls.Config{InsecureSkipVerify: true})
	if err != nil {
		return nil
	}
	defer func() { _ = connection.Close() }()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: connection.ConnectionState().PeerCertificates[0].Raw})
}

func trusted(b *bed.Bed) []byte {
	configuration, err := validating(b, nameOf(b))
	b.Must(err)
	return configuration.Webhooks[0].ClientConfig.CABundle
}

func TestReplicasShareAndRotateTheirCertificate(t *testing.T) {
	b := bed.New(t)
	home, ports := b.NewNamespace("home"), []int{b.ReservePort(), b.ReservePort()}
	b.Install(diskCRD("Drum"))
	replicas := []*runtime.Operator{replica(b, home, ports[0], ports[0]), replica(b, home, ports[0], ports[1])}
	for _, op := range replicas {
		convertDisks(op, "Drum")
	}
	deploy(b, home, operator.Of(replicas[0]).WebhookDeployment(home))
	b.Objects("v1", "ConfigMap").In(home).Create("needed-to-start", "metadata: {labels: {probe: sent}}")
	drums := b.Objects("example.com/v1", "Drum")
	drums.Create("d", "spec: {size: 1G}")
	runs := []*bed.Run{b.Launch(replicas[0]), b.Launch(replicas[1])}
	awaitWebhooks(b)
	b.Objects("example.com/v3", "Drum").Await("d", "spec.megs", "1000")
	allServe := func(certificate []byte) func() bool {
		return func() bool {
			return bytes.Equal(served(ports[0]), certificate) && bytes.Equal(served(ports[1]), certificate)
		}
	}
	first := trusted(b)
	b.Eventually("one certificate", allServe(first))

	b.Advance(250 * day)
	b.Eventually("a successor to be trusted", func() bool { return len(trusted(b)) > len(first) })
	second, kept := bytes.CutPrefix(trusted(b), first)
	b.Equal("the first is still trusted and served", kept && allServe(first)(), true)
	b.Contains(probe(b), "probe mutated")
	b.Advance(2 * time.Hour)
	b.Eventually("the successor to be served", allServe(second))
	b.Advance(120 * day)
	b.Eventually("the expired one to go", func() bool { return bytes.Equal(trusted(b), second) })

	configuration, err := validating(b, nameOf(b))
	b.Must(err)
	configuration.Webhooks[0].ClientConfig.CABundle = nil
	b.Must(b.Client.Update(b.Ctx, configuration))
	b.Eventually("an erased bundle to come back", func() bool { return bytes.Equal(trusted(b), second) })

	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		b.Calls.Add("%s", r.Method)
		forward.ServeHTTP(w, r)
	})
	b.Calls.Await("GET", 24) // several rounds, by which any write under way has landed
	writes := len(b.Calls.With("PUT"))
	b.Calls.Await("GET", 48)
	runs[0].Stop()
	runs[1].Stop()
	b.Equal("writes while idle and on stopping", len(b.Calls.All())-len(b.Calls.With("GET")), writes)
}

func TestTheDeployedServicesAreValid(t *testing.T) {
	b := bed.New(t)
	b.Equal("objects without webhooks", len(operator.Of(runtime.New(bed.Name)).WebhookDeployment(b.Namespace).Objects), 0)
	op := runtime.New("1." + strings.Repeat("x", 61))
	convertDisks(op, "Reel").Validate(strings.Repeat("_", 128), func(context.Context, *handler.Review[diskV3]) error { return nil })
	d := operator.Of(op).WebhookDeployment(b.Namespace)
	crd := diskCRD("Reel")
	crd.Spec.Conversion = d.Conversions[b.Objects("example.com/v1", "Reel").Kind.GroupKind()]
	b.Equal("the CRD's Service is in", crd.Spec.Conversion.Webhook.ClientConfig.Service.Namespace, b.Namespace)
	var found []string
	for _, o := range d.Objects {
		b.Must(b.Client.Create(b.Ctx, o, client.DryRunAll))
		if service, ok := o.(*corev1.Service); ok {
			found = append(found, fmt.Sprint(service.Spec.Ports[0].TargetPort.IntVal, service.Spec.PublishNotReadyAddresses))
		}
	}
	b.Equal("Services", found, []string{"9443 true", "9443 false"})
}

// mount writes a new authority and a certificate from it, and returns the latter.
func mount(b *bed.Bed, dir string) []byte {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	b.Must(err)
	leaf, authority := pem.Decode(chain)
	b.Must(os.WriteFile(filepath.Join(dir, "ca.crt"), append([]byte("\uFEFF"), authority...), 0o600))
	b.Must(os.WriteFile(filepath.Join(dir, "tls.key"), bytes.ReplaceAll(key, []byte("\n"), []byte("\r\n")), 0o600))
	b.Must(os.WriteFile(filepath.Join(dir, "tls.crt"), pem.EncodeToMemory(leaf), 0o600))
	return pem.EncodeToMemory(leaf)
}

func TestMountedCertificatesAreFollowed(t *testing.T) {
	b := bed.New(t)
	home, port, dir := b.NewNamespace("home"), b.ReservePort(), t.TempDir()
	op := replica(b, home, port, port, runtime.WithWebhookCertDir(dir))
	deploy(b, home, operator.Of(op).WebhookDeployment(home))
	b.Launch(op)
	b.AwaitLog("put tls.crt and tls.key")
	mount(b, dir)
	awaitWebhooks(b)
	first := trusted(b)
	second := mount(b, dir)
	b.Eventually("the new certificate", func() bool { return bytes.Equal(served(port), second) })
	b.Equal("both authorities are trusted", len(trusted(b)) > len(first) && bytes.HasSuffix(trusted(b), first), true)
	awaitWebhooks(b)
}

func TestAddTo(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"default", "with its own certificates", "unneeded"} {
		t.Run(server, func(t *testing.T) {
			b := bed.New(t)
			port, dir := b.ReservePort(), t.TempDir()
			options := manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}, Logger: logr.Discard()}
			op := newOperator(b, runtime.WithNamespaces(b.Namespace))
			var own []byte
			if server != "default" {
				own = mount(b, dir)
				options.WebhookServer = webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: dir})
			}
			if server == "unneeded" {
				op = runtime.New(nameOf(b), runtime.WithNamespaces(b.Namespace))
				bed.Widgets(op).OnCreate("create", b.Calls.Note("create"))
			}
			mgr, err := manager.New(b.Proxy.Config(), options)
			b.Must(err)
			b.Must(op.AddTo(mgr))
			ctx, cancel := context.WithCancel(b.Ctx)
			ended := make(chan error)
			go func() { ended <- mgr.Start(ctx) }()
			if server == "unneeded" {
				b.Widgets.Create("w", "{}")
				b.Calls.Await("create", 1)
				own = nil
			} else {
				awaitWebhooks(b)
			}
			b.Equal("served on the manager's port", string(served(port)), string(own))
			cancel()
			b.Must(<-ended)
			b.Eventually("requests to pass", func() bool { return probe(b) == allowed })
		})
	}
}
