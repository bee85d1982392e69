package ansible

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	// metricAddress is where the module osdk_metric posts, unless a task says otherwise.
	metricAddress = "127.0.0.1:5050"
	maxMeasure    = 64 << 10
	maxMetrics    = 2000
)

// metricServer takes what roles measure.
type metricServer struct {
	address string
	server  *http.Server
}

// start goes on without the port, since few roles need it and another operator may have it.
func (s *metricServer) start(ctx context.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /metrics", receiveMeasure)
	s.server = &http.Server{Handler: mux, ReadTimeout: time.Minute}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", s.address)
	if err != nil {
		logr.FromContextOrDiscard(ctx).Info("Tasks that use osdk_metric will not reach this operator", "cause", err.Error())
		return nil
	}
	go func(server *http.Server) { _ = server.Serve(listener) }(s.server) // it ends with stop
	return nil
}

func (s *metricServer) stop(context.Context) error { return s.server.Close() }

// measure is what osdk_metric sends.
type measure struct {
	Name        string  `json:"name"`
	Description string  `json:"description"`
	Counter     *change `json:"counter"`
	Gauge       *change `json:"gauge"`
	Histogram   *change `json:"histogram"`
	Summary     *change `json:"summary"`
}

// change with nothing set only makes the metric.
type change struct {
	Increment bool     `json:"increment"`
	Decrement bool     `json:"decrement"`
	Add       float64  `json:"add"`
	Subtract  float64  `json:"subtract"`
	Set       *float64 `json:"set"`
	SetToNow  bool     `json:"set_to_current_time"`
	Observe   *float64 `json:"observe"`
}

func (c change) step() float64 {
	switch {
	case c.Increment:
		return 1
	case c.Decrement:
		return -1
	}
	return cmp.Or(c.Add, -c.Subtract)
}

func receiveMeasure(w http.ResponseWriter, r *http.Request) {
	var m measure
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMeasure)).Decode(&m)
	if err == nil {
		err = roleMetrics.record(m)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// controller-runtime's registry is global, so operators in one process share these.
var roleMetrics = metricSet{byName: map[string]metric{}}

type metricSet struct {
	mu     sync.Mutex
	byName map[string]metric
}

type metric struct {
	prometheus.Collector
	kind string
}

func (s *metricSet) record(m measure) error {
	var kinds []string
	var c change
	for kind, given := range map[string]*change{"counter": m.Counter, "gauge": m.Gauge, "histogram": m.Histogram, "summary": m.Summary} {
		if given != nil {
			kinds, c = append(kinds, kind), *given
		}
	}
	switch {
	case len(kinds) != 1:
		return errors.New("give exactly one of counter, gauge, histogram and summary")
	case m.Counter != nil && c.step() < 0:
		return fmt.Errorf("the counter %s cannot go down: use a gauge", m.Name)
	}
	found, err := s.find(m, kinds[0])
	if err != nil {
		return err
	}
	switch collector := found.Collector.(type) {
	case prometheus.Gauge:
		switch {
		case c.step() != 0:
			collector.Add(c.step())
		case c.Set != nil:
			collector.Set(*c.Set)
		case c.SetToNow:
			collector.SetToCurrentTime()
		}
	case prometheus.Counter:
		collector.Add(c.step())
	case prometheus.Observer:
		if c.Observe != nil {
			collector.Observe(*c.Observe)
		}
	}
	return nil
}

// find makes a metric when it is first named.
func (s *metricSet) find(m measure, kind string) (metric, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, exists := s.byName[m.Name]
	switch {
	case exists && found.kind != kind:
		return found, fmt.Errorf("%s is a %s already: give the %s another name", m.Name, found.kind, kind)
	case exists:
		return found, nil
	case len(s.byName) >= maxMetrics:
		return found, fmt.Errorf("roles may keep %d metrics: use fewer names", maxMetrics)
	}
	switch found.kind = kind; kind {
	case "counter":
		found.Collector = prometheus.NewCounter(prometheus.CounterOpts{Name: m.Name, Help: m.Description})
	case "gauge":
		found.Collector = prometheus.NewGauge(prometheus.GaugeOpts{Name: m.Name, Help: m.Description})
	case "histogram":
		found.Collector = prometheus.NewHistogram(prometheus.HistogramOpts{Name: m.Name, Help: m.Description})
	default:
		found.Collector = prometheus.NewSummary(prometheus.SummaryOpts{Name: m.Name, Help: m.Description})
	}
	err := ctrlmetrics.Registry.Register(found.Collector)
	if err == nil {
		// A histogram also takes names like NAME_count, and one clash would fail every scrape.
		if _, err = ctrlmetrics.Registry.Gather(); err != nil {
			ctrlmetrics.Registry.Unregister(found.Collector)
		}
	}
	if err != nil {
		return found, fmt.Errorf("the metric %q needs another name: %w", m.Name, err)
	}
	s.byName[m.Name] = found
	return found, nil
}
