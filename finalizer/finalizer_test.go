//go:build !quick

package finalizer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gopf-dev/gopf/finalizer"
)

const ours, theirs, third = "example.com/ours", "example.com/theirs", "example.com/third"

func create(t *testing.T, name string, finalizers ...string) *corev1.ConfigMap {
	t.Helper()
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, GenerateName: "test-", Finalizers: finalizers}}
	must(t, cluster.Create(t.Context(), obj))
	return obj
}

func wantStored(t *testing.T, obj client.Object, want ...string) {
	t.Helper()
	var stored corev1.ConfigMap
	must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(obj), &stored))
	if !slices.Equal(stored.Finalizers, want) {
		t.Errorf("the server has %v, want %v", stored.Finalizers, want)
	}
}

// beforePatch returns a client that calls hook between each read and its patch.
func beforePatch(hook func()) client.Client {
	return interceptor.NewClient(cluster, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			hook()
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
}

func TestRacesLeaveOtherFinalizersAlone(t *testing.T) {
	t.Parallel()
	ctx, obj := t.Context(), create(t, "", theirs)
	rival := obj.DeepCopy()
	must(t, finalizer.Add(ctx, beforePatch(sync.OnceFunc(func() { must(t, finalizer.Add(ctx, cluster, rival, third)) })), obj, ours))
	wantStored(t, obj, theirs, third, ours)

	must(t, cluster.Delete(ctx, obj))
	must(t, finalizer.Remove(ctx, beforePatch(sync.OnceFunc(func() { must(t, finalizer.Remove(ctx, cluster, rival, theirs)) })), obj, ours))
	wantStored(t, obj, third)
}

func TestManyWriters(t *testing.T) {
	t.Parallel()
	obj := create(t, "", theirs)
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			own, name := obj.DeepCopy(), fmt.Sprintf("example.com/writer-%d", i)
			if err := errors.Join(finalizer.Add(t.Context(), cluster, own, name), finalizer.Remove(t.Context(), cluster, own, name)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	wantStored(t, obj, theirs)
}

func TestNoWriteWithoutChange(t *testing.T) {
	t.Parallel()
	obj, readOnly := create(t, "", ours), beforePatch(func() { t.Error("a patch was sent") })
	must(t, finalizer.Remove(t.Context(), readOnly, obj, theirs))
	must(t, cluster.Delete(t.Context(), obj))
	must(t, finalizer.Add(t.Context(), readOnly, obj, ours))
}

func TestStaleCopyIsNotTrusted(t *testing.T) {
	t.Parallel()
	stale := create(t, "")
	must(t, finalizer.Add(t.Context(), cluster, stale.DeepCopy(), ours))
	must(t, finalizer.Remove(t.Context(), cluster, stale, ours))
	wantStored(t, stale)
}

func TestReplacedObjectIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, knowsUID := range []bool{true, false} {
		obj := create(t, "")
		if !knowsUID {
			obj.UID = ""
		}
		replacing := beforePatch(sync.OnceFunc(func() {
			must(t, cluster.Delete(t.Context(), obj))
			create(t, obj.Name, theirs)
		}))
		if err := finalizer.Add(t.Context(), replacing, obj, ours); !errors.Is(err, finalizer.ErrReplaced) {
			t.Errorf("Add: got %v, want ErrReplaced", err)
		}
		if knowsUID {
			if err := finalizer.Remove(t.Context(), cluster, obj, theirs); !errors.Is(err, finalizer.ErrReplaced) {
				t.Errorf("Remove: got %v, want ErrReplaced", err)
			}
		}
		wantStored(t, obj, theirs)
	}
}

func TestDeletion(t *testing.T) {
	t.Parallel()
	ctx, obj := t.Context(), create(t, "", theirs)
	deleting := beforePatch(func() { must(t, cluster.Delete(ctx, obj)) })
	if err := finalizer.Add(ctx, deleting, obj, ours); !errors.Is(err, finalizer.ErrDeleting) {
		t.Errorf("got %v, want ErrDeleting", err)
	}
	must(t, finalizer.Remove(ctx, cluster, obj, theirs))
	must(t, finalizer.Remove(ctx, cluster, obj, theirs))
	if err := finalizer.Add(ctx, cluster, obj, ours); !apierrors.IsNotFound(err) {
		t.Errorf("got %v, want NotFound", err)
	}
}

func TestMetadataOnlyObject(t *testing.T) {
	t.Parallel()
	obj := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: create(t, "").ObjectMeta}
	must(t, finalizer.Add(t.Context(), cluster, obj, ours))
	must(t, finalizer.Add(t.Context(), cluster, obj, theirs))
	wantStored(t, obj, ours, theirs)
}

func TestBadName(t *testing.T) {
	t.Parallel()
	err := finalizer.Add(t.Context(), cluster, create(t, ""), "not a name")
	if err == nil || !strings.Contains(err.Error(), "example.com/cleanup") {
		t.Errorf("got %v, want an error that shows a good name", err)
	}
}
