// Package modelrun runs an operator's engine on a modelserver, inside testing/synctest.
package modelrun

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/modelserver"
)

// Name is the operator's.
const Name = "model.example.com"

// Process is one run of an operator.
type Process struct {
	*engine.Engine
	// Alive ends when the process dies. Its handlers may outlast that, and must then do nothing.
	Alive context.Context
	// Kill is a crash. It does not wait.
	Kill context.CancelFunc

	stop  context.CancelFunc
	ended chan struct{}
	err   error
}

// Start runs an operator over a connection, which becomes the process's own. adjust may be nil.
func Start(connection modelserver.Connection, register func(handler.Registry, *Process), adjust func(*engine.Options)) (*Process, error) {
	p, op := &Process{ended: make(chan struct{})}, &registry.Handle{}
	p.Alive, p.Kill = context.WithCancel(context.Background())
	connection.Alive = p.Alive
	register(op, p)
	options := engine.Options{
		Name: Name, Registry: registry.Of(op), Config: connection.Config(), HTTPClient: &http.Client{Transport: &connection},
		Workers: 10, Now: time.Now, Log: logr.Discard(),
	}
	if adjust != nil {
		adjust(&options)
	}
	err := options.Registry.Validate()
	if err == nil {
		p.Engine, err = engine.New(options)
	}
	if err != nil {
		return nil, err
	}
	options.Registry.Connect(p.Read)
	options.Registry.SetTrigger(p.Trigger)
	var working context.Context
	working, p.stop = context.WithCancel(p.Alive)
	go func() {
		defer close(p.ended)
		var watching sync.WaitGroup
		watching.Go(func() { p.Watch(p.Alive) })
		if err := p.Work(working, p.Alive); p.Alive.Err() == nil {
			p.err = err
		}
		p.Kill()
		watching.Wait()
		p.Close()
	}()
	return p, nil
}

// Stop stops the process cleanly, unless it is dead, and returns once it has ended.
func (p *Process) Stop() error {
	p.stop()
	<-p.ended
	return p.err
}

// End is for the end of a test: synctest wants no timer left that would start a goroutine.
func (p *Process) End() {
	p.Kill()
	_ = p.Stop() // a dead process has no error
	time.Sleep(time.Minute)
}
