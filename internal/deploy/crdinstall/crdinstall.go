// Package crdinstall creates or updates an operator's CRDs without taking away
// what stored objects or other programs rely on.
package crdinstall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/kube"
)

const (
	patience = time.Minute
	pause    = 50 * time.Millisecond
	// staleFor is how long a CRD's conditions may still describe it as it was before.
	staleFor = 3 * time.Second
)

type definition = apiextensionsv1.CustomResourceDefinition

// Options adjust Install.
type Options struct {
	FieldManager string
	Log          logr.Logger
	// Converts reports whether the operator converts between a CRD's versions.
	Converts func(*definition) bool
	// AllowPruning drops fields although objects have values in them.
	AllowPruning bool
	// KeepDescriptions is for a build that does not know its doc comments.
	KeepDescriptions bool
}

// Install applies the CRDs, and waits until each is established and can be found.
func Install(ctx context.Context, config *rest.Config, crds []*definition, options Options) error {
	config = rest.CopyConfig(config)
	config.Timeout = patience
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	defer httpClient.CloseIdleConnections()
	client, err := crdclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return err
	}
	cluster, err := kube.Connect(config, httpClient, options.FieldManager)
	if err != nil {
		return err
	}
	in := installer{options, client.CustomResourceDefinitions(), cluster, time.Now()}
	for _, step := range []func(context.Context, *definition) error{in.save, in.checkServed} {
		for _, crd := range crds {
			err := repeat(ctx, func(ctx context.Context) error { return step(ctx, crd) })
			if kube.LacksPermission(err) {
				err = fmt.Errorf("%w: grant get, create and update on customresourcedefinitions, or have an administrator apply the output of manifests --only-crds", err)
			}
			if err != nil {
				return fmt.Errorf("install CRD %s: %w", crd.Name, err)
			}
		}
	}
	return nil
}

// notYet is a failure that passes by itself.
type notYet struct{ error }

func repeat(ctx context.Context, try func(context.Context) error) (err error) {
	// The last try's error says more than the poll's own.
	_ = wait.PollUntilContextTimeout(ctx, pause, patience, true, func(context.Context) (bool, error) {
		err = try(ctx) // which may list objects for longer than the poll lasts
		_, passing := errors.AsType[notYet](err)
		return !passing && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err), nil
	})
	return err
}

type installer struct {
	Options
	crds    crdclient.CustomResourceDefinitionInterface
	cluster *kube.Cluster
	began   time.Time
}

func (in installer) save(ctx context.Context, crd *definition) error {
	current, err := in.crds.Get(ctx, crd.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = in.crds.Create(ctx, crd, metav1.CreateOptions{FieldManager: in.FieldManager})
	case err != nil:
	case current.DeletionTimestamp != nil:
		// Waiting would not do: its objects may be held by the finalizer of the operator that waits.
		err = errors.New("it is being deleted: run without --install-crds, or use the release command, until its objects are gone")
	default:
		err = in.update(ctx, current, crd.DeepCopy())
	}
	return err
}

func (in installer) update(ctx context.Context, current, wanted *definition) error {
	losses := pruning.Find(ctx, in.cluster, current, wanted, in.Converts(wanted) || HasWebhook(current))
	if !in.AllowPruning {
		losses.KeepIn(wanted, current)
	}
	if in.KeepDescriptions {
		crdschema.KeepDescriptions(wanted, current)
	}
	current.Spec = Merged(current, wanted)
	if _, err := in.crds.Update(ctx, current, metav1.UpdateOptions{FieldManager: in.FieldManager}); err != nil || len(losses.All) == 0 {
		return err
	}
	log := in.Log.WithValues("crd", current.Name, "fields", losses.String())
	if losses.Uncounted != nil {
		log = log.WithValues("cause", losses.Uncounted.Error())
	}
	if in.AllowPruning {
		log.Info("Dropped fields from a CRD, and their values with them")
	} else {
		log.Info("Kept fields in a CRD that this build lacks, so as to lose no value", "fix", "add --allow-pruning once the values may be lost")
	}
	return nil
}

// HasWebhook reports whether a webhook converts between a CRD's versions.
func HasWebhook(crd *definition) bool {
	return crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// Merged is the wanted spec, plus the versions that objects may still be stored in,
// and the conversion settings with their CA bundle, which are not the CRD's to set.
func Merged(current, wanted *definition) apiextensionsv1.CustomResourceDefinitionSpec {
	spec := *wanted.Spec.DeepCopy()
	spec.Conversion = current.Spec.Conversion
	for _, version := range current.Spec.Versions {
		defined := slices.ContainsFunc(spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == version.Name })
		if !defined && slices.Contains(current.Status.StoredVersions, version.Name) {
			version.Storage = false
			spec.Versions = append(spec.Versions, version)
		}
	}
	return spec
}

func (in installer) checkServed(ctx context.Context, crd *definition) error {
	current, err := in.crds.Get(ctx, crd.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if apihelpers.IsCRDConditionFalse(current, apiextensionsv1.NamesAccepted) {
		clash := apihelpers.FindCRDCondition(current, apiextensionsv1.NamesAccepted)
		err := fmt.Errorf("its names clash with another CRD's (%s): change the kind, plural or short name", clash.Message)
		if time.Since(in.began) < staleFor {
			return notYet{err}
		}
		return err
	}
	if !apihelpers.IsCRDConditionTrue(current, apiextensionsv1.Established) {
		return notYet{errors.New("it is not established: see its conditions with kubectl describe")}
	}
	for _, version := range crd.Spec.Versions {
		if _, err := in.cluster.Discover(ctx, schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}); err != nil {
			return notYet{err}
		}
	}
	return nil
}
