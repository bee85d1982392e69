package shell

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

func TestMeasuresCannotClashWithTheProgramsMetrics(t *testing.T) {
	for _, own := range []prometheus.Collector{
		prometheus.NewHistogram(prometheus.HistogramOpts{Name: "meal"}), prometheus.NewGauge(prometheus.GaugeOpts{Name: "nap_sum"}),
	} {
		ctrlmetrics.Registry.MustRegister(own)
		defer ctrlmetrics.Registry.Unregister(own)
	}
	for _, m := range []measure{
		{Name: "meal", Set: new(1.0)}, {Name: "meal_count", Set: new(1.0)}, {Name: "nap", Action: "observe", Value: new(1.0), Buckets: []float64{1}},
	} {
		if err := hookMetrics.record("hook", []measure{m}); err == nil || !strings.Contains(err.Error(), "a name is in use") {
			t.Errorf("%s: got %v", m.Name, err)
		}
	}
	if _, err := ctrlmetrics.Registry.Gather(); err != nil {
		t.Errorf("a scrape fails: %v", err)
	}
}
