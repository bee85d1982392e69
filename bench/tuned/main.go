// Tuned is the benchmark's controller-runtime operator: typed objects, 32 workers,
// no client throttle, no compression, no managed fields, a generation predicate, and
// patches that are written out rather than computed.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const finalizer = "bench.example.com/finalizer"

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var load Load
	if err := r.Get(ctx, request.NamespacedName, &load); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !load.DeletionTimestamp.IsZero() {
		if controllerutil.RemoveFinalizer(&load, finalizer) {
			return ctrl.Result{}, client.IgnoreNotFound(r.writeFinalizers(ctx, &load))
		}
		return ctrl.Result{}, nil
	}
	if controllerutil.AddFinalizer(&load, finalizer) {
		if err := r.writeFinalizers(ctx, &load); err != nil {
			return ctrl.Result{}, err
		}
	}
	if load.Status.ObservedGeneration == load.Generation {
		return ctrl.Result{}, nil
	}
	patch, err := json.Marshal(map[string]Status{"status": {load.Generation, Result{load.Spec.Size}}})
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.Status().Patch(ctx, &load, client.RawPatch(types.MergePatchType, patch))
}

func (r reconciler) writeFinalizers(ctx context.Context, load *Load) error {
	patch, err := json.Marshal(map[string]map[string]any{"metadata": {"resourceVersion": load.ResourceVersion, "finalizers": load.Finalizers}})
	if err != nil {
		return err
	}
	return r.Patch(ctx, load, client.RawPatch(types.MergePatchType, patch))
}

func run() error {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)))
	scheme := runtime.NewScheme()
	addToScheme(scheme)
	config := ctrl.GetConfigOrDie()
	config.DisableCompression = true
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Metrics: server.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(mgr).For(&Load{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}).Complete(reconciler{mgr.GetClient()})
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
