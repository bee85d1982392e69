// Package helm runs the charts of an Operator SDK Helm operator as handlers: each
// object of a watched kind is one release, with its spec as the values. It calls
// the helm program, version 3.13 or later.
package helm

import (
	"cmp"
	"context"
	"errors"
	"os"
	goruntime "runtime"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Options adjust Register. The zero value has the defaults.
type Options struct {
	// Program is the path or name of helm.
	Program string
	// Period is for watches without a reconcilePeriod. The default is 1 minute.
	Period time.Duration
	// Timeout ends one run of helm. The default is none.
	Timeout time.Duration
	// Concurrency is how many objects of a kind are synced at once. The default is
	// the number of CPUs, and at least 4.
	Concurrency int
}

const prefix = "helm.sdk.operatorframework.io/"

var finalizers = sdk.Finalizers{prefix + "uninstall-release", "uninstall-helm-release"}

// Register reads a watches file and adds its handlers to op. It grants access to
// Secrets, where releases are stored; grant the kinds that the charts make with
// [runtime.WithPermissions]. If helm is missing, the operator stops as it starts.
func Register(op *runtime.Operator, watchesFile string, options Options) error {
	if options.Period < 0 || options.Timeout < 0 || options.Concurrency < 0 {
		return errors.New("the period, timeout and concurrency cannot be negative: use 0 for the default")
	}
	text, err := os.ReadFile(watchesFile)
	if err != nil {
		return err
	}
	helm := &program{path: cmp.Or(options.Program, "helm"), timeout: options.Timeout}
	watches, err := sdk.ReadWatches(watchesFile, text, func(w *watch) error {
		w.helm, w.defaultPeriod = helm, cmp.Or(options.Period, time.Minute)
		return w.prepare(watchesFile)
	})
	if err != nil {
		return err
	}
	op.Configure(runtime.WithPermissions(rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get", "list", "create", "update", "delete"},
	}))
	op.OnStartup("helm-"+watches[0].GVK().GroupKind().String(), func(ctx context.Context) error { return handler.Permanent(helm.identify(ctx)) })
	for _, w := range watches {
		w.Register(op, sdk.Handlers{
			SyncID: "helm", Sync: w.sync, DeleteID: "helm-uninstall", Delete: w.uninstall, Finalizers: finalizers,
			Options: append(w.YieldToEarlier(), handler.Concurrency(cmp.Or(options.Concurrency, max(goruntime.NumCPU(), 4)))), // an object has one release
		})
	}
	return nil
}
