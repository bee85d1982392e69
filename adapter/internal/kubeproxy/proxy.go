// Package kubeproxy lends the operator's connection to a program for one run. The
// program never sees the operator's credentials, and the operator sees its objects.
package kubeproxy

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// Options describe one run.
type Options struct {
	Config *rest.Config
	// Namespace is the kubeconfig's default.
	Namespace string
	// Amend, unless nil, may change an object that is about to be created or, if
	// replaces is set, to take another's place.
	Amend func(o *unstructured.Unstructured, replaces bool)
	// Observe, unless nil, is told of each object in a JSON reply before the program is.
	// An error fails the request.
	Observe func(context.Context, *unstructured.Unstructured, Fate) error
}

// Proxy serves one run on loopback, to whoever has its kubeconfig.
type Proxy struct {
	// Dir is private to the run, and is removed by Close.
	Dir string
	// Kubeconfig is the path of a file in Dir.
	Kubeconfig string

	options Options
	secret  string
	forward *httputil.ReverseProxy
	server  *http.Server
	cancel  context.CancelFunc
}

// Start opens a free port and writes the kubeconfig that leads to it.
func Start(ctx context.Context, options Options) (*Proxy, error) {
	p := &Proxy{options: options, secret: rand.Text()}
	if err := p.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the proxy to the API server: %w", err), os.RemoveAll(p.Dir))
	}
	return p, nil
}

func (p *Proxy) start(ctx context.Context) error {
	target, _, err := rest.DefaultServerUrlFor(p.options.Config)
	if err != nil {
		return err
	}
	transport, err := newTransport(p.options.Config)
	if err != nil {
		return err
	}
	// Kubernetes clients send a token only over TLS.
	certificate, err := newCertificate()
	if err != nil {
		return err
	}
	if p.Dir, err = os.MkdirTemp("", "gopf-"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	p.Kubeconfig = filepath.Join(p.Dir, "kubeconfig")
	if err := p.writeKubeconfig(listener.Addr(), certificate); err != nil {
		return errors.Join(err, listener.Close())
	}
	quiet := log.New(io.Discard, "", 0) // the program reports what goes wrong
	p.forward = &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		ModifyResponse: func(reply *http.Response) error { return errors.Join(hideSecret(reply), p.observe(reply)) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Accept-Encoding") // the transport then unpacks replies
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, http.StatusBadGateway, err.Error()) },
	}
	ctx, p.cancel = context.WithCancel(ctx)
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.serve), ErrorLog: quiet, ReadHeaderTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	secured := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	go func() { _ = p.server.Serve(secured) }() // it ends with Close
	return nil
}

// Close ends every request, and removes Dir.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.server.Close()
	utilnet.CloseIdleConnectionsFor(p.forward.Transport)
	_ = os.RemoveAll(p.Dir)
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+p.secret)) != 1 {
		refuse(w, http.StatusUnauthorized, "this proxy serves one run of one program: use the kubeconfig in KUBECONFIG")
		return
	}
	// Such a header would replace the operator's own, and so lift its limits.
	if p.options.Config.Impersonate.UserName != "" && r.Header.Get("Impersonate-User") != "" {
		refuse(w, http.StatusForbidden, "the operator impersonates a user already, so its programs cannot")
		return
	}
	r, err := p.amend(w, r)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	p.forward.ServeHTTP(w, r)
}

func refuse(w http.ResponseWriter, code int32, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(failure(code, message))
}

func failure(code int32, message string) metav1.Status {
	return metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: message}
}
