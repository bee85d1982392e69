package shell

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/process"
)

// connect leads a hook's kubectl to the operator's cluster, until disconnect is called.
func connect(ctx context.Context, command *process.Command, cluster *rest.Config) (disconnect func(), err error) {
	// In a Pod, kubectl finds the cluster and the Pod's namespace by itself.
	if cluster == nil || strings.HasPrefix(cluster.BearerTokenFile, "/var/run/secrets/kubernetes.io/") && cluster.Impersonate.UserName == "" {
		return func() {}, nil
	}
	proxy, err := kubeproxy.Start(ctx, kubeproxy.Options{Config: cluster})
	if err != nil {
		return nil, err
	}
	command.Env, command.Withhold = append(proxy.Env(), command.Env...), kubeproxy.Overrides()
	return proxy.Close, nil
}
