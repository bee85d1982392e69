// Package operator is runtime.Operator behind its public face: its settings, and
// the wiring of the engine to a controller-runtime manager.
package operator

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/labels"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/engine"
	"github.com/gopf-dev/gopf/internal/engine/kopf"
	"github.com/gopf-dev/gopf/internal/kube/watcher"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/registry"
)

const (
	defaultWorkers = 100
	// With the time to store outcomes, this fits a Pod's default 30 seconds.
	defaultGrace = 20 * time.Second
)

// Operator is a program's registrations and settings.
type Operator struct {
	Name     names.Operator
	Registry *registry.Registry
	// Flags are the program's own.
	Flags *flag.FlagSet
	Settings
}

// Settings are what options and flags set.
type Settings struct {
	// Config is nil to find the cluster as kubectl does.
	Config *rest.Config
	// Log has no sink if none was given.
	Log        logr.Logger
	Schemes    []func(*k8sruntime.Scheme) error
	Namespaces []string
	// NamespaceSelector is a label selector, or empty.
	NamespaceSelector string

	Workers  int
	Grace    time.Duration
	Takeover *kopf.Settings
	Around   []engine.Middleware
	Actor    engine.Actor

	Serving
	Webhooks   Webhooks
	Deployment Deployment

	// Now and Started are for the test kit. Started gets each run's engine.
	Now     func() time.Time
	Started func(*engine.Engine)
}

// Handle makes the struct that embeds it a Holder, without exporting a method.
type Handle struct {
	registryHandle //nolint:unused // its unexported method makes this a registry.Holder
	held           Operator
}

type registryHandle = registry.Handle //nolint:unused // the alias keeps the embedded field unexported

// Holder is a runtime.Operator.
type Holder interface{ operator() *Operator }

func (h *Handle) operator() *Operator { return &h.held }

// Of returns what is behind a runtime.Operator.
func Of(holder Holder) *Operator { return holder.operator() }

// Init gives a Handle its name and the default settings.
func Init(h *Handle, name string) *Operator {
	h.held = Operator{
		Name: names.Operator(name), Registry: registry.Of(h), Flags: flag.NewFlagSet(name, flag.ContinueOnError),
		Settings: Settings{Workers: defaultWorkers, Grace: defaultGrace, Now: time.Now},
	}
	return &h.held
}

// Validate reports every mistake in the registrations and settings.
func (o *Operator) Validate() error {
	_, scopeErr := watcher.ParseScope(o.Namespaces)
	problems := []error{o.Name.Validate(), scopeErr, o.Registry.Validate(), o.validateServing(), o.validateWebhooks(), o.validateTakeover(), o.validateDeployment()}
	if _, err := labels.Parse(o.NamespaceSelector); err != nil {
		problems = append(problems, fmt.Errorf("the namespace selector %q is not a label selector: write it like \"team=a\" or \"tier in (gold,silver)\": %w", o.NamespaceSelector, err))
	}
	if o.Workers < 1 {
		problems = append(problems, fmt.Errorf("%d is not a number of workers: give at least 1", o.Workers))
	}
	if o.Grace < 0 {
		problems = append(problems, fmt.Errorf("the grace period %v is negative: give 0 or more", o.Grace))
	}
	return errors.Join(problems...)
}
