package kit

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// A Sender sends a request in a transport's place, and may pass it on to next.
type Sender func(request *http.Request, next http.RoundTripper) (*http.Response, error)

// SendThrough makes the clients of config give their requests to send.
func SendThrough(config *rest.Config, send Sender) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, send} })
}

type transport struct {
	next http.RoundTripper
	send Sender
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.send(request, t.next)
}

func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
