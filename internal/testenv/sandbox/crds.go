package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
)

// InstallCRDs creates or updates the CRDs, and waits until each is established
// and each served version is in discovery and can be listed. It does not change
// its arguments.
//
// The server gives no sign of when an updated schema takes effect; it does so
// a moment after the update.
func InstallCRDs(ctx context.Context, cfg *rest.Config, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS = -1
	client, err := crdclient.NewForConfig(cfg)
	if err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	disco, err := discovery.NewDiscoveryClientForConfig(cfg)
	if err != nil {
		return fmt.Errorf("install CRDs: %w", err)
	}
	in := installer{crds: client.CustomResourceDefinitions(), discovery: disco}
	for _, crd := range crds {
		if err := in.save(ctx, crd); err != nil {
			return fmt.Errorf("install CRD %s: %w", crd.Name, err)
		}
	}
	for _, crd := range crds {
		if err := in.awaitServed(ctx, crd); err != nil {
			return fmt.Errorf("install CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

type installer struct {
	crds      crdclient.CustomResourceDefinitionInterface
	discovery *discovery.DiscoveryClient
}

func (in installer) save(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	crd = crd.DeepCopy()
	crd.ResourceVersion, crd.UID = "", "" // it may have been read from another cluster
	_, err := in.crds.Create(ctx, crd, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	backoff := retry.DefaultRetry
	backoff.Steps = 50 // the server's controllers write to a new CRD several times
	return retry.RetryOnConflict(backoff, func() error {
		current, err := in.crds.Get(ctx, crd.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		current.Labels, current.Annotations, current.Spec = crd.Labels, crd.Annotations, crd.Spec
		_, err = in.crds.Update(ctx, current, metav1.UpdateOptions{})
		return err
	})
}

func (in installer) awaitServed(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return await(ctx, func(ctx context.Context) error {
		current, err := in.crds.Get(ctx, crd.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		names := apihelpers.FindCRDCondition(current, apiextensionsv1.NamesAccepted)
		if names != nil && names.Status == apiextensionsv1.ConditionFalse {
			giveUp(errors.New("its names clash with another CRD's"))
			return errors.New(names.Message)
		}
		if !apihelpers.IsCRDConditionTrue(current, apiextensionsv1.Established) {
			return errors.New("it is not established")
		}
		for _, version := range crd.Spec.Versions {
			if !version.Served {
				continue
			}
			gv := schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}
			if err := in.checkServed(ctx, gv, crd.Spec.Names.Plural); err != nil {
				return fmt.Errorf("%s: %w", gv, err)
			}
		}
		return nil
	})
}

// checkServed asks both forms of discovery, which the server updates separately.
func (in installer) checkServed(ctx context.Context, gv schema.GroupVersion, plural string) error {
	hasResource := func(list *metav1.APIResourceList) bool {
		return list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural })
	}
	var single metav1.APIResourceList
	if err := in.discovery.RESTClient().Get().AbsPath("/apis", gv.String()).Do(ctx).Into(&single); err != nil {
		return err
	}
	_, aggregated, _, err := in.discovery.GroupsAndMaybeResources()
	if err != nil {
		return err
	}
	if !hasResource(&single) || aggregated != nil && !hasResource(aggregated[gv]) {
		return errors.New("it is not in discovery")
	}
	return in.discovery.RESTClient().Get().AbsPath("/apis", gv.String(), plural).Param("limit", "1").Do(ctx).Error()
}
