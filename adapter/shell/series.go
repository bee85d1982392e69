package shell

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	maxSeries  = 20_000
	seriesHelp = "Measured by a shell hook."
)

var (
	metricName = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
	// The operator's own metrics, some of which appear only when first used.
	takenPrefixes = []string{"gopf_", "go_", "process_", "controller_runtime_", "workqueue_", "rest_client_", "certwatcher_", "leader_election_"}
)

// measure is one entry of the file at METRICS_PATH.
type measure struct {
	Name    string            `json:"name"`
	Group   string            `json:"group"`
	Action  string            `json:"action"`
	Value   *float64          `json:"value"`
	Add     *float64          `json:"add"`
	Set     *float64          `json:"set"`
	Buckets []float64         `json:"buckets"`
	Labels  map[string]string `json:"labels"`
}

// spelledOut replaces a shorthand by its action and value.
func (m measure) spelledOut() measure {
	switch {
	case m.Add != nil && m.Set == nil:
		m.Action, m.Value = "add", m.Add
	case m.Set != nil && m.Add == nil:
		m.Action, m.Value = "set", m.Set
	}
	return m
}

func (m measure) check() error {
	_, hasBound := m.Labels["le"]
	switch m = m.spelledOut(); {
	case m.Action == "expire" && m.Group == "":
		return errors.New("expire needs a group")
	case m.Action == "expire":
	case m.Action != "add" && m.Action != "set" && m.Action != "observe":
		return fmt.Errorf("%q is not an action: use one of add, set, observe and expire", m.Action)
	case !metricName.MatchString(m.Name):
		return fmt.Errorf("%q is not a metric's name: use letters, digits and '_'", m.Name)
	case slices.ContainsFunc(takenPrefixes, func(prefix string) bool { return strings.HasPrefix(m.Name, prefix) }):
		return fmt.Errorf("%s has a prefix of the operator's own metrics: rename it", m.Name)
	case m.Value == nil:
		return fmt.Errorf("%s needs a value", m.Name)
	case m.Action == "add" && *m.Value < 0:
		return fmt.Errorf("the counter %s cannot go down: use set", m.Name)
	case m.Action == "observe" && (len(m.Buckets) == 0 || hasBound):
		return fmt.Errorf("the histogram %s needs buckets, and no label le", m.Name)
	}
	return nil
}

// series is one metric with one set of labels. It is replaced, never changed.
type series struct {
	hook, group, name, action string
	value                     float64
	count                     uint64
	buckets                   map[float64]uint64
	metric                    prometheus.Metric
}

// seriesStore holds what hooks have measured. It is an unchecked collector, as
// the names and labels are not known in advance.
type seriesStore struct {
	writing sync.Mutex
	current atomic.Pointer[map[string]series]
}

// Describe implements prometheus.Collector.
func (*seriesStore) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *seriesStore) Collect(out chan<- prometheus.Metric) {
	for _, one := range s.all() {
		out <- one.metric
	}
}

func (s *seriesStore) all() map[string]series {
	if current := s.current.Load(); current != nil {
		return *current
	}
	return map[string]series{}
}

// record takes all of a run's measures, or none.
func (s *seriesStore) record(hook string, measures []measure) error {
	if len(measures) == 0 {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	next, err := s.after(hook, measures)
	if err == nil {
		s.current.Store(&next)
	}
	return err
}

// after returns what record would store.
func (s *seriesStore) after(hook string, measures []measure) (map[string]series, error) {
	if len(measures) == 0 {
		return s.all(), nil
	}
	next, known, groups := maps.Clone(s.all()), map[[2]string]bool{}, map[string]bool{}
	for _, one := range next {
		known[[2]string{one.name, one.action}] = true
	}
	expire := func(groups map[string]bool) {
		maps.DeleteFunc(next, func(_ string, one series) bool { return one.hook == hook && one.group != "" && groups[one.group] })
	}
	for _, m := range measures {
		groups[m.Group] = true
	}
	expire(groups)
	hasNewName := false
	for i, m := range measures {
		if m = m.spelledOut(); m.Action == "expire" {
			expire(map[string]bool{m.Group: true})
			continue
		}
		if err := measureInto(next, hook, m); err != nil {
			return nil, fmt.Errorf("%s, entry %d: %w", metricsFile, i+1, err)
		}
		hasNewName = hasNewName || !known[[2]string{m.Name, m.Action}]
	}
	if hasNewName {
		if err := s.checkNames(next); err != nil {
			return nil, fmt.Errorf("%s: a name is in use for another metric, so rename it: %w", metricsFile, err)
		}
	}
	return next, nil
}

// checkNames makes a trial scrape, since one clash would fail every real one.
func (s *seriesStore) checkNames(next map[string]series) error {
	wanted := map[string]bool{}
	for _, one := range next {
		wanted[one.name] = true
	}
	served, _ := ctrlmetrics.Registry.Gather() // others' failures are not the hook's
	served = slices.DeleteFunc(served, func(family *dto.MetricFamily) bool { return family.GetHelp() == seriesHelp })
	for _, family := range served {
		if wanted[family.GetName()] {
			return fmt.Errorf("the program has a metric %s", family.GetName())
		}
	}
	trial, registry := &seriesStore{}, prometheus.NewRegistry()
	trial.current.Store(&next)
	registry.MustRegister(trial)
	// Beside the program's metrics, since a histogram also takes names like NAME_count.
	_, err := prometheus.Gatherers{prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return served, nil }), registry}.Gather()
	return err
}

func measureInto(all map[string]series, hook string, m measure) (err error) {
	labels := prometheus.Labels{}
	maps.Copy(labels, m.Labels)
	labels["hook"] = hook
	// Prometheus takes an empty label for an absent one.
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	key := fmt.Sprintf("%s %q", m.Name, labels)
	one, found := all[key]
	switch {
	case !found && len(all) >= maxSeries:
		return fmt.Errorf("hooks may keep %d series: use fewer labels, or expire a group", maxSeries)
	case found && one.action != m.Action:
		return fmt.Errorf("%s has both %s and %s: keep to one action", m.Name, one.action, m.Action)
	}
	one.hook, one.group, one.name, one.action = hook, m.Group, m.Name, m.Action
	desc := prometheus.NewDesc(m.Name, seriesHelp, nil, labels)
	switch m.Action {
	case "set":
		one.metric, err = prometheus.NewConstMetric(desc, prometheus.GaugeValue, *m.Value)
	case "add":
		one.value += *m.Value
		one.metric, err = prometheus.NewConstMetric(desc, prometheus.CounterValue, one.value)
	case "observe":
		if one.buckets = maps.Clone(one.buckets); !found {
			one.buckets = map[float64]uint64{}
			for _, bound := range m.Buckets {
				one.buckets[bound] = 0
			}
		}
		for bound := range one.buckets {
			if *m.Value <= bound {
				one.buckets[bound]++
			}
		}
		one.value, one.count = one.value+*m.Value, one.count+1
		one.metric, err = prometheus.NewConstHistogram(desc, one.count, one.value, one.buckets)
	}
	all[key] = one
	return err
}
