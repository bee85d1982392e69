// Package sandbox runs a throwaway Kubernetes control plane on loopback: etcd
// and kube-apiserver through envtest, and kube-controller-manager if present.
//
// It reads no kubeconfig and never joins an existing cluster. The servers and
// their files go away on [Sandbox.Stop], or when this process ends in any way.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

const (
	// startTimeout bounds each step of a start. It allows for a busy machine.
	startTimeout = 5 * time.Minute
	// startAttempts is how often a server is started if its port has been taken.
	startAttempts = 5
)

var (
	errPortTaken = errors.New("another program took its port")
	errStopped   = errors.New("the sandbox has stopped")
)

// Options configure [Start]. The zero value is ready to use.
type Options struct {
	// Progress gets a line for each slow step, such as a download. Default: none.
	Progress io.Writer
	// Kubernetes is the version to run. Default: that in KUBEBUILDER_ASSETS, or else DefaultVersion.
	Kubernetes Version
	// Etcd is the path of an etcd binary to run instead of the one found.
	Etcd string
	// CRDs are installed before the controller manager starts, so that its
	// garbage collector knows them at once. Later ones take it a few seconds.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Workloads adds the scheduler, the controllers of Deployments and the like, and
	// stand-ins for nodes and storage.
	Workloads bool
	// NoControllerManager leaves kube-controller-manager out, which saves CPU.
	NoControllerManager bool
	// NoFairness turns off the API server's priority and fairness, which saves CPU.
	NoFairness bool
}

// Sandbox is a running control plane. Its methods are safe for concurrent use.
type Sandbox struct {
	// Config is an administrator's, without client-side rate limits.
	Config *rest.Config
	// Kubeconfig is the path of a file that holds Config.
	Kubeconfig string

	binaries  binaries
	workspace *workspace
	origin    origin
	// controllers is nil if no controller manager was started.
	controllers atomic.Pointer[controllers]

	mu      sync.Mutex
	plane   envtest.ControlPlane
	stopped bool
}

// Start finds or fetches the binaries, starts the servers and waits until they
// are ready. ctx bounds the start only: the servers run until [Sandbox.Stop].
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	found, err := findBinaries(ctx, opts)
	if err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintln(opts.Progress, "Starting the control plane on 127.0.0.1")
	for attempt := 1; ; attempt++ {
		s, err := start(ctx, found, opts)
		if !errors.Is(err, errPortTaken) || attempt == startAttempts {
			return s, err
		}
	}
}

func start(ctx context.Context, found binaries, opts Options) (*Sandbox, error) {
	w, err := newWorkspace()
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's directory: %w", err)
	}
	s := &Sandbox{binaries: found, workspace: w, Kubeconfig: w.path("kubeconfig")}
	if err := s.killOnCancel(ctx, func() error { return s.startServers(ctx, opts) }); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Sandbox) startServers(ctx context.Context, opts Options) (err error) {
	if err := s.startEtcd(ctx); err != nil {
		return err
	}
	if err := s.startAPIServer(opts); err != nil {
		return err
	}
	if s.Config, err = s.AddUser("admin", "system:masters"); err != nil {
		return err
	}
	if err := s.awaitAPIServer(ctx); err != nil {
		return err
	}
	if err := WriteKubeconfig(s.Config, s.Kubeconfig); err != nil {
		return err
	}
	if err := s.noteOrigin(ctx); err != nil {
		return err
	}
	return s.Equip(ctx, opts)
}

// Equip installs the CRDs of opts, and then starts the controller manager unless opts
// leaves it out. [Start] does so itself; this is for after a [Sandbox.Reset].
func (s *Sandbox) Equip(ctx context.Context, opts Options) error {
	if err := InstallCRDs(ctx, s.Config, opts.CRDs...); err != nil {
		return err
	}
	if opts.Workloads {
		if err := s.binaries.checkWorkloads(); err != nil {
			return err
		}
	} else if opts.NoControllerManager || s.binaries.controllerManager == "" {
		return nil
	}
	return s.startControllers(ctx, opts.Workloads)
}

// killOnCancel runs fn and kills the servers if ctx ends first. envtest takes no
// context, but stops waiting for a server that has exited.
func (s *Sandbox) killOnCancel(ctx context.Context, fn func() error) error {
	spare := context.AfterFunc(ctx, s.workspace.cutLifeline)
	err := fn()
	if !spare() {
		return fmt.Errorf("start the control plane: %w", context.Cause(ctx))
	}
	return err
}

// Stop ends the servers and removes their files. Later calls do nothing.
func (s *Sandbox) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	s.stopControllers()
	return s.workspace.close()
}

// CollectsGarbage reports whether kube-controller-manager is running. Without it,
// owned objects outlive their owners and deleted namespaces stay Terminating.
func (s *Sandbox) CollectsGarbage() bool {
	c := s.controllers.Load()
	return c != nil && c.collecting.Err() == nil
}

// Kubectl returns the path of the kubectl that came with the servers, or "".
func (s *Sandbox) Kubectl() string { return s.binaries.kubectl }

// AddUser returns the config of a new user, who may do only what RBAC grants.
func (s *Sandbox) AddUser(name string, groups ...string) (*rest.Config, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, errStopped
	}
	user, err := s.plane.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{QPS: -1})
	if err != nil {
		return nil, fmt.Errorf("add user %q: %w", name, err)
	}
	return user.Config(), nil
}
