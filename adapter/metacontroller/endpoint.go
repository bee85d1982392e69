package metacontroller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/adapt"
)

// secretsLife is how long credentials that work are used without being read again.
const secretsLife = time.Minute

// endpoint is where a webhook is, and how to get in.
type endpoint struct {
	url         *url.URL
	credentials credentials
	// shared is the entry of endpointConfigs that the credentials are from, or nil.
	shared *endpointConfig
	// address replaces the URL's, unless it is empty.
	address string

	mu        sync.Mutex
	secrets   secrets
	transport *http.Transport
	expires   time.Time
}

func checkResolve(resolve map[string]string) error {
	for host, address := range resolve {
		name, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || name == "" || host == "" || strings.Contains(host, "/") {
			return fmt.Errorf("cannot resolve %q to %q: write them like hook.team=127.0.0.1:8080", host, address)
		}
	}
	return nil
}

func newEndpoint(spec webhookSpec, configs []endpointConfig, resolve map[string]string) (*endpoint, error) {
	target, err := spec.target()
	if err != nil {
		return nil, err
	}
	withPort := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]))
	e := &endpoint{url: target, credentials: spec.credentials, address: cmp.Or(resolve[withPort], resolve[target.Hostname()])}
	if target.Scheme == "http" && (spec.CABundle != nil || spec.ClientTLS != nil) {
		return nil, errors.New("caBundle and clientTLS would have no effect over http: remove them, or use https")
	}
	for i, config := range configs {
		sameHost := strings.EqualFold(config.Host, target.Host) || strings.EqualFold(config.Host, withPort)
		if sameHost && e.credentials == (credentials{}) {
			e.credentials, e.shared = config.credentials, &configs[i]
		}
	}
	return e, e.credentials.check()
}

// checkUsed refuses an entry of endpointConfigs that no hook takes its credentials from.
func checkUsed(configs []endpointConfig, hooks []*hook) error {
	for i, config := range configs {
		if !slices.ContainsFunc(hooks, func(h *hook) bool { return h.shared == &configs[i] }) {
			return adapt.At(fmt.Errorf("endpointConfigs[%d] would have no effect, since no webhook without other credentials has the host %q: correct the host, or remove the entry",
				i, config.Host), "spec", "endpointConfigs", i)
		}
	}
	return nil
}

func (w webhookSpec) target() (*url.URL, error) {
	text := w.URL
	if text != "" && (w.Service != nil || w.Path != "") {
		return nil, errors.New("the webhook has a url, so its service and path would have no effect: keep one or the other")
	}
	if s := w.Service; text == "" {
		if s == nil || s.Name == "" || s.Namespace == "" || !strings.HasPrefix(w.Path, "/") {
			return nil, errors.New(`the webhook needs a url, or a service with name and namespace and a path that starts with "/"`)
		}
		text = fmt.Sprintf("%s://%s.%s:%d%s", cmp.Or(s.Protocol, "http"), s.Name, s.Namespace, cmp.Or(s.Port, 80), w.Path)
	}
	target, err := url.Parse(text)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, adapt.At(errors.New("the webhook's URL is not valid: write it like http://hook.team/sync"), "url")
	}
	return target, nil
}

// send makes one request. It follows no redirect, which could carry secrets elsewhere.
func (e *endpoint) send(request *http.Request, cluster client.Reader) (*http.Response, error) {
	transport, authorization, err := e.connect(request.Context(), cluster)
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	httpClient := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := httpClient.Do(request)
	if err != nil || response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden {
		e.mu.Lock()
		e.expires = time.Time{} // the credentials may have been rotated
		e.mu.Unlock()
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the caller names the URL
	}
	return response, err
}

func (e *endpoint) connect(ctx context.Context, cluster client.Reader) (transport *http.Transport, authorization string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Now().After(e.expires) {
		if err := e.reload(ctx, cluster); err != nil {
			return nil, "", err
		}
		e.expires = time.Now().Add(secretsLife)
	}
	return e.transport, e.credentials.header(e.secrets), nil
}

func (e *endpoint) reload(ctx context.Context, cluster client.Reader) error {
	current, err := e.credentials.read(ctx, cluster)
	if err != nil || e.transport != nil && current == e.secrets {
		return err
	}
	config, err := current.tlsConfig()
	if err != nil {
		return err
	}
	if e.transport != nil {
		e.transport.CloseIdleConnections()
	}
	e.secrets = current
	e.transport = &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 1 << 20}
	if e.address != "" {
		e.transport.Proxy = nil
		e.transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, network, e.address)
		}
	}
	return nil
}

func (e *endpoint) close(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.transport != nil {
		e.transport.CloseIdleConnections()
	}
	return nil
}
