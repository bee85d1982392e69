package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/webhook/certs"
)

func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func (k *Keeper) publishConversions(ctx context.Context, material certs.Material) error {
	var problems []error
	for _, name := range k.crdNames() {
		problems = append(problems, k.publish("CRD", name, func() error { return k.publishConversion(ctx, name, material) }))
	}
	return errors.Join(problems...)
}

func (k *Keeper) publishAdmission(ctx context.Context, material certs.Material) error {
	if len(material.Authorities) == 0 { // whoever mounted the certificate keeps the bundles
		k.trusted.Store(true)
		return nil
	}
	var problems []error
	for _, wanted := range k.configurations(k.Place, material.Authorities) {
		kind := wanted.GetObjectKind().GroupVersionKind().Kind
		problems = append(problems, k.publish(kind, wanted.GetName(), func() error { return k.publishConfiguration(ctx, kind, wanted, material) }))
	}
	err := errors.Join(append(problems, k.dropLeftovers(ctx))...)
	if err == nil {
		k.trusted.Store(true)
	}
	return err
}

func (k *Keeper) publish(kind, name string, write func() error) error {
	if err := retry.OnError(retry.DefaultRetry, lostRace, write); err != nil {
		return fmt.Errorf("cannot register webhooks in the %s %s (%w)%s", kind, name, err, k.fixFor(name, err))
	}
	return nil
}

func (k *Keeper) fixFor(name string, err error) string {
	switch {
	case !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err):
		return ""
	case !k.isLocal():
		return ": " + cmp.Or(k.misnamedCRD(name), "apply the output of the manifests command")
	case apierrors.IsNotFound(err):
		return ": install it, or run with --install-crds"
	}
	return ": run as a user who may change it"
}

// dropLeftovers removes what a killed local run left of a kind that this build has none of.
func (k *Keeper) dropLeftovers(ctx context.Context) error {
	for _, kind := range []string{mutatingKind, validatingKind} {
		wanted := func(o client.Object) bool { return o.GetObjectKind().GroupVersionKind().Kind == kind }
		if !k.isLocal() || k.claimed[kind] || slices.ContainsFunc(k.configurations(k.Place, nil), wanted) {
			continue
		}
		if err := k.Client.Delete(ctx, k.blank(kind)); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return err
		}
		k.claimed[kind] = true
	}
	return nil
}

func (k *Keeper) blank(kind string) client.Object {
	var configuration client.Object = &registrationv1.ValidatingWebhookConfiguration{}
	if kind == mutatingKind {
		configuration = &registrationv1.MutatingWebhookConfiguration{}
	}
	configuration.SetName(k.configurationName(k.Place))
	return configuration
}

// ownClients are those of a configuration's webhooks that lead to this operator.
func (k *Keeper) ownClients(configuration client.Object) (clients []*registrationv1.WebhookClientConfig) {
	switch c := configuration.(type) {
	case *registrationv1.MutatingWebhookConfiguration:
		for i := range c.Webhooks {
			clients = append(clients, &c.Webhooks[i].ClientConfig)
		}
	case *registrationv1.ValidatingWebhookConfiguration:
		for i := range c.Webhooks {
			clients = append(clients, &c.Webhooks[i].ClientConfig)
		}
	}
	return slices.DeleteFunc(clients, func(c *registrationv1.WebhookClientConfig) bool { return !k.leadsHere(c.URL) })
}

// leadsHere takes a client's URL, which is nil if it names a Service.
func (k *Keeper) leadsHere(url *string) bool {
	if url == nil {
		return !k.isLocal()
	}
	return k.Place.URL != "" && strings.HasPrefix(*url, k.Place.URL+"/")
}

func (k *Keeper) publishConfiguration(ctx context.Context, kind string, wanted client.Object, material certs.Material) error {
	stored := k.blank(kind)
	err := k.Client.Get(ctx, client.ObjectKeyFromObject(stored), stored)
	// The newest local run wins, and an earlier one steps in when that has gone.
	if k.isLocal() && (apierrors.IsNotFound(err) || err == nil && (!k.claimed[kind] || k.outdated[kind] && len(k.ownClients(stored)) > 0)) {
		if wanted.SetResourceVersion(stored.GetResourceVersion()); err == nil {
			err = k.Client.Update(ctx, wanted)
		} else {
			err = k.Client.Create(ctx, wanted)
		}
		k.claimed[kind], k.outdated[kind] = err == nil, false
		return err
	}
	if err != nil {
		return err
	}
	changed := !k.isLocal() && k.mendRules(stored)
	for _, c := range k.ownClients(stored) {
		changed = k.trust(&c.CABundle, material) || changed
	}
	if !changed {
		return nil
	}
	return k.Client.Update(ctx, stored)
}

func (k *Keeper) trust(bundle *[]byte, material certs.Material) (changed bool) {
	before := *bundle
	*bundle = material.Bundle(before, k.Now())
	return !bytes.Equal(before, *bundle)
}

// converterOf is nil if the CRD names no webhook.
func converterOf(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.WebhookClientConfig {
	if c := crd.Spec.Conversion; c != nil && c.Webhook != nil {
		return c.Webhook.ClientConfig
	}
	return nil
}

func (k *Keeper) publishConversion(ctx context.Context, name string, material certs.Material) error {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := k.Client.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
		return err
	}
	switch converter := converterOf(crd); {
	case converter != nil && k.leadsHere(converter.URL):
		if !k.trust(&converter.CABundle, material) {
			return nil
		}
	case converter != nil && k.isLocal() && (converter.Service != nil || k.claimed[name]):
		if !k.claimed[name] {
			k.Log.Info("Conversion stays with the deployed operator", "crd", name)
		}
		k.claimed[name] = true
		return nil
	default:
		if converter != nil {
			k.displaced[name] = crd.Spec.Conversion
		} else {
			k.unconverted.Store(kindOf(crd), crd)
		}
		crd.Spec.Conversion = k.conversionOf(name, k.Place, material.Authorities)
	}
	err := k.Client.Update(ctx, crd)
	k.claimed[name] = err == nil
	return err
}

// withdraw undoes a local run's registrations, unless a newer run has replaced them.
func (k *Keeper) withdraw(ctx context.Context) error {
	if !k.isLocal() {
		return nil
	}
	var problems []error
	attempt := func(write func() error) {
		problems = append(problems, client.IgnoreNotFound(retry.OnError(retry.DefaultRetry, lostRace, write)))
	}
	for _, wanted := range k.configurations(k.Place, nil) {
		attempt(func() error {
			stored := k.blank(wanted.GetObjectKind().GroupVersionKind().Kind)
			if err := k.Client.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil || len(k.ownClients(stored)) == 0 {
				return err
			}
			return k.Client.Delete(ctx, stored, client.Preconditions{ResourceVersion: new(stored.GetResourceVersion())})
		})
	}
	for _, name := range k.crdNames() {
		attempt(func() error { return k.withdrawConversion(ctx, name) })
	}
	return errors.Join(problems...)
}

// withdrawConversion never leaves the CRD without a webhook. The API server would
// then pass one version off as another, and the next write would lose fields.
func (k *Keeper) withdrawConversion(ctx context.Context, name string) error {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := k.Client.Get(ctx, client.ObjectKey{Name: name}, crd); err != nil {
		return err
	}
	if converter := converterOf(crd); converter == nil || !k.leadsHere(converter.URL) {
		return nil
	}
	if crd.Spec.Conversion = k.displaced[name]; crd.Spec.Conversion == nil {
		k.Log.Info("Only the storage version can be used until the operator is back", "crd", name)
		return nil
	}
	return k.Client.Update(ctx, crd)
}
