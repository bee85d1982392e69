package kit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gopf-dev/gopf/internal/engine"
)

// ErrKilled is what the requests and calls of a killed process return.
var ErrKilled = errors.New("the test has killed this operator")

// Process is one run of an operator, which stands for one process.
type Process struct {
	engine atomic.Pointer[engine.Engine]
	ctx    context.Context
	cancel context.CancelFunc
	// ended is closed once err is set.
	ended chan struct{}
	err   error

	mu   sync.Mutex
	dead bool
	// busy counts the calls and requests under way.
	busy sync.WaitGroup
}

// NewProcess returns a process that has yet to start.
func NewProcess() *Process {
	ctx, cancel := context.WithCancel(context.Background())
	return &Process{ctx: ctx, cancel: cancel, ended: make(chan struct{})}
}

// Start calls an operator's Run in the background.
func (p *Process) Start(run func(context.Context) error) {
	go func() {
		defer close(p.ended)
		p.err = run(p.ctx)
	}()
}

// Started is for the operator to call with its engine.
func (p *Process) Started(running *engine.Engine) { p.engine.Store(running) }

// Engine is nil unless there is a process, which has started its engine and was not killed.
func (p *Process) Engine() *engine.Engine {
	if p == nil || p.killed() {
		return nil
	}
	return p.engine.Load()
}

// Problem says why the operator is not at work, or is nil. p may be nil.
func (p *Process) Problem() error {
	running := p.Engine()
	if running == nil {
		return errors.New("the operator is not running")
	}
	return running.Problem()
}

// Enter reports whether a call or request may begin. If so, Leave must follow it.
func (p *Process) Enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dead {
		p.busy.Add(1)
	}
	return !p.dead
}

// Leave notes the end of a call or request.
func (p *Process) Leave() { p.busy.Done() }

// Interrupt tells the operator to stop, as SIGTERM would, and does not wait.
func (p *Process) Interrupt() { p.cancel() }

// Kill lets no further call or request begin, and does not wait.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	p.cancel()
}

func (p *Process) killed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dead
}

// Drain waits until a killed process has no call or request under way.
func (p *Process) Drain() { p.busy.Wait() }

// Wait returns what Run returned.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

// Stop interrupts the operator and waits. It returns Run's error, unless the process was killed.
func (p *Process) Stop() error {
	p.Interrupt()
	if p.Wait() == nil {
		return nil
	}
	return p.Failure()
}

// Failure says why the process has ended. It is nil if there is none, or it runs, or it was killed.
func (p *Process) Failure() error {
	if p == nil || p.killed() {
		return nil
	}
	select {
	case <-p.ended:
		return fmt.Errorf("the operator has stopped: %w", p.err)
	default:
		return nil
	}
}
