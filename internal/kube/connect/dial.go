package connect

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// Track returns a config whose connections hangUp closes for good. Otherwise they
// would stay in client-go's shared pool, with their goroutines.
func Track(config *rest.Config) (tracked *rest.Config, hangUp func()) {
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	dialer := connrotation.NewDialer(dial)
	var closed atomic.Bool
	tracked = rest.CopyConfig(config)
	tracked.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err == nil && closed.Load() { // a dial outlives the request that began it
			_ = conn.Close()
			return nil, net.ErrClosed
		}
		return conn, err
	}
	return tracked, func() {
		closed.Store(true)
		dialer.CloseAll()
	}
}
