package sandbox

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"syscall"
)

// controllers are all that acts on a sandbox's objects, and stop together.
type controllers struct {
	// kubeconfig is their own copy, because tools may point the user's file somewhere else.
	kubeconfig string
	// ctx ends when they are to stop.
	ctx    context.Context
	cancel context.CancelFunc
	busy   sync.WaitGroup
	// collecting ends when the controller manager has exited.
	collecting context.Context
}

func (s *Sandbox) newControllers() (*controllers, error) {
	c := &controllers{kubeconfig: s.workspace.path("certs", "controllers.kubeconfig")}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, WriteKubeconfig(s.Config, c.kubeconfig)
}

func (c *controllers) stop() {
	c.cancel()
	c.busy.Wait()
}

func (s *Sandbox) startControllers(ctx context.Context, workloads bool) error {
	c, err := s.newControllers()
	if err != nil {
		return err
	}
	enabled := "garbagecollector,namespace,serviceaccount"
	if workloads {
		enabled += "," + workloadControllers
	}
	if c.collecting, err = s.spawn(c.ctx, c, controllerManagerName, s.binaries.controllerManager, "--controllers="+enabled); err != nil {
		return err
	}
	s.controllers.Store(c)
	if workloads {
		if err := s.startWorkloads(ctx, c); err != nil {
			return err
		}
	}
	// It serves no health check, so wait for the first thing that it makes.
	err = s.awaitServer(ctx, c.collecting, controllerManagerName, func(ctx context.Context) error {
		return awaitPaths(ctx, s.Config, "/api/v1/namespaces/default/serviceaccounts/default")
	})
	if err != nil {
		return err
	}
	return s.collectNewKinds(ctx, c)
}

// spawn runs kube-controller-manager or kube-scheduler until ctx ends. The context
// that it returns ends when the program has exited.
func (s *Sandbox) spawn(ctx context.Context, c *controllers, name, binary string, args ...string) (context.Context, error) {
	launcher, err := s.workspace.launcher(name, binary)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, launcher, append(args,
		"--kubeconfig="+c.kubeconfig, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000")...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return nil, s.workspace.startError(name, err)
	}
	running, exited := context.WithCancel(context.Background())
	c.busy.Go(func() {
		defer exited()
		_ = cmd.Wait() // the launcher's status says nothing about the server
	})
	return running, nil
}

// awaitServer gives up on ready once the server is no longer running.
func (s *Sandbox) awaitServer(ctx, running context.Context, name string, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(running, func() { cancel(errors.New("it exited")) })()
	if err := ready(ctx); err != nil {
		return s.workspace.startError(name, err)
	}
	return nil
}

func (s *Sandbox) stopControllers() {
	if c := s.controllers.Swap(nil); c != nil {
		c.stop()
	}
}
