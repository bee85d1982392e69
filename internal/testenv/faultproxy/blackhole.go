package faultproxy

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Blackhole makes all bytes vanish in both directions while the connections stay
// open, as when a firewall forgets them. Connections made before restore stay dead
// after it, so a client has to notice by itself and dial again.
func (p *Proxy) Blackhole() (restore func()) {
	l := p.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blackholes++
	for c := range l.conns {
		c.dead.Store(true)
	}
	return sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.blackholes--
	})
}

// listener tracks the clients' TCP connections, below TLS.
type listener struct {
	net.Listener

	mu         sync.Mutex
	conns      map[*conn]struct{}
	blackholes int
	dropped    bool
}

func (l *listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	c := &conn{Conn: raw, listener: l}
	c.dead.Store(l.blackholes > 0)
	l.conns[c] = struct{}{}
	return c, nil
}

func (l *listener) dropAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropped = true
	for c := range l.conns {
		_ = c.Conn.Close()
	}
}

type conn struct {
	net.Conn
	listener *listener
	dead     atomic.Bool
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.dead.Load() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.dead.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	if !c.dead.Load() {
		return c.release()
	}
	go func() { // the client must not learn of it, so wait for it to hang up
		_, _ = io.Copy(io.Discard, c.Conn)
		_ = c.release()
	}()
	return nil
}

func (c *conn) release() error {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.conns, c)
	return c.Conn.Close()
}
