// Package ansible runs the roles and playbooks of an Operator SDK Ansible operator
// as handlers, with an object's spec as their variables. It calls ansible-playbook.
package ansible

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/shlex"

	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/runtime"
)

// Options adjust Register. The zero value has the defaults.
type Options struct {
	// Program is the path or name of ansible-playbook.
	Program string
	// Period is for watches without a reconcilePeriod. The default is 10 hours.
	Period time.Duration
	// Timeout ends one run. The default is none.
	Timeout time.Duration
	// Concurrency is how many objects of a kind are synced at once. The default is
	// the number of CPUs, and at least 4.
	Concurrency int
	// Args are further arguments of ansible-playbook, quoted as in a shell.
	Args string
	// NoOwners leaves the objects that roles create without an owner.
	NoOwners bool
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
	options.Program, options.Period = cmp.Or(options.Program, "ansible-playbook"), cmp.Or(options.Period, 10*time.Hour)
	options.Concurrency = cmp.Or(options.Concurrency, max(goruntime.NumCPU(), 4))
	args, err := splitArgs(options.Args)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(watchesFile)
	if err != nil {
		return err
	}
	watches, err := sdk.ReadWatches(watchesFile, expandEnv(text), func(w *watch) error {
		w.options, w.args = options, args
		return w.prepare(watchesFile)
	})
	if err != nil {
		return err
	}
	id := "ansible-" + watches[0].GVK().GroupKind().String()
	op.OnStartup(id, func(ctx context.Context) error {
		for _, w := range watches {
			for _, note := range w.notes {
				logr.FromContextOrDiscard(ctx).Info("A setting has no effect", "note", note)
			}
		}
		_, err := process.Find(options.Program, installHint)
		return handler.Permanent(err)
	})
	metrics := &metricServer{address: metricAddress}
	op.OnStartup(id+"-metrics", metrics.start)
	op.OnCleanup(id+"-metrics", metrics.stop)
	for _, w := range watches {
		w.Register(op, w.handlers())
	}
	return nil
}

func (w *watch) handlers() sdk.Handlers {
	h := sdk.Handlers{SyncID: "ansible", Sync: w.sync, Options: []handler.Option{handler.Concurrency(w.options.Concurrency)}}
	if w.Finalizer != nil {
		h.DeleteID, h.Delete, h.Finalizers = "ansible-finalizer", w.finalize, sdk.Finalizers{w.Finalizer.Name}
	}
	if !sdk.On(w.ManageStatus) {
		if h.Options = append(h.Options, handler.Guest()); w.Finalizer == nil { // its objects may be read-only to us
			h.SyncTraits = []adapt.Trait{adapt.InMemory}
		}
	}
	return h
}

// splitArgs drops quotes around the whole, which a Deployment's args keep.
func splitArgs(text string) ([]string, error) {
	if len(text) > 1 && text[0] == '\'' && text[len(text)-1] == '\'' {
		text = text[1 : len(text)-1]
	}
	args, err := shlex.Split(text)
	if err != nil {
		return nil, fmt.Errorf("the arguments for Ansible, %q: %w", text, err)
	}
	return args, nil
}
