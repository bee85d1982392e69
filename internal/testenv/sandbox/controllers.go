package sandbox

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
)

type controllerManager struct {
	launcher *os.Process
	// running ends when it has exited.
	running context.Context
}

func (s *Sandbox) startControllerManager(ctx context.Context) error {
	launcher, err := s.workspace.launcher(controllerManagerName, s.binaries.controllerManager)
	if err != nil {
		return err
	}
	// Its own copy, because tools may point the user's file somewhere else.
	kubeconfig := s.workspace.path("certs", "controllers.kubeconfig")
	if err := WriteKubeconfig(s.Config, kubeconfig); err != nil {
		return err
	}
	cmd := exec.Command(launcher,
		"--kubeconfig="+kubeconfig,
		"--controllers=garbagecollector,namespace,serviceaccount",
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	)
	detach(cmd)
	if err := cmd.Start(); err != nil {
		return s.workspace.startError(controllerManagerName, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	running, exited := context.WithCancel(context.Background())
	s.controllers.Store(&controllerManager{cmd.Process, running})
	go func() {
		defer exited()
		_ = cmd.Wait() // the launcher's status says nothing about the server
		cancel(errors.New("it exited"))
	}()
	// It serves no health check, so wait for the first thing that it makes.
	if err := awaitPaths(ctx, s.Config, "/api/v1/namespaces/default/serviceaccounts/default"); err != nil {
		return s.workspace.startError(controllerManagerName, err)
	}
	return nil
}

func (s *Sandbox) stopControllerManager() {
	if c := s.controllers.Swap(nil); c != nil {
		_ = c.launcher.Signal(syscall.SIGTERM) // it may have exited
		<-c.running.Done()
	}
}
