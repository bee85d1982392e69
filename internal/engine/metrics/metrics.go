// Package metrics defines the operator's Prometheus metrics, which are served
// beside controller-runtime's. None has a label for the object.
package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// Kind holds the metrics of one kind in one operator.
type Kind struct {
	// Calls is by handler and outcome.
	Calls *prometheus.CounterVec
	// Duration, Retrying, Failed and Backfill are by handler.
	Duration                   prometheus.ObserverVec
	Retrying, Failed, Backfill *prometheus.GaugeVec
	// Resources is by handler and state.
	Resources *prometheus.GaugeVec
	// Writes is by target and outcome.
	Writes                                    *prometheus.CounterVec
	Objects, StuckDeleting, Unhandled, Paused prometheus.Gauge
}

type vectors struct {
	calls, writes                                               *prometheus.CounterVec
	duration                                                    *prometheus.HistogramVec
	retrying, failed, objects, stuckDeleting, unhandled, paused *prometheus.GaugeVec
	backfill, resources, dependencyUp, shares                   *prometheus.GaugeVec
	handovers                                                   *prometheus.CounterVec
}

// controller-runtime's registry is global, so operators in one process share these.
var shared = sync.OnceValue(func() vectors {
	labels := func(more ...string) []string { return append([]string{"operator", "kind"}, more...) }
	gauge := func(name, help string, more ...string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels(more...))
	}
	v := vectors{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gopf_handler_calls_total", Help: "Handler calls that have ended."}, labels("handler", "outcome")),
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gopf_writes_total", Help: "Writes that the operator sent to the objects it handles."}, labels("target", "outcome")),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gopf_handler_duration_seconds", Help: "How long handler calls took.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 11)}, labels("handler")),
		retrying:      gauge("gopf_objects_retrying", "Objects on which a handler has failed and will be retried.", "handler"),
		failed:        gauge("gopf_objects_failed", "Objects on which a handler has given up.", "handler"),
		objects:       gauge("gopf_objects", "Objects in the cache."),
		stuckDeleting: gauge("gopf_objects_stuck_deleting", "Deleted objects that a failure keeps the finalizer on."),
		unhandled:     gauge("gopf_objects_unhandled", "Objects that cannot be decoded, read or written to."),
		paused:        gauge("gopf_objects_paused", "Objects on which no handler is called, because of the pause annotation."),
		backfill:      gauge("gopf_objects_backfilling", "Objects on which a handler with Backfill has yet to succeed.", "handler"),
		resources:     gauge("gopf_resources", "Things outside the cluster, by the reason that they give Ready.", "handler", "state"),
		dependencyUp: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gopf_dependency_up", Help: "1 if the last check of a dependency succeeded."}, []string{"operator", "dependency"}),
		shares: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "gopf_shares", Help: "How many of the 256 shares of the objects this replica has."}, []string{"operator"}),
		handovers: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "gopf_share_handovers_total", Help: "Shares that this replica has gained or given up."}, []string{"operator", "direction"}),
	}
	ctrlmetrics.Registry.MustRegister(v.calls, v.writes, v.duration, v.retrying, v.failed, v.objects, v.stuckDeleting, v.unhandled, v.paused,
		v.backfill, v.resources, v.dependencyUp, v.shares, v.handovers)
	return v
})

// For returns the metrics of a kind.
func For(operator, kind string) Kind {
	v, labels := shared(), prometheus.Labels{"operator": operator, "kind": kind}
	return Kind{
		Calls: v.calls.MustCurryWith(labels), Writes: v.writes.MustCurryWith(labels), Duration: v.duration.MustCurryWith(labels),
		Retrying: v.retrying.MustCurryWith(labels), Failed: v.failed.MustCurryWith(labels),
		Objects: v.objects.With(labels), StuckDeleting: v.stuckDeleting.With(labels), Unhandled: v.unhandled.With(labels),
		Paused: v.paused.With(labels), Backfill: v.backfill.MustCurryWith(labels), Resources: v.resources.MustCurryWith(labels),
	}
}

// DependencyUp returns the metric of a dependency.
func DependencyUp(operator, dependency string) prometheus.Gauge {
	return shared().dependencyUp.WithLabelValues(operator, dependency)
}

// Shares holds the metrics of a sharded replica.
type Shares struct {
	Held            prometheus.Gauge
	Gained, GivenUp prometheus.Counter
}

// SharesOf returns the metrics of an operator's replica.
func SharesOf(operator string) Shares {
	v := shared()
	return Shares{v.shares.WithLabelValues(operator), v.handovers.WithLabelValues(operator, "gained"), v.handovers.WithLabelValues(operator, "given_up")}
}
