package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gopf-dev/gopf/internal/kube/freeport"
	"github.com/gopf-dev/gopf/internal/webhook"
	"github.com/gopf-dev/gopf/internal/webhook/certs"
)

const webhookInterval = 10 * time.Second

// webhookServer is one run's part in a manager's webhook server.
type webhookServer struct {
	mgr       manager.Manager
	keeper    *webhook.Keeper
	listening healthz.Checker
	// borrowed is set if the server has certificates that are not the operator's.
	borrowed bool
	// assumesLoopback is set if nothing says how the API server gets here.
	assumesLoopback bool
	// releasePort is set if the port was picked here.
	releasePort func()
}

// addWebhooks serves the webhooks from a manager: Run's own, or one given to AddTo.
func (r *runner) addWebhooks(mgr manager.Manager, handlerClient client.Client) error {
	if !r.Registry.HasWebhooks() {
		return nil // asking a manager for its server opens a port
	}
	known := k8sruntime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(known), apiextensionsv1.AddToScheme(known)); err != nil {
		return err
	}
	direct, err := client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: known, Mapper: mgr.GetRESTMapper(), FieldOwner: string(r.Name), Log: r.log,
	})
	if err != nil {
		return err
	}
	catalog, server := r.webhookCatalog(), mgr.GetWebhookServer()
	s := &webhookServer{
		mgr: mgr, assumesLoopback: r.Webhooks.Namespace == "" && r.Webhooks.URL == "",
		keeper: &webhook.Keeper{Catalog: catalog, Place: r.Webhooks.place(), Client: direct, Cluster: r.cluster, Log: r.log, Now: r.Now},
	}
	if err := s.configure(server, r.Webhooks, r.joined); err != nil {
		return err
	}
	(&webhook.Endpoints{Catalog: catalog, Home: r.Webhooks.Namespace, Client: handlerClient, Log: r.log, Await: r.awaitHandlers, Converting: s.keeper.NoteConversion}).Register(server)
	r.webhooks = s
	s.listening = server.StartedChecker()
	return mgr.AddReadyzCheck(string(r.Name)+"-webhooks", func(request *http.Request) error {
		if err := s.keeper.Problem(); err != nil {
			return err
		}
		return s.listening(request)
	})
}

// configure gives the server an address and certificates, unless it is someone
// else's and has them, and tells the keeper where to find both.
func (s *webhookServer) configure(server ctrlwebhook.Server, settings Webhooks, joined bool) (err error) {
	k, options := s.keeper, &ctrlwebhook.Options{}
	standard, isStandard := server.(*ctrlwebhook.DefaultServer)
	if isStandard {
		options = &standard.Options
	}
	files := certs.Files{
		Dir:         cmp.Or(settings.CertDir, options.CertDir, filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs")),
		Certificate: cmp.Or(options.CertName, "tls.crt"), Key: cmp.Or(options.KeyName, "tls.key"),
	}
	supplied := !isStandard || suppliesCertificate(options)
	s.borrowed = joined && (supplied || settings.CertDir == "" && files.Exist())
	host, port := options.Host, cmp.Or(options.Port, ctrlwebhook.DefaultPort)
	if !s.borrowed {
		host, port = settings.listenAddress()
		if settings.Address == "" { // the manager's own choices stand
			host, port = cmp.Or(options.Host, host), cmp.Or(options.Port, port)
		}
		if port == 0 {
			if port, s.releasePort, err = freeport.Reserve(context.Background(), host); err != nil {
				return fmt.Errorf("find a port for the webhooks: %w", err)
			}
		}
		options.Host, options.Port = host, port
		options.TLSOpts = append(options.TLSOpts, func(config *tls.Config) { config.GetCertificate = k.Certificate })
	}
	if s.assumesLoopback {
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = loopback
		}
		k.Place.URL = "https://" + net.JoinHostPort(host, strconv.Itoa(port))
	}
	switch deployed := settings.Namespace != ""; {
	case settings.CertDir != "" || s.borrowed && files.Exist():
		k.Source = certs.Mounted(files, !deployed)
	case s.borrowed:
	case deployed:
		k.Source = certs.Shared(k.Client, types.NamespacedName{Namespace: settings.Namespace, Name: k.SecretName()}, k.Hosts(k.Place), k.Now)
	default:
		k.Source = certs.InMemory(k.Hosts(k.Place), k.Now)
	}
	return nil
}

func suppliesCertificate(options *ctrlwebhook.Options) bool {
	var config tls.Config
	for _, apply := range options.TLSOpts {
		apply(&config)
	}
	return config.GetCertificate != nil
}

// releaseWebhookPort may be called more than once.
func (r *runner) releaseWebhookPort() {
	if s := r.webhooks; s != nil && s.releasePort != nil {
		s.releasePort()
	}
}

// registerWebhooks tells the API server of the conversion webhooks, and admit of the
// admission webhooks, until unregister is first called.
func (r *runner) registerWebhooks(ctx context.Context) (admit func(context.Context), unregister func(), err error) {
	s := r.webhooks
	admit, unregister = func(context.Context) {}, func() {}
	if s == nil {
		return admit, unregister, nil
	}
	reachable := !s.assumesLoopback
	for attempt := 1; s.assumesLoopback; attempt++ {
		if reachable, err = webhook.SharesLoopback(ctx, s.mgr.GetConfig(), s.mgr.GetHTTPClient()); err == nil {
			break
		}
		if attempt == 1 && ctx.Err() == nil {
			r.log.Error(err, "Cannot keep the webhooks registered; trying again")
		}
		select {
		case <-ctx.Done():
			return admit, unregister, nil
		case <-time.After(time.Second):
		}
	}
	switch {
	case s.borrowed && (!reachable || s.keeper.Source == nil):
		r.log.Info("The manager's webhook server has its own certificates, so the webhooks are served but not registered: apply their configurations from the manifests")
		s.keeper.StandDown()
		return admit, unregister, nil
	case !reachable:
		return nil, nil, fmt.Errorf("the API server at %s is not on this machine, so it cannot call the webhooks on loopback: "+
			"pass --webhook-url with an address at which it reaches this process or, in a Pod, --webhook-namespace", s.mgr.GetConfig().Host)
	}
	return s.keeper.Admit, sync.OnceFunc(s.keeper.Start(ctx, cmp.Or(r.Webhooks.Interval, webhookInterval))), nil
}

// awaitHandlers holds an admission request until what handlers rely on is there.
func (r *runner) awaitHandlers(ctx context.Context) error {
	ready := func(context.Context) (bool, error) { return r.mayAdmit(), nil }
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, ready) != nil {
		return errors.New("the operator is still starting: try again")
	}
	return nil
}

func (r *runner) mayAdmit() bool { return r.startedUp.Load() && r.engine.Indexed() }

// checkAdmission is the readiness of a Pod that serves admission. It leaves out what
// every replica would fail on at once while it can still answer, such as a missing CRD.
func (r *runner) checkAdmission(request *http.Request) error {
	switch s := r.webhooks; {
	case s == nil:
		return r.checkReady(request)
	case !r.mayAdmit():
		return errors.Join(errors.New("admission waits for the start-up handlers and the indexes"), r.checkReady(request))
	case !s.keeper.Trusted():
		return s.keeper.Problem()
	default:
		return s.listening(request)
	}
}
