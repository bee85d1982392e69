package kubeproxy

import (
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// transport keeps HTTP/2 from the requests of exec and port-forward, which it cannot upgrade.
type transport struct{ usual, upgrading http.RoundTripper }

func newTransport(config *rest.Config) (t transport, err error) {
	if t.usual, err = rest.TransportFor(config); err != nil {
		return t, err
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	t.upgrading, err = rest.TransportFor(config)
	return t, err
}

// RoundTrip implements http.RoundTripper.
func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Upgrade") != "" {
		return t.upgrading.RoundTrip(r)
	}
	return t.usual.RoundTrip(r)
}

// CloseIdleConnections is found by [utilnet.CloseIdleConnectionsFor].
func (t transport) CloseIdleConnections() {
	utilnet.CloseIdleConnectionsFor(t.usual)
	utilnet.CloseIdleConnectionsFor(t.upgrading)
}
