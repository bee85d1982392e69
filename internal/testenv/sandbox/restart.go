package sandbox

import (
	"context"
	"errors"
	"fmt"
)

// maintain runs a job that stops and starts servers.
func (s *Sandbox) maintain(ctx context.Context, job func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return errStopped
	}
	return s.killOnCancel(ctx, job)
}

// server is etcd or kube-apiserver.
type server interface {
	Start() error
	Stop() error
}

func (s *Sandbox) run(name string, server server) error {
	if err := server.Start(); err != nil {
		return s.workspace.startError(name, err)
	}
	return nil
}

// without kills a server, and starts it again after meanwhile.
func (s *Sandbox) without(name string, server server, meanwhile func() error) error {
	if err := server.Stop(); err != nil {
		return fmt.Errorf("stop %s: %w", name, err)
	}
	if err := meanwhile(); err != nil {
		return err
	}
	// While the port is free, an outgoing connection can borrow it.
	for attempt := 1; ; attempt++ {
		if err := s.run(name, server); !errors.Is(err, errPortTaken) || attempt == startAttempts {
			return err
		}
	}
}
