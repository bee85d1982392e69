// Package connect finds a cluster as kubectl does, and says in one line what to
// do if there is none.
package connect

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gopf-dev/gopf/internal/kube"
)

const checkTimeout = 10 * time.Second

// Target is a cluster, with the namespace that kubectl would use there.
type Target struct {
	Config    *rest.Config
	Namespace string
}

// Find tries the given kubeconfig, KUBECONFIG, ~/.kube/config and the Pod's own
// service account, in that order. Either argument may be empty.
func Find(kubeconfig, contextName string) (Target, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = kubeconfig, nil, false
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName})
	config, err := loader.ClientConfig()
	if err != nil {
		return Target{}, explain(err, loader, kubeconfig)
	}
	namespace, _, err := loader.Namespace()
	return Target{config, namespace}, err
}

func explain(err error, loader clientcmd.ClientConfig, explicit string) error {
	const startOne = `, or start a local cluster with "gopf sandbox"`
	files := explicit
	if files == "" {
		files = os.Getenv(clientcmd.RecommendedConfigPathEnvVar)
	}
	raw, _ := loader.RawConfig()
	switch {
	case explicit != "" && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the kubeconfig %q does not exist: correct --kubeconfig%s", explicit, startOne)
	case clientcmd.IsEmptyConfig(err) && len(raw.Contexts) > 0 && raw.CurrentContext == "":
		return errors.New(`the kubeconfig has no current context: pass --context, or run "kubectl config use-context"`)
	case clientcmd.IsEmptyConfig(err) && files != "":
		return fmt.Errorf("the kubeconfig %q is missing or names no cluster: correct --kubeconfig or KUBECONFIG%s", files, startOne)
	case clientcmd.IsEmptyConfig(err):
		return errors.New("found no kubeconfig: pass --kubeconfig or set KUBECONFIG" + startOne)
	}
	return fmt.Errorf("cannot use the kubeconfig (%s): mend it, or choose another with --kubeconfig or --context", oneLine(err))
}

// Check makes sure that the server answers and accepts the credentials.
func Check(ctx context.Context, config *rest.Config) error {
	config, hangUp := Track(config)
	defer hangUp()
	httpClient, err := rest.HTTPClientFor(config)
	var cluster *kube.Cluster
	if err == nil {
		cluster, err = kube.Connect(config, httpClient, "")
	}
	if err != nil {
		return fmt.Errorf("cannot use the kubeconfig (%s): mend its server address and certificates", oneLine(err))
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err = cluster.Ping(ctx)
	if transport, ok := errors.AsType[*url.Error](err); ok {
		err = transport.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil, apierrors.IsTooManyRequests(err), apierrors.IsServiceUnavailable(err), apierrors.IsInternalError(err):
		return nil // a busy server is waited for
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return fmt.Errorf("the API server at %s rejects the credentials (%s): log in again, or choose another --context", config.Host, oneLine(err))
	case untrusted:
		return fmt.Errorf("the API server at %s is not trusted (%s): get a current kubeconfig", config.Host, oneLine(err))
	}
	return fmt.Errorf("cannot reach the API server at %s (%s): check that the cluster is running, or choose another with --kubeconfig or --context", config.Host, oneLine(err))
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
