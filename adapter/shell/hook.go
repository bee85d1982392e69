package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/adapter/shell/internal/jq"
	"github.com/gopf-dev/gopf/internal/adapt"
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
	name, path string
	// config is what it prints for --config, and legacy is set if that has no configVersion.
	config      adapt.Section
	legacy      bool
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
	// place is where the hook's config has it.
	place                    string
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

func (h *hook) configure(kinds *resolver) error {
	c, err := h.readConfig()
	if err != nil {
		return h.config.Locate(err)
	}
	if c.OnStartup == nil && len(c.Schedule)+len(c.Kubernetes)+len(c.Validating)+len(c.Mutating)+len(c.Conversion) == 0 {
		return fmt.Errorf("hook %s: it has no binding: add one, such as onStartup, schedule or kubernetes", h.name)
	}
	var problems []error
	note := func(field string, i int, errs ...error) {
		problems = append(problems, adapt.At(errors.Join(errs...), field, i))
	}
	h.startup, h.limiter = c.OnStartup, rate.NewLimiter(rate.Inf, 1)
	if s := c.Settings; s != nil {
		if s.MinInterval.Duration <= 0 || s.Burst <= 0 {
			problems = append(problems, adapt.At(errors.New("give both executionMinInterval and executionBurst, above zero"), "settings"))
		}
		h.limiter = rate.NewLimiter(rate.Every(s.MinInterval.Duration), s.Burst)
	}
	watches := "kubernetes"
	if h.legacy {
		watches = legacyWatches
	}
	for i, k := range c.Kubernetes {
		s := &source{binding: h.newBinding(watches, k.bindingConfig, k.queueConfig), place: h.config.Place(watches, i)}
		note(watches, i, s.configure(k, kinds)...)
		h.sources = append(h.sources, s)
	}
	for i, k := range c.Kubernetes {
		note(watches, i, h.sources[i].include(k.Snapshots))
	}
	for i, k := range c.Schedule {
		s := &schedule{h.newBinding("schedule", k.bindingConfig, k.queueConfig), parseCrontab(k.Crontab)}
		// One such as "0 0 30 2 *" is how a schedule is switched off.
		if err := s.times.Err(); err == nil || !strings.Contains(err.Error(), "it never fires") {
			note("schedule", i, adapt.At(err, "crontab"))
			h.schedules = append(h.schedules, s)
		}
		note("schedule", i, s.include(k.Snapshots))
	}
	for i, k := range c.Validating {
		note("kubernetesValidating", i, h.addAdmission(validating, k, h.config.Place("kubernetesValidating", i)))
	}
	for i, k := range c.Mutating {
		note("kubernetesMutating", i, h.addAdmission(mutating, k, h.config.Place("kubernetesMutating", i)))
	}
	for i, k := range c.Conversion {
		note("kubernetesCustomResourceConversion", i, h.addConversion(k))
	}
	return h.config.Locate(errors.Join(problems...))
}

func (h *hook) readConfig() (hookConfig, error) {
	switch version := h.config.Field("configVersion").Value; version {
	case "v1":
		return adapt.Decode[hookConfig](h.config.Value)
	case nil, "v0":
		h.legacy = true
		return readLegacyConfig(h.config.Value)
	default:
		return hookConfig{}, adapt.At(fmt.Errorf("%v is not supported: write configVersion: v1", version), "configVersion")
	}
}

// parseCrontab takes times in the process's zone, as shell-operator does, unless the line names one.
func parseCrontab(line string) timer.Schedule {
	if strings.Contains(line, "TZ=") {
		return timer.Cron(line)
	}
	return timer.Cron(line, timer.In(time.Local))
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
			return adapt.At(fmt.Errorf("%d kubernetes bindings are called %q: give that name to exactly one", found[name], name), "includeSnapshotsFrom")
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
			problems = append(problems, adapt.At(fmt.Errorf("%q is not an event: use Added, Modified or Deleted", event), "executeHookOnEvent"))
		}
	}
	if s.filter = c.JQFilter; s.filter != "" {
		problems = append(problems, adapt.At(jq.Check(s.filter), "jqFilter"))
	}
	var kindErr, selectorErr error
	s.resource, kindErr = kinds.expect(c.APIVersion, c.Kind)
	s.selector, selectorErr = newSelector(c)
	return append(problems, adapt.At(kindErr, "kind"), selectorErr)
}
