// Package ansible runs the roles and playbooks of an Operator SDK Ansible operator
// as handlers, with an object's spec as their variables. It calls ansible-playbook.
package ansible

import (
	"cmp"
	"context"
	"errors"
	"os"
	goruntime "runtime"
	"time"

	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Options adjust Register. The zero value has the defaults.
type Options struct {
	// Program is the path or name of ansible-playbook.
	Program string
	// Period is for watches without a reconcilePeriod. The default is 10 hours.
	Period time.Duration
	// Timeout ends one run. The default is 10 minutes.
	Timeout time.Duration
	// Concurrency is how many objects of a kind are synced at once. The default is
	// the number of CPUs, and at least 4.
	Concurrency int
}

const (
	prefix      = "ansible.sdk.operatorframework.io/"
	installHint = `install Ansible with the kubernetes.core collection and Python's kubernetes package, as "apt-get install ansible python3-kubernetes" does`
)

// Register reads a watches file and adds its handlers to op. Grant what the roles
// do in the cluster with [runtime.WithPermissions]. If ansible-playbook is missing,
// the operator stops as it starts.
func Register(op *runtime.Operator, watchesFile string, options Options) error {
	if options.Period < 0 || options.Timeout < 0 || options.Concurrency < 0 {
		return errors.New("the period, timeout and concurrency cannot be negative: use 0 for the default")
	}
	options = Options{
		Program: cmp.Or(options.Program, "ansible-playbook"), Period: cmp.Or(options.Period, 10*time.Hour),
		Timeout: cmp.Or(options.Timeout, process.DefaultTimeout), Concurrency: cmp.Or(options.Concurrency, max(goruntime.NumCPU(), 4)),
	}
	text, err := os.ReadFile(watchesFile)
	if err != nil {
		return err
	}
	watches, err := sdk.ReadWatches(watchesFile, expandEnv(text), func(w *watch) error {
		w.options = options
		return w.prepare(watchesFile)
	})
	if err != nil {
		return err
	}
	op.OnStartup("ansible-"+watches[0].GVK().GroupKind().String(), func(context.Context) error {
		_, err := process.Find(options.Program, installHint)
		return handler.Permanent(err)
	})
	for _, w := range watches {
		defaults := []handler.Option{handler.Timeout(options.Timeout + time.Minute), handler.Concurrency(options.Concurrency)}
		if !sdk.On(w.ManageStatus) {
			defaults = append(defaults, handler.Guest())
		}
		kind := w.Open(op, defaults...)
		kind.OnSync("ansible", w.sync)
		if w.Finalizer != nil {
			sdk.Finalizers{w.Finalizer.Name}.OnDelete(kind, "ansible-finalizer", w.finalize)
		}
	}
	return nil
}
