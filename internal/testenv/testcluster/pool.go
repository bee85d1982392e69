package testcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

// Pool lends sandboxes to other processes, each to one at a time, and empties them
// in between. That costs less than a start, and no package sees another's objects.
// It starts a sandbox only when all that it has are lent.
type Pool struct {
	listener net.Listener
	cancel   context.CancelFunc
	serving  sync.WaitGroup

	mu   sync.Mutex
	idle []*sandbox.Sandbox
}

// NewPool listens on a socket that only this user can reach.
func NewPool() (*Pool, error) {
	dir, err := os.MkdirTemp("", "gopf-pool-")
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Pool{listener: listener, cancel: cancel}
	p.serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p.serving.Go(func() { p.serve(ctx, conn) })
		}
	})
	return p, nil
}

// Address is the value for [PoolVariable].
func (p *Pool) Address() string { return p.listener.Addr().String() }

// Close stops every sandbox, lent or not.
func (p *Pool) Close() error {
	p.cancel()
	err := p.listener.Close()
	p.serving.Wait()
	for _, box := range p.idle {
		err = errors.Join(err, box.Stop())
	}
	return errors.Join(err, os.Remove(filepath.Dir(p.Address())))
}

// serve discards a sandbox that is not given back, since its borrower may have left programs running.
func (p *Pool) serve(ctx context.Context, conn net.Conn) {
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	l := &lending{pool: p}
	for requests := json.NewDecoder(conn); ; {
		var r request
		if requests.Decode(&r) != nil {
			break
		}
		answer, err := l.carryOut(ctx, r)
		if err != nil {
			answer.Error = err.Error()
		}
		_ = json.NewEncoder(conn).Encode(answer) // the next read fails too
	}
	if l.box != nil {
		_ = l.box.Stop() // there is nobody left to tell
	}
}

func (p *Pool) take(ctx context.Context) (*sandbox.Sandbox, error) {
	p.mu.Lock()
	if len(p.idle) == 0 {
		p.mu.Unlock()
		return sandbox.Start(ctx, sandbox.Options{Progress: os.Stderr, NoControllerManager: true, NoFairness: true})
	}
	defer p.mu.Unlock()
	box := p.idle[0]
	p.idle = p.idle[1:]
	return box, nil
}

func (p *Pool) put(box *sandbox.Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, box)
}

// lending is the pool's side of a loan.
type lending struct {
	pool *Pool
	box  *sandbox.Sandbox
}

func (l *lending) carryOut(ctx context.Context, r request) (answer reply, err error) {
	switch r.Verb {
	case begin:
		if l.box, err = l.pool.take(ctx); err != nil {
			return answer, err
		}
		err = l.box.Equip(ctx, r.Options)
		answer = reply{Host: l.box.Config.Host, TLS: l.box.Config.TLSClientConfig, Kubeconfig: l.box.Kubeconfig, CollectsGarbage: l.box.CollectsGarbage()}
	case addUser:
		user, err := l.box.AddUser(r.User, r.Groups...)
		if err != nil {
			return answer, err
		}
		answer = reply{Host: user.Host, TLS: user.TLSClientConfig}
	case compactEtcd:
		err = l.box.CompactEtcd(ctx)
	case backUpEtcd:
		err = l.box.BackUpEtcd(ctx)
	case restoreEtcd:
		err = l.box.RestoreEtcd(ctx)
	case restartAPIServer:
		err = l.box.RestartAPIServer(ctx)
	case giveBack:
		if err = l.box.Reset(ctx); err == nil {
			l.pool.put(l.box)
			l.box = nil
		}
	default:
		err = fmt.Errorf("unknown verb %d", r.Verb)
	}
	return answer, err
}
