package sandbox

import (
	"context"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func (s *Sandbox) startAPIServer(opts Options) error {
	launcher, err := s.workspace.launcher(apiServerName, s.binaries.apiServer)
	if err != nil {
		return err
	}
	policy := s.workspace.path("audit-policy.json")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	s.plane.APIServer = &envtest.APIServer{
		Path:         launcher,
		CertDir:      s.workspace.path("certs"),
		EtcdURL:      s.plane.Etcd.URL,
		StartTimeout: startTimeout,
		StopTimeout:  startTimeout,
	}
	s.plane.APIServer.Configure().
		Set("audit-policy-file", policy).
		Set("audit-log-path", s.workspace.path(auditLogName)).
		Set("bind-address", "127.0.0.1").
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none") // it refuses a loopback address
	if opts.NoFairness {
		s.plane.APIServer.Configure().Set("enable-priority-and-fairness", "false")
	}
	return s.run(apiServerName, s.plane.APIServer)
}

// awaitAPIServer goes further than envtest, which asks only for /healthz.
func (s *Sandbox) awaitAPIServer(ctx context.Context) error {
	err := awaitPaths(ctx, s.Config, "/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
	if err != nil {
		return s.workspace.startError(apiServerName, err)
	}
	return nil
}

// RestartAPIServer kills kube-apiserver and waits until a new one is ready, with
// the same address, certificates and etcd. If ctx ends first, the whole sandbox
// may be dead; [Sandbox.Stop] must still be called.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	return s.maintain(ctx, func() error { return s.withoutAPIServer(ctx, func() error { return nil }) })
}

func (s *Sandbox) withoutAPIServer(ctx context.Context, meanwhile func() error) error {
	if err := s.without(apiServerName, s.plane.APIServer, meanwhile); err != nil {
		return err
	}
	return s.awaitAPIServer(ctx)
}
