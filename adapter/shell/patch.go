package shell

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/adapter/shell/internal/jq"
)

const deletionPatience = 20 * time.Second

// patcher carries out the operations of patch files.
type patcher struct {
	client  client.Client
	kinds   *resolver
	filters *jq.Runner
}

func newPatcher(config *rest.Config, c client.Client, filters *jq.Runner) (*patcher, error) {
	kinds, err := newResolver(config)
	return &patcher{c, kinds, filters}, err
}

// apply goes on after an operation that fails.
func (p *patcher) apply(ctx context.Context, operations []operation) error {
	var problems []error
	for i, o := range operations {
		if ctx.Err() != nil {
			return errors.Join(append(problems, ctx.Err())...)
		}
		target, _ := o.target() // checked
		what := fmt.Sprintf("%s of %s %s", o.Operation, target.GetKind(), client.ObjectKeyFromObject(target))
		if err := p.applyOne(ctx, o, target); err != nil {
			problems = append(problems, fmt.Errorf("%s, entry %d: %s: %w", patchFile, i+1, what, withoutQuotedSecret(target.GroupVersionKind(), err)))
		}
	}
	return errors.Join(problems...)
}

func (p *patcher) applyOne(ctx context.Context, o operation, target *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := p.kinds.find(target.GetAPIVersion(), target.GetKind())
	if err != nil {
		return err
	}
	if target.SetGroupVersionKind(found.kind); found.namespaced && target.GetNamespace() == "" {
		return errors.New("the kind is namespaced: give a namespace")
	}
	switch o.Operation {
	case "Create":
		return p.client.Create(ctx, target)
	case "CreateIfNotExists":
		return client.IgnoreAlreadyExists(p.client.Create(ctx, target))
	case "CreateOrUpdate":
		return p.createOrUpdate(ctx, target)
	case "Delete":
		return p.deleteAndWait(ctx, target)
	case "DeleteInBackground":
		return p.delete(ctx, target, metav1.DeletePropagationBackground)
	case "DeleteNonCascading":
		return p.delete(ctx, target, metav1.DeletePropagationOrphan)
	case "MergePatch":
		err = p.patch(ctx, target, o.subresource(), client.RawPatch(types.MergePatchType, o.MergePatch))
	case "JSONPatch":
		err = p.patch(ctx, target, o.subresource(), client.RawPatch(types.JSONPatchType, o.JSONPatch))
	case "JQPatch":
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error { return p.filter(ctx, target, o) })
	}
	if o.IgnoreMissingObject {
		return client.IgnoreNotFound(err)
	}
	return err
}

func (p *patcher) get(ctx context.Context, target *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(target.GroupVersionKind())
	return live, p.client.Get(ctx, client.ObjectKeyFromObject(target), live)
}

func (p *patcher) createOrUpdate(ctx context.Context, target *unstructured.Unstructured) error {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, lostRace, func() error {
		if target.GetName() == "" {
			return p.client.Create(ctx, target)
		}
		live, err := p.get(ctx, target)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if target.SetResourceVersion(live.GetResourceVersion()); err != nil {
			return p.client.Create(ctx, target)
		}
		return p.client.Update(ctx, target)
	})
}

func (p *patcher) delete(ctx context.Context, target *unstructured.Unstructured, policy metav1.DeletionPropagation) error {
	return client.IgnoreNotFound(p.client.Delete(ctx, target, client.PropagationPolicy(policy)))
}

func (p *patcher) deleteAndWait(ctx context.Context, target *unstructured.Unstructured) error {
	if err := p.delete(ctx, target, metav1.DeletePropagationForeground); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, deletionPatience, true, func(ctx context.Context) (bool, error) {
		live, err := p.get(ctx, target)
		return live.GetDeletionTimestamp() == nil, client.IgnoreNotFound(err) // it is gone, or a new one has its name
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("it is still there after %s: see to its finalizers, or use DeleteInBackground", deletionPatience)
	}
	return err
}

func (p *patcher) patch(ctx context.Context, target *unstructured.Unstructured, subresource string, patch client.Patch) error {
	if subresource == "" {
		return p.client.Patch(ctx, target, patch)
	}
	return p.client.SubResource(subresource).Patch(ctx, target, patch)
}

func (p *patcher) filter(ctx context.Context, target *unstructured.Unstructured, o operation) error {
	live, err := p.get(ctx, target)
	if err != nil {
		return err
	}
	text, err := live.MarshalJSON()
	if err == nil {
		text, err = p.filters.Run(ctx, o.JQFilter, text)
	}
	if err != nil {
		return withoutSecrets(live.GroupVersionKind(), err)
	}
	changed := &unstructured.Unstructured{}
	switch err := changed.UnmarshalJSON(text); {
	case err != nil || changed.GroupVersionKind() != live.GroupVersionKind() || client.ObjectKeyFromObject(changed) != client.ObjectKeyFromObject(live):
		return errors.New("jqFilter must give the whole object, with its kind and name unchanged")
	case reflect.DeepEqual(changed.Object, live.Object):
		return nil
	case o.subresource() != "":
		return p.client.SubResource(o.subresource()).Update(ctx, changed)
	}
	return p.client.Update(ctx, changed)
}
