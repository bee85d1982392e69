package operator

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/internal/webhook/certs"
)

// port is an HTTP endpoint that the operator was asked for.
type port struct {
	name, address string
	// prepare sets the server's handler, and its TLS config if it has one.
	prepare func(*probedManager, *http.Server) error
}

func (o *Operator) ports() []port {
	return slices.DeleteFunc([]port{
		{"health", o.HealthAddress, prepareHealth},
		{"metrics", o.MetricsAddress, o.prepareMetrics},
		{"pprof", o.PprofAddress, preparePprof},
	}, func(p port) bool { return p.address == "" || p.address == "0" }) // "0" is controller-runtime's word for none
}

// openPorts listens, and has the manager serve. closeAll must be called even
// after an error, and ends the requests that the manager gave up waiting for.
func (r *runner) openPorts(mgr *probedManager) (closeAll func(), err error) {
	var opened []*manager.Server
	closeAll = func() {
		for _, s := range opened {
			_, _ = s.Server.Close(), s.Listener.Close() // the manager has, if it started
		}
	}
	for _, p := range r.ports() {
		server := &http.Server{
			ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second,
			ErrorLog: slog.NewLogLogger(logr.ToSlogHandler(r.log.V(1)), slog.LevelInfo),
		}
		if err := p.prepare(mgr, server); err != nil {
			return closeAll, fmt.Errorf("cannot serve %s: %w", p.name, err)
		}
		listener, err := net.Listen("tcp", p.address) //nolint:noctx // binding does not wait
		if err != nil {
			return closeAll, fmt.Errorf("cannot serve %s (%w): choose another --%s-address", p.name, err, p.name)
		}
		r.log.Info("Serving", "endpoint", p.name, "address", listener.Addr().String())
		if server.TLSConfig != nil {
			listener = tls.NewListener(listener, server.TLSConfig)
		}
		runnable := &manager.Server{Name: p.name, Server: server, Listener: listener, ShutdownTimeout: new(time.Second)}
		opened = append(opened, runnable)
		if err := mgr.Add(runnable); err != nil {
			return closeAll, err
		}
	}
	return closeAll, nil
}

func prepareHealth(mgr *probedManager, server *http.Server) error {
	server.Handler = mgr.probes()
	return nil
}

func preparePprof(_ *probedManager, server *http.Server) error {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server.Handler = mux
	return nil
}

func (o *Operator) prepareMetrics(mgr *probedManager, server *http.Server) (err error) {
	mux, metrics := http.NewServeMux(), promhttp.HandlerFor(ctrlmetrics.Registry, promhttp.HandlerOpts{})
	mux.Handle("/metrics", metrics)
	if o.Registry.HasAdapter { // where shell-operator's scrapers look
		mux.Handle("/metrics/hooks", metrics)
	}
	server.Handler = mux
	if o.MetricsFilter != nil {
		filter, err := o.MetricsFilter(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return err
		}
		if server.Handler, err = filter(mgr.GetLogger().WithName("metrics"), mux); err != nil {
			return err
		}
	} else if !o.MetricsTLS {
		return nil
	}
	server.TLSConfig, err = metricsTLS(o.MetricsCertDir)
	return err
}

func metricsTLS(dir string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if dir == "" {
		pair, err := selfSigned()
		config.Certificates = []tls.Certificate{pair}
		return config, err
	}
	// Scrapers connect seldom, so reading each time is cheap, and follows a renewal.
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := certs.Files{Dir: dir, Certificate: "tls.crt", Key: "tls.key"}.Pair()
		if err != nil {
			return nil, fmt.Errorf("%s must hold tls.crt and tls.key in PEM: %w", dir, err)
		}
		return &pair, nil
	}
	_, err := config.GetCertificate(nil)
	return config, err
}

// selfSigned does not use client-go's helper, whose RSA keys are slow to make under a CPU limit.
func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
