package finalizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	// ErrReplaced says that the object was deleted and another has its name.
	// The new object is left alone.
	ErrReplaced = errors.New("the object was deleted and another has taken its name")

	// ErrDeleting says that the object is being deleted, so the server accepts
	// no new finalizer. Create nothing that would need cleaning up.
	ErrDeleting = errors.New("the object is being deleted and takes no new finalizer")
)

// Add stores the finalizer name, such as "example.com/cleanup", on obj.
//
// The error wraps [ErrReplaced] or [ErrDeleting] where they apply. On success
// obj has the server's finalizers; if there was a write, obj is overwritten with
// the reply, as by the client's Patch.
func Add(ctx context.Context, c client.Client, obj client.Object, name string) error {
	if problems := validation.IsQualifiedName(name); len(problems) > 0 {
		return fmt.Errorf(`add finalizer %q: use a name like "example.com/cleanup": %s`, name, strings.Join(problems, "; "))
	}
	err := update(ctx, c, obj, func(current client.Object) ([]string, error) {
		if current.GetDeletionTimestamp() != nil && !slices.Contains(current.GetFinalizers(), name) {
			return nil, ErrDeleting
		}
		return With(current.GetFinalizers(), name), nil
	})
	if err != nil {
		return fmt.Errorf("add finalizer %q to %s: %w", name, describe(obj), err)
	}
	return nil
}

// Remove takes the finalizer name off obj. An object that is gone already is no
// error, but one that was replaced gives [ErrReplaced]. obj changes as in [Add].
func Remove(ctx context.Context, c client.Client, obj client.Object, name string) error {
	err := update(ctx, c, obj, func(current client.Object) ([]string, error) {
		return Without(current.GetFinalizers(), name), nil
	})
	if apierrors.IsNotFound(err) {
		obj.SetFinalizers(nil)
	} else if err != nil {
		return fmt.Errorf("remove finalizer %q from %s: %w", name, describe(obj), err)
	}
	return nil
}

// update stores the finalizers that decide picks for the object's fresh state.
func update(ctx context.Context, c client.Client, obj client.Object, decide func(current client.Object) ([]string, error)) error {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	uid := obj.GetUID()
	return retryConflicts(ctx, func() error {
		current := &unstructured.Unstructured{}
		current.SetGroupVersionKind(kind)
		if err := c.Get(ctx, client.ObjectKeyFromObject(obj), current); err != nil {
			return err
		}
		if uid != "" && uid != current.GetUID() {
			return fmt.Errorf("%w (UID %s, not %s)", ErrReplaced, current.GetUID(), uid)
		}
		uid = current.GetUID()
		wanted, err := decide(current)
		if err != nil {
			return err
		}
		if !slices.Equal(wanted, current.GetFinalizers()) {
			patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
				"uid": uid, "resourceVersion": current.GetResourceVersion(), "finalizers": wanted,
			}})
			if err != nil {
				return err
			}
			if err := c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch)); err != nil {
				return err
			}
		}
		obj.SetFinalizers(wanted)
		return nil
	})
}

func retryConflicts(ctx context.Context, attempt func() error) error {
	delays := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond),
		backoff.WithMaxElapsedTime(30*time.Second),
	)
	return backoff.Retry(func() error {
		err := attempt()
		if apierrors.IsConflict(err) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(delays, ctx))
}

func describe(obj client.Object) string {
	return strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
}
