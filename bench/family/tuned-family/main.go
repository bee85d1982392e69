// Tuned-family is the benchmark's controller-runtime operator with children: typed
// objects in protobuf, 32 workers, no client throttle, no compression, no managed fields,
// a label selector on the children's caches, and no request for a child that is right.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/gopf-dev/gopf/bench/family"
)

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var load Load
	if err := r.Get(ctx, request.NamespacedName, &load); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	configMap, deployment, service := family.Children(&load.ObjectMeta, load.Spec)
	err := errors.Join(
		ensure(ctx, r, &load, configMap, func(c *corev1.ConfigMap) *map[string]string { return &c.Data }),
		ensure(ctx, r, &load, deployment, func(d *appsv1.Deployment) *appsv1.DeploymentSpec { return &d.Spec }),
		ensure(ctx, r, &load, service, func(s *corev1.Service) *corev1.ServiceSpec { return &s.Spec }))
	if err != nil || load.Status.ObservedGeneration == load.Generation {
		return ctrl.Result{}, err
	}
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"result":{"size":%q}}}`, load.Generation, load.Spec.Size)
	return ctrl.Result{}, r.Status().Patch(ctx, &load, client.RawPatch(types.MergePatchType, patch))
}

// ensure makes a child, or puts its content right if a field that is wanted differs.
func ensure[T, C any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, parent *Load, wanted P, content func(P) *C) error {
	live := P(new(T))
	switch err := c.Get(ctx, client.ObjectKeyFromObject(wanted), live); {
	case apierrors.IsNotFound(err):
		wanted.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, version.WithKind("Load"))})
		return client.IgnoreAlreadyExists(c.Create(ctx, wanted))
	case err != nil || equality.Semantic.DeepDerivative(content(wanted), content(live)):
		return err
	}
	*content(live) = *content(wanted)
	return c.Update(ctx, live)
}

func run() error {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil)))
	scheme.Scheme.AddKnownTypes(version, &Load{}, &LoadList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)
	config := ctrl.GetConfigOrDie()
	config.DisableCompression = true
	labeled, err := labels.Parse(family.Label)
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: server.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(), DefaultLabelSelector: labeled,
			ByObject: map[client.Object]cache.ByObject{&Load{}: {Label: labels.Everything()}},
		},
	})
	if err != nil {
		return err
	}
	// A child's creation is the echo of our own write, and every parent is reconciled at the start anyway.
	changes := builder.WithPredicates(predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }})
	err = ctrl.NewControllerManagedBy(mgr).For(&Load{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}, changes).Owns(&appsv1.Deployment{}, changes).Owns(&corev1.Service{}, changes).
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
