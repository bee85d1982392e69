package released

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// withUIDs returns a connection on which objects seem to have chosen UIDs. Digests
// are salted with UIDs, which the server picks. pairs has each real one, then its stand-in.
func withUIDs(config *rest.Config, pairs ...string) *rest.Config {
	var back []string
	for i := 0; i < len(pairs); i += 2 {
		back = append(back, pairs[i+1], pairs[i])
	}
	config = rest.CopyConfig(config)
	config.ContentType = "application/json"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return uidSwapper{next, strings.NewReplacer(back...), strings.NewReplacer(pairs...)}
	})
	return config
}

type uidSwapper struct {
	next               http.RoundTripper
	toServer, toClient *strings.Replacer
}

func (s uidSwapper) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.RawQuery = s.toServer.Replace(request.URL.RawQuery)
	if request.Body != nil {
		request.Body = swapping(request.Body, s.toServer)
	}
	reply, err := s.next.RoundTrip(request)
	if err == nil {
		reply.Body = swapping(reply.Body, s.toClient)
	}
	return reply, err
}

// swappedBody goes line by line, so that a watch's events are not held back.
type swappedBody struct {
	io.Closer
	lines   *bufio.Reader
	swap    *strings.Replacer
	pending bytes.Buffer
}

func swapping(body io.ReadCloser, swap *strings.Replacer) io.ReadCloser {
	return &swappedBody{Closer: body, lines: bufio.NewReader(body), swap: swap}
}

func (b *swappedBody) Read(into []byte) (int, error) {
	if b.pending.Len() == 0 {
		line, err := b.lines.ReadString('\n')
		if line == "" {
			return 0, err
		}
		b.pending.WriteString(b.swap.Replace(line))
	}
	return b.pending.Read(into)
}
