package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/adapter/shell/internal/jq"
	"github.com/gopf-dev/gopf/timer"
)

const mainQueue = "main"

// The values of watchEvent.
const (
	added    = "Added"
	modified = "Modified"
	deleted  = "Deleted"
)

// hook is an executable file and its checked configuration.
type hook struct {
	name, path  string
	startup     *int
	limiter     *rate.Limiter
	sources     []*source
	schedules   []*schedule
	admissions  []*admissionBinding
	conversions []conversionStep
}

// binding is one reason to run a hook.
type binding struct {
	hook               *hook
	name, group, queue string
	allowFailure       bool
	snapshots          []*source
}

// source is a kubernetes binding.
type source struct {
	binding
	resource                 resource
	selector                 selector
	filter                   string
	events                   []string
	synchronize, keepObjects bool
}

// needs lists the kinds that must be listed before the source is complete.
func (s *source) needs() []schema.GroupVersionKind {
	if s.selector.namespaceLabels != nil {
		return []schema.GroupVersionKind{s.resource.kind, namespaceKind}
	}
	return []schema.GroupVersionKind{s.resource.kind}
}

type schedule struct {
	binding
	times timer.Schedule
}

func (h *hook) configure(c hookConfig, kinds *resolver) error {
	if c.ConfigVersion != "v1" {
		return fmt.Errorf("configVersion %q is not supported: write configVersion: v1", c.ConfigVersion)
	}
	if c.OnStartup == nil && len(c.Schedule)+len(c.Kubernetes)+len(c.Validating)+len(c.Mutating)+len(c.Conversion) == 0 {
		return errors.New("it has no binding: add one, such as onStartup, schedule or kubernetes")
	}
	var problems []error
	note := func(field string, i int, errs ...error) {
		for _, err := range errs {
			if err != nil {
				problems = append(problems, fmt.Errorf("%s[%d]: %w", field, i, err))
			}
		}
	}
	h.startup, h.limiter = c.OnStartup, rate.NewLimiter(rate.Inf, 1)
	if s := c.Settings; s != nil {
		if s.MinInterval.Duration <= 0 || s.Burst <= 0 {
			problems = append(problems, errors.New("settings: give both executionMinInterval and executionBurst, above zero"))
		}
		h.limiter = rate.NewLimiter(rate.Every(s.MinInterval.Duration), s.Burst)
	}
	for i, k := range c.Kubernetes {
		s := &source{binding: h.newBinding("kubernetes", k.bindingConfig, k.queueConfig)}
		note("kubernetes", i, s.configure(k, kinds)...)
		h.sources = append(h.sources, s)
	}
	for i, k := range c.Kubernetes {
		note("kubernetes", i, h.sources[i].include(k.Snapshots))
	}
	for i, k := range c.Schedule {
		s := &schedule{h.newBinding("schedule", k.bindingConfig, k.queueConfig), timer.Cron(k.Crontab)}
		note("schedule", i, s.times.Err(), s.include(k.Snapshots))
		h.schedules = append(h.schedules, s)
	}
	for i, k := range c.Validating {
		note("kubernetesValidating", i, h.addAdmission(validating, k))
	}
	for i, k := range c.Mutating {
		note("kubernetesMutating", i, h.addAdmission(mutating, k))
	}
	for i, k := range c.Conversion {
		note("kubernetesCustomResourceConversion", i, h.addConversion(k))
	}
	return errors.Join(problems...)
}

func (h *hook) newBinding(defaultName string, b bindingConfig, q queueConfig) binding {
	return binding{hook: h, name: cmp.Or(b.Name, defaultName), group: b.Group, queue: cmp.Or(q.Queue, mainQueue), allowFailure: q.AllowFailure}
}

// include finds the sources that the binding names, and those of its group.
func (b *binding) include(names []string) error {
	found := map[string]int{}
	for _, s := range b.hook.sources {
		found[s.name]++
		if slices.Contains(names, s.name) || b.group != "" && s.group == b.group {
			b.snapshots = append(b.snapshots, s)
		}
	}
	for _, name := range names {
		if found[name] != 1 {
			return fmt.Errorf("includeSnapshotsFrom: %d kubernetes bindings are called %q: give that name to exactly one", found[name], name)
		}
	}
	return nil
}

func (s *source) configure(c kubernetesConfig, kinds *resolver) (problems []error) {
	s.synchronize, s.keepObjects = *cmp.Or(c.OnSynchronization, new(true)), *cmp.Or(c.KeepFullObjects, new(true))
	all := []string{added, modified, deleted}
	s.events = *cmp.Or(c.OnEvent, c.WatchEvent, &all)
	for _, event := range s.events {
		if !slices.Contains(all, event) {
			problems = append(problems, fmt.Errorf("executeHookOnEvent: %q is not an event: use Added, Modified or Deleted", event))
		}
	}
	if s.filter = c.JQFilter; s.filter != "" {
		if err := jq.Check(s.filter); err != nil {
			problems = append(problems, fmt.Errorf("jqFilter: %w", err))
		}
	}
	var kindErr, selectorErr error
	s.resource, kindErr = kinds.expect(c.APIVersion, c.Kind)
	s.selector, selectorErr = newSelector(c)
	return append(problems, kindErr, selectorErr)
}
