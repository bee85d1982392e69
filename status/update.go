package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrReplaced says that the object was deleted and another has its name. The
// new object is left alone.
var ErrReplaced = errors.New("the object was deleted and another has taken its name")

// Update reads obj's status afresh, lets change edit it, and patches the status
// subresource with the difference, if there is any. change may store any value
// that encodes as JSON. If it returns an error, nothing is written.
//
// The patch holds only for the state that change saw. On a conflict change runs
// again on fresh state, for up to 30 seconds, so it should have no other effect.
// An object with another UID than obj's gives [ErrReplaced]. After a write obj
// is overwritten with the reply, as by the client's Patch.
//
// Update needs get on the resource and patch on its status. It reads the object
// as unstructured, which bypasses a manager's cache unless that was told to hold
// such objects.
func Update(ctx context.Context, c client.Client, obj client.Object, change func(Fields) error) error {
	if err := update(ctx, c, obj, change); err != nil {
		name := strings.TrimPrefix(client.ObjectKeyFromObject(obj).String(), "/")
		return fmt.Errorf("update the status of %s: %w", name, err)
	}
	return nil
}

func update(ctx context.Context, c client.Client, obj client.Object, change func(Fields) error) error {
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	uid := obj.GetUID()
	read := func() (*unstructured.Unstructured, error) {
		current := &unstructured.Unstructured{}
		current.SetGroupVersionKind(kind)
		if err := c.Get(ctx, client.ObjectKeyFromObject(obj), current); err != nil {
			return nil, err
		}
		if uid != "" && uid != current.GetUID() {
			return nil, fmt.Errorf("%w (UID %s, not %s)", ErrReplaced, current.GetUID(), uid)
		}
		uid = current.GetUID()
		return current, nil
	}
	delays := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond),
		backoff.WithMaxElapsedTime(30*time.Second),
	)
	return backoff.Retry(func() error {
		current, err := read()
		if err != nil {
			return backoff.Permanent(err)
		}
		patch, err := guardedPatch(current, change)
		if err != nil || patch == nil {
			return backoff.Permanent(err)
		}
		err = c.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch))
		if apierrors.IsConflict(err) {
			return err
		}
		if apierrors.IsNotFound(err) {
			// The server answers alike for a missing object and a missing subresource.
			if _, err = read(); err == nil {
				err = fmt.Errorf("%s has no status subresource: if it is a custom kind, add \"subresources: {status: {}}\" to its CRD", kind.Kind)
			}
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(delays, ctx))
}

// guardedPatch returns the patch that applies change to current, or nil.
func guardedPatch(current *unstructured.Unstructured, change func(Fields) error) ([]byte, error) {
	before, _ := current.Object["status"].(map[string]any)
	fields := Fields{}
	if before != nil {
		fields = runtime.DeepCopyJSON(before)
	}
	if err := change(fields); err != nil {
		return nil, err
	}
	value, err := toJSON(fields)
	if err != nil {
		return nil, fmt.Errorf("the status cannot be stored as JSON: %w", err)
	}
	after, _ := asMap(value)
	diff := Diff(before, after)
	if diff == nil {
		return nil, nil
	}
	return json.Marshal(map[string]any{
		// A custom resource's status ignores the UID; the version then guards both.
		"metadata": map[string]any{"uid": current.GetUID(), "resourceVersion": current.GetResourceVersion()},
		"status":   diff,
	})
}
