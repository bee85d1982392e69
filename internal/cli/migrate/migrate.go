// Package migrate has the API server store every object of a custom kind in its storage
// version, and only then strikes the other versions from the CRD's storedVersions. It keeps
// no state: writing an object that has moved changes nothing.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/cli/progress"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/crdinstall"
	"github.com/gopf-dev/gopf/internal/deploy/pruning"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/operator"
)

const (
	writesAtOnce = 8
	maxNamed     = 10
	// lag is how long an API server may go on storing a CRD's former storage version.
	lag = 5 * time.Second
)

type definition = apiextensionsv1.CustomResourceDefinition

// Migration has what it takes to migrate a kind.
type Migration struct {
	Operator *operator.Operator
	Config   *rest.Config
	Cluster  *kube.Cluster
	Progress *progress.Bar
}

// Result is what a migration has done.
type Result struct {
	Storage string
	// Retired are the versions that no longer hold objects.
	Retired []string
	Objects int
}

// Run migrates the objects in every namespace, whichever the operator serves.
func (m Migration) Run(ctx context.Context, kind schema.GroupVersionKind) (done Result, err error) {
	if kube.IsBuiltIn(kind.Group) {
		return done, fmt.Errorf("%s is built in, and migrate is for custom kinds", kind.Kind)
	}
	resource, err := m.Cluster.Discover(ctx, kind)
	if err != nil {
		return done, err
	}
	apis, err := crdclient.NewForConfig(m.Config)
	if err != nil {
		return done, err
	}
	crds := apis.CustomResourceDefinitions()
	crd, err := crds.Get(ctx, resource.Plural+"."+kind.Group, metav1.GetOptions{})
	if err != nil {
		return done, fmt.Errorf("read the CRD: %w", err)
	}
	done.Storage = pruning.StorageOf(crd)
	done.Retired = slices.DeleteFunc(slices.Clone(crd.Status.StoredVersions), func(version string) bool { return version == done.Storage })
	if err := m.checkSafe(ctx, crd, done); err != nil || len(done.Retired) == 0 {
		return done, err
	}
	if apihelpers.HasServedCRDVersion(crd, done.Storage) { // which spares each object two conversions
		resource = resource.InVersion(done.Storage)
	}
	m.awaitServers(ctx, crd)
	if done.Objects, err = m.rewrite(ctx, resource, done); err == nil {
		err = trim(ctx, crds, crd)
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted: migrate again to finish")
	}
	return done, err
}

// checkSafe refuses a move that is not the one this build expects, or that would lose values for good.
func (m Migration) checkSafe(ctx context.Context, crd *definition, move Result) error {
	defined, _ := m.Operator.CRDs() // validated
	for _, own := range defined {
		if own.Name == crd.Name && pruning.StorageOf(own) != move.Storage {
			return fmt.Errorf("the cluster stores %s, and this build's CRD stores %s: deploy the build first", move.Storage, pruning.StorageOf(own))
		}
	}
	if crdinstall.HasWebhook(crd) || len(move.Retired) == 0 {
		return nil
	}
	if m.Operator.Converts(crd) {
		return errors.New("the CRD names no conversion webhook yet, so objects would not be converted: run the operator first")
	}
	var losses pruning.Losses
	for _, version := range move.Retired {
		losses.Add(ctx, m.Cluster, crd, version, crd, move.Storage)
	}
	if len(losses.All) > 0 {
		return errors.Join(fmt.Errorf("nothing converts between the versions, so the move would prune %s: add handler.Convert, or those fields", losses), losses.Uncounted)
	}
	return nil
}

func (m Migration) awaitServers(ctx context.Context, crd *definition) {
	var wait time.Duration
	for _, write := range crd.ManagedFields {
		if write.Time != nil {
			wait = max(wait, write.Time.Add(lag).Sub(m.Operator.Now()))
		}
	}
	select {
	case <-ctx.Done():
	case <-time.After(min(wait, lag)):
	}
}

// rewrite lists first, since a listing that waits for writes may expire. One object that
// fails does not keep the others from moving.
func (m Migration) rewrite(ctx context.Context, resource *kube.Resource, move Result) (objects int, err error) {
	defer m.Progress.End()
	var keys []types.NamespacedName
	m.Progress.Begin("Reading "+resource.Plural, 0)
	err = resource.Each(ctx, metav1.NamespaceAll, object.Parser{Kind: resource.Kind}, func(o *object.Object) {
		m.Progress.Step()
		keys = append(keys, types.NamespacedName{Namespace: strings.Clone(o.Namespace), Name: strings.Clone(o.Name)})
	})
	if err != nil {
		return 0, fmt.Errorf("list %s: %w", resource.Plural, err)
	}
	m.Progress.Begin("Moving "+resource.Plural, len(keys))
	failures := make([]error, len(keys))
	var writers errgroup.Group
	writers.SetLimit(writesAtOnce)
	for i, key := range keys {
		writers.Go(func() error {
			defer m.Progress.Step()
			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return move.rewriteOne(ctx, resource, key) })
			if client.IgnoreNotFound(err) != nil {
				failures[i] = fmt.Errorf("%s: %w", strings.TrimPrefix(key.String(), "/"), err)
			}
			return nil
		})
	}
	_ = writers.Wait() // none fails
	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) > 0 {
		summary := fmt.Errorf("%d of %d objects did not move, so storedVersions stays as it is: mend them, and migrate again", len(failures), len(keys))
		return 0, errors.Join(append(failures[:min(len(failures), maxNamed)], summary)...)
	}
	return len(keys), nil
}

// rewriteOne sends a patch that changes no value, which the server stores if the encoding
// differs. Managed fields move too: one entry in a version that is gone fails every later apply.
func (move Result) rewriteOne(ctx context.Context, resource *kube.Resource, key types.NamespacedName) error {
	text, err := resource.Get(ctx, key)
	if err != nil {
		return err
	}
	stored, patch := &unstructured.Unstructured{Object: jsondoc.Parse(text)}, jsondoc.Doc{}
	entries := stored.GetManagedFields()
	for i, entry := range entries {
		if slices.Contains(move.Retired, path.Base(entry.APIVersion)) {
			entries[i].APIVersion = resource.InVersion(move.Storage).Kind.GroupVersion().String()
			patch["metadata"] = jsondoc.Doc{"resourceVersion": stored.GetResourceVersion(), "managedFields": entries}
		}
	}
	_, err = resource.Patch(ctx, kube.Patch{Key: key, Body: jsondoc.Text(patch), OnlyMetadata: true}, object.Parser{Kind: resource.Kind})
	return err
}

// trim goes by the generation, since a storage version that came and went would not show otherwise.
func trim(ctx context.Context, crds crdclient.CustomResourceDefinitionInterface, began *definition) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		crd, err := crds.Get(ctx, began.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if crd.UID != began.UID || crd.Generation != began.Generation {
			return errors.New("the CRD has changed meanwhile: migrate again")
		}
		crd.Status.StoredVersions = []string{pruning.StorageOf(crd)}
		_, err = crds.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("trim storedVersions: %w", err)
	}
	return nil
}
