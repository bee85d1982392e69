package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/webhook/certs"
)

const (
	retryInterval = time.Second
	syncTimeout   = 30 * time.Second
	// withdrawTimeout is long, since what is left behind refuses requests.
	withdrawTimeout = 15 * time.Second
)

var errStarting = errors.New("the webhooks are not registered yet")

// Keeper keeps the server's certificate, and the API server's trust in it, current.
// A deployed operator's configurations come from its manifests, and it touches only
// their CA bundles. A local one makes its own, and removes them.
type Keeper struct {
	Catalog
	Place  Place
	Source certs.Source
	// Client must know the admissionregistration and apiextensions types.
	Client  client.Client
	Cluster *kube.Cluster
	Log     logr.Logger
	Now     func() time.Time

	serving atomic.Pointer[tls.Certificate]
	problem atomic.Pointer[error]
	// trusted is set once the API server can call this process for admission.
	trusted atomic.Bool
	// unconverted holds, by kind, each CRD that has been given its first conversion webhook, until that is called.
	unconverted sync.Map

	// mu is held during a sync, and guards the rest.
	mu sync.Mutex
	// admitting is set once the admission webhooks may be registered.
	admitting bool
	// claimed holds the configurations' kinds and CRDs' names that a local run has written.
	claimed map[string]bool
	// outdated holds the kinds of the configurations that were written before a plural was known.
	outdated map[string]bool
	// displaced holds, by CRD, the conversion that a local run replaced.
	displaced map[string]*apiextensionsv1.CustomResourceConversion
}

// Certificate is a tls.Config's GetCertificate.
func (k *Keeper) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := k.serving.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errStarting
}

// Problem is why the API server may be unable to call the webhooks, or nil.
func (k *Keeper) Problem() error {
	if problem := k.problem.Load(); problem != nil {
		return *problem
	}
	return errStarting
}

// Trusted reports whether the API server has been able to call this process for
// admission. Unlike Problem, it outlasts a later failure to check that.
func (k *Keeper) Trusted() bool { return k.trusted.Load() }

// StandDown takes the place of Start and Admit when someone else does the registering.
func (k *Keeper) StandDown() {
	k.problem.Store(new(error))
	k.trusted.Store(true)
}

// Admit makes the first attempt at registering the admission webhooks too.
func (k *Keeper) Admit(ctx context.Context) {
	k.mu.Lock()
	k.admitting = true
	k.mu.Unlock()
	k.sync(ctx)
}

// Start makes the first attempt at loading the certificate and registering
// conversion, and then checks at an interval until stop is called.
func (k *Keeper) Start(ctx context.Context, interval time.Duration) (stop func()) {
	k.claimed, k.displaced = map[string]bool{}, map[string]*apiextensionsv1.CustomResourceConversion{}
	k.served, k.outdated = map[schema.GroupKind]string{}, map[string]bool{}
	k.sync(ctx)
	keeping, cancel := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			pause := interval
			if k.Problem() != nil {
				pause = min(interval, retryInterval)
			}
			select {
			case <-keeping.Done():
				return
			case <-time.After(pause):
				k.sync(keeping)
			}
		}
	}()
	return func() {
		cancel()
		<-ended
		withdrawing, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawTimeout)
		defer cancel()
		if err := k.withdraw(withdrawing); err != nil {
			k.Log.Error(err, "Cannot unregister the webhooks; requests fail until the operator is back", "fix", k.removalCommand())
		}
	}
}

func (k *Keeper) sync(ctx context.Context) {
	k.mu.Lock()
	defer k.mu.Unlock()
	attempt, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	undiscovered := k.discover(attempt)
	material, err := k.Source(attempt)
	if err == nil {
		k.serving.CompareAndSwap(nil, material.Serving)
		if len(material.Authorities) > 0 {
			err = k.publishConversions(attempt, material)
		}
		if k.admitting {
			err = errors.Join(err, k.publishAdmission(attempt, material))
		}
		// A certificate replaces a valid one only once it is trusted everywhere.
		if err == nil || k.Now().After(k.serving.Load().Leaf.NotAfter) {
			k.serving.Store(material.Serving)
		}
	}
	k.awaitSwitch(ctx)
	if err = errors.Join(err, undiscovered); err != nil || k.admitting {
		k.report(ctx, err)
	}
}

// report stores the outcome of a sync, and logs it if it is news.
func (k *Keeper) report(ctx context.Context, err error) {
	previous := k.Problem()
	switch {
	case ctx.Err() != nil:
	case err != nil && (previous == nil || previous.Error() != err.Error()):
		k.Log.Error(err, "Cannot keep the webhooks registered; trying again")
	case err == nil && previous != nil && k.isLocal() && k.admits():
		k.Log.Info("Webhooks registered until the operator stops", "url", k.Place.URL, "ifKilled", k.removalCommand())
	case err == nil && previous != nil:
		k.Log.Info("Webhooks registered")
	}
	k.problem.Store(&err)
}

func (k *Keeper) isLocal() bool { return k.Place.Namespace == "" }

func (k *Keeper) removalCommand() string {
	return "kubectl delete --ignore-not-found mutatingwebhookconfiguration,validatingwebhookconfiguration " + k.configurationName(k.Place)
}
