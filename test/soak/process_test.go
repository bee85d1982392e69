package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// process is one operator process, and the proxy that all its requests go through.
type process struct {
	number int
	cmd    *exec.Cmd

	exited chan struct{}
	proxy  *faultproxy.Proxy
	tally  *tally
	// watching is set by its first watch. Errors begin then, since one in its first
	// request is rightly fatal.
	watching atomic.Bool

	// fence is held for reading by each write on its way, and gone is set under it.
	fence sync.RWMutex
	gone  bool

	mu     sync.Mutex
	random *rand.Rand
}

func (s *soak) start() { s.launch(0) }

// launch starts an operator, which elects a leader unless lease is 0.
func (s *soak) launch(lease time.Duration) { s.process = s.spawn(lease, false) }

func (s *soak) spawn(lease time.Duration, sharded bool) *process {
	s.started++
	p := &process{number: s.started, exited: make(chan struct{}), tally: s.tally, random: rand.New(rand.NewPCG(*seed, uint64(s.started)))}
	var err error
	p.proxy, err = faultproxy.Start(bed.Sandbox.Config)
	s.Must(err)
	p.proxy.Intercept(p.disturb)
	kubeconfig := filepath.Join(filepath.Dir(s.logPath), fmt.Sprint("kubeconfig", p.number))
	s.Must(sandbox.WriteKubeconfig(p.proxy.Config(), kubeconfig))
	log, err := os.OpenFile(s.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	s.Must(err)
	defer func() { s.Must(log.Close()) }()
	self, err := os.Executable()
	s.Must(err)

	p.cmd = exec.Command(self)
	p.cmd.Env = append(os.Environ(),
		worldVariable+"="+s.world.admit(s.started), kubeconfigVariable+"="+kubeconfig, namespaceVariable+"="+s.Namespace,
		leaseVariable+"="+lease.String(), fmt.Sprint(shardVariable, "=", sharded), "GORACE=halt_on_error=1",
		// client-go would take 45 seconds to give a dead connection up.
		"HTTP2_READ_IDLE_TIMEOUT_SECONDS=1", "HTTP2_PING_TIMEOUT_SECONDS=2")
	p.cmd.Stdout, p.cmd.Stderr = log, log
	_, err = p.cmd.StdinPipe()
	s.Must(err)
	s.Must(p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // its state says how it ended
	}()
	s.Eventually("the operator to watch", func() bool {
		s.checkRules()
		return p.watching.Load() || p.hasExited()
	})
	return p
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// awaitCall waits for the next call to begin, if one does soon.
func (s *soak) awaitCall() {
	select {
	case <-s.world.begun:
	case <-time.After(time.Second):
	}
}

// killAtWork kills the operator a moment after its next call begins.
func (s *soak) killAtWork(delay time.Duration) {
	s.awaitCall()
	time.Sleep(delay)
	s.checkRules()
	s.kill()
	s.tally.add("SIGKILLs")
}

func (s *soak) kill() {
	if p := s.process; p != nil {
		s.process = nil
		p.end()
		s.world.dismiss(p.number, true)
	}
}

func (p *process) end() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
	p.fenceOff()
	p.proxy.Close()
}

// fenceOff returns once the process's last writes have landed. One that landed after
// the next process had listed would be a repeat that no operator can avoid.
func (p *process) fenceOff() {
	p.fence.Lock()
	defer p.fence.Unlock()
	p.gone = true
}

func (p *process) roll(n int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.random.IntN(n)
}

func (p *process) disturb(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	request := faultproxy.Describe(r)
	if strings.Contains(request.Path, "/leases") { // only a freeze is to cost a leader its lease
		forward.ServeHTTP(w, r)
		return
	}
	if request.IsWatch() {
		p.watching.Store(true)
	}
	if request.IsWrite() {
		p.fence.RLock()
		defer p.fence.RUnlock()
		if p.gone {
			faultproxy.Fail(w, http.StatusServiceUnavailable)
			return
		}
		p.tally.add("writes by the operator")
		forward = toTheEnd(forward)
	}
	switch roll := p.roll(100); {
	case !p.watching.Load():
		forward.ServeHTTP(w, r)
	case roll < 4 && request.IsWrite():
		p.tally.add("injected 409")
		faultproxy.Fail(w, http.StatusConflict)
	case roll < 7 && request.IsWrite():
		p.tally.add("injected lost replies")
		faultproxy.LoseReply(r, forward)
	case roll >= 97:
		p.tally.add("injected 500")
		faultproxy.Fail(w, http.StatusInternalServerError)
	case roll >= 95:
		p.tally.add("injected 429")
		faultproxy.Throttle(w, int32(p.roll(2)))
	case roll >= 90:
		p.tally.add("injected delays")
		time.Sleep(time.Duration(p.roll(300)) * time.Millisecond)
		fallthrough
	default:
		forward.ServeHTTP(w, r)
	}
}

// toTheEnd lets a write land even if its sender has gone.
func toTheEnd(forward http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), bed.Patience)
		defer cancel()
		reply := httptest.NewRecorder()
		forward.ServeHTTP(reply, r.WithContext(ctx))
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = fmt.Fprint(w, reply.Body) // fails only if the client has gone
	})
}
