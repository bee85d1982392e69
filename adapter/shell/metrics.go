package shell

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

// controller-runtime's registry is global, so operators in one process share these.
var (
	runCount = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "gopf_shell_runs_total", Help: "Runs of shell hooks that have ended."}, []string{"hook", "outcome"})
	runDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "gopf_shell_run_duration_seconds", Help: "How long runs of shell hooks took.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 11)}, []string{"hook"})
	queueLength = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "gopf_shell_queue_length", Help: "Tasks in a queue of shell hooks."}, []string{"queue"})
	hookMetrics = &seriesStore{}
)

func init() { ctrlmetrics.Registry.MustRegister(runCount, runDuration, queueLength, hookMetrics) }

func countRun(h *hook, took time.Duration, err error) {
	outcome := "success"
	if err != nil {
		outcome = "error"
	}
	runCount.WithLabelValues(h.name, outcome).Inc()
	runDuration.WithLabelValues(h.name).Observe(took.Seconds())
}
