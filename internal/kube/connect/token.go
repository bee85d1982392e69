package connect

import (
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// RereadTokenOnRefusal makes a config read its token file again after a 401. By
// itself, client-go keeps sending a replaced token for up to a minute.
func RereadTokenOnRefusal(config *rest.Config) {
	if config.BearerTokenFile == "" {
		return
	}
	withToken := transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(config.BearerTokenFile))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return withoutToken{withToken(next)} })
}

// withoutToken removes the token that client-go has set.
type withoutToken struct{ next http.RoundTripper }

func (w withoutToken) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Authorization")
	return w.next.RoundTrip(request)
}

func (w withoutToken) WrappedRoundTripper() http.RoundTripper { return w.next }
