// Package freeport sets a TCP port aside for a server that takes a port number and
// no listener, such as controller-runtime's webhook server or another process.
package freeport

import (
	"context"
	"net"
)

// Reserve finds a free port on host. Until release is called, Linux gives it to
// nobody who asks for any port, but a Go server that names it can listen there.
// Other systems may treat it as merely free.
func Reserve(ctx context.Context, host string) (port int, release func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = listener.Close() }()
	// An accepted connection keeps the port in use after its listener has closed,
	// and SO_REUSEADDR, which Go sets, lets the next listener share it.
	dialed, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return 0, nil, err
	}
	accepted, err := listener.Accept()
	if err != nil {
		_ = dialed.Close()
		return 0, nil, err
	}
	return listener.Addr().(*net.TCPAddr).Port, func() { _, _ = accepted.Close(), dialed.Close() }, nil
}
