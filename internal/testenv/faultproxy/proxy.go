// Package faultproxy is a reverse proxy that tests put before their own API
// server, to count requests and to make requests, watches and connections fail.
package faultproxy

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Proxy listens on loopback. Its methods are safe for concurrent use.
type Proxy struct {
	server   *httptest.Server
	listener *listener
	upstream *url.URL
	// token stands for the credentials of the upstream config.
	token                    string
	authenticated, anonymous http.RoundTripper
	watches                  *watches

	mu           sync.Mutex
	interceptors []*Interceptor
	requests     []*Request
}

// An Interceptor handles a request in the server's place. It may answer by itself,
// or pass the request on to forward, at once or later. One that blocks should
// give up when the request's context ends.
type Interceptor = func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// Start starts a proxy for the API server of upstream, which must be on loopback.
func Start(upstream *rest.Config) (*Proxy, error) {
	target, _, err := rest.DefaultServerUrlFor(upstream)
	if err != nil {
		return nil, fmt.Errorf("read the upstream address: %w", err)
	}
	if host := target.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("upstream %s is not on loopback; use a sandbox's config", target.Host)
	}
	p := &Proxy{upstream: target, token: rand.Text(), watches: newWatches()}
	upstream = rest.CopyConfig(upstream)
	// With a dialer of its own, client-go does not share the transport, so Close may close it.
	upstream.Dial = (&net.Dialer{}).DialContext
	if p.authenticated, err = rest.TransportFor(upstream); err != nil {
		return nil, fmt.Errorf("read the upstream credentials: %w", err)
	}
	if p.anonymous, err = rest.TransportFor(rest.AnonymousClientConfig(upstream)); err != nil {
		return nil, fmt.Errorf("read the upstream credentials: %w", err)
	}

	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.listener = &listener{Listener: p.server.Listener, conns: map[*conn]struct{}{}}
	p.server.Listener = p.listener
	p.server.EnableHTTP2 = true
	p.server.Config.ErrorLog = quiet()
	p.server.StartTLS()
	return p, nil
}

// quiet returns a logger that drops complaints about faults that we cause on purpose.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

// Config returns a new config that reaches the server through the proxy, over
// HTTP/2, as the upstream config's user. Any other BearerToken put in it is
// passed on for the server to judge.
func (p *Proxy) Config() *rest.Config {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return &rest.Config{
		Host:            p.server.URL,
		BearerToken:     p.token,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		QPS:             -1,
	}
}

// Close stops the proxy and drops its connections. It may be called twice.
func (p *Proxy) Close() {
	p.listener.dropAll()
	p.server.Close()
	utilnet.CloseIdleConnectionsFor(p.authenticated)
	utilnet.CloseIdleConnectionsFor(p.anonymous)
}

// Intercept sends each request through fn until remove is called. The newest
// interceptor sees a request first, and its forward leads to the one before it.
func (p *Proxy) Intercept(fn Interceptor) (remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptors = append(p.interceptors, &fn)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.interceptors = slices.DeleteFunc(p.interceptors, func(other *Interceptor) bool { return other == &fn })
	}
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	w, r = p.record(w, r)
	var next http.Handler = http.HandlerFunc(p.forward)
	p.mu.Lock()
	for _, fn := range p.interceptors {
		forward := next
		next = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*fn)(w, r, forward) })
	}
	p.mu.Unlock()
	next.ServeHTTP(w, r)
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	ours := r.Header.Get("Authorization") == "Bearer "+p.token
	reverse := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(p.upstream)
			r.Out.Header.Del("Accept-Encoding") // watch events must be readable here
			if ours {
				r.Out.Header.Del("Authorization")
			}
		},
		Transport: p.anonymous,
		ErrorLog:  quiet(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			writeStatus(w, failure(http.StatusBadGateway, err.Error()))
		},
	}
	if ours {
		reverse.Transport = p.authenticated
	}
	if isWatch(r.Method, r.URL.Query()) {
		// Opened before the server answers, so that no watch slips past a cut.
		watch := p.watches.open()
		defer p.watches.forget(watch)
		reverse.ModifyResponse = watch.attach
	}
	reverse.ServeHTTP(w, r)
}
