package solo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/children"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Objects stand in for a cache.
type Objects []*unstructured.Unstructured

// List returns JSON in the order of namespaces and names. An empty namespace is all,
// and an object without one is in each.
func (all Objects) List(kind schema.GroupVersionKind, namespace string, selector labels.Selector) (texts []string) {
	for _, o := range slices.SortedFunc(slices.Values(all), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}) {
		if o.GroupVersionKind() == kind && isIn(o, namespace) && selector.Matches(labels.Set(o.GetLabels())) {
			texts = append(texts, jsondoc.Text(o.Object))
		}
	}
	return texts
}

func isIn(o *unstructured.Unstructured, namespace string) bool {
	return namespace == "" || o.GetNamespace() == "" || o.GetNamespace() == namespace
}

// Get returns JSON, or an error that passes apierrors.IsNotFound.
func (all Objects) Get(kind schema.GroupVersionKind, key types.NamespacedName) (string, error) {
	for _, o := range all {
		if o.GroupVersionKind() == kind && isIn(o, key.Namespace) && o.GetName() == key.Name {
			return jsondoc.Text(o.Object), nil
		}
	}
	return "", apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: strings.ToLower(kind.Kind)}, key.Name)
}

// Family is one call's registry.Family.
type Family struct {
	Handler           *registry.Handler
	Scheme            *runtime.Scheme
	Existing, Related Objects
	// Options and Schemas are for children.NewOffline.
	Options children.Options
	Schemas registry.Schemas

	offline *children.Offline

	mu sync.Mutex
	// Declared is nil until Declare is called.
	Applied, Declared Objects
}

// Apply is part of registry.Family.
func (f *Family) Apply(_ context.Context, child client.Object) error {
	m, err := f.offline.Read(child, f.Scheme)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Applied = append(f.Applied, m)
	return nil
}

// Ensure is part of registry.Family.
func (f *Family) Ensure(ctx context.Context, child client.Object) error {
	m, err := f.offline.Read(child, f.Scheme)
	if err != nil {
		return err
	}
	f.mu.Lock()
	stored, err := slices.Concat(f.Existing, f.Applied).Get(m.GroupVersionKind(), client.ObjectKeyFromObject(m))
	f.mu.Unlock()
	if apierrors.IsNotFound(err) {
		return f.Apply(ctx, child)
	}
	f.offline.Show(m.GroupVersionKind(), stored)
	if plain, ok := child.(*registry.Plain); ok {
		plain.Object = jsondoc.Parse(stored)
		return plain.Codec.Overwrite(plain.Value, plain.Object)
	}
	return (&registry.Codec{Type: reflect.TypeOf(child).Elem()}).Overwrite(child, jsondoc.Parse(stored))
}

func (f *Family) checkSync(what string) error {
	if f.Handler.Cause != registry.Sync {
		return fmt.Errorf("%s is for sync handlers, not %s handlers: use OnSync", what, f.Handler.Cause)
	}
	return nil
}

func (f *Family) checkOwned(kind schema.GroupVersionKind) error {
	if rules := f.Handler.Child(kind.GroupKind()); rules == nil || rules.GVK != kind {
		return fmt.Errorf("the handler does not own %s: add handler.Owns(%q, %[1]q)", kind.Kind, kind.GroupVersion())
	}
	return nil
}

// Declare is part of registry.Family.
func (f *Family) Declare(declared []client.Object) error {
	if err := f.checkSync("Declare"); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Declared == nil {
		f.Declared = Objects{}
	}
	for _, child := range declared {
		m, err := f.offline.Read(child, f.Scheme)
		if err != nil {
			return err
		}
		if err := f.checkOwned(m.GroupVersionKind()); err != nil {
			return err
		}
		f.Declared = append(f.Declared, m)
	}
	return nil
}

// Keep is part of registry.Family. Nothing is written, so it is Declare.
func (f *Family) Keep(kept []client.Object) error { return f.Declare(kept) }

// UpToDate is part of registry.Family. An existing child's values have to tell.
func (f *Family) UpToDate(_ context.Context, child client.Object) (bool, error) {
	m, err := f.offline.Read(child, f.Scheme)
	if err != nil {
		return false, err
	}
	if err := cmp.Or(f.checkSync("UpToDate"), f.checkOwned(m.GroupVersionKind())); err != nil {
		return false, err
	}
	text, err := f.Existing.Get(m.GroupVersionKind(), client.ObjectKeyFromObject(m))
	if err != nil {
		return false, client.IgnoreNotFound(err)
	}
	stored := &unstructured.Unstructured{Object: jsondoc.Parse(text)}
	standing := manifest.Without(m.Object, f.Handler.Child(m.GroupVersionKind().GroupKind()).OnlyAtCreation)
	return stored.GetDeletionTimestamp() == nil && manifest.Differences(standing, stored.Object).Count == 0, nil
}

// Children is part of registry.Family.
func (f *Family) Children(_ context.Context, kind schema.GroupVersionKind) ([]string, error) {
	if err := cmp.Or(f.checkSync("Children"), f.checkOwned(kind)); err != nil {
		return nil, err
	}
	return f.offline.Show(kind, f.Existing.List(kind, "", labels.Everything())...), nil
}

// visible is what the cache of a related kind would hold.
func (f *Family) visible(kind schema.GroupVersionKind) (Objects, error) {
	at := slices.IndexFunc(f.Handler.Related, func(r *registry.Related) bool { return r.GVK == kind })
	if at < 0 && f.Handler.WatchesOnDemand {
		return f.Related, nil
	}
	if at < 0 {
		return nil, cmp.Or(f.checkSync("Related"), fmt.Errorf("the handler does not watch %s: add handler.Watches(%q, %[1]q)", kind.Kind, kind.GroupVersion()))
	}
	selector, err := labels.Parse(f.Handler.Related[at].Selector)
	if err != nil {
		return nil, fmt.Errorf("the selector of Watches: %w", err)
	}
	return slices.DeleteFunc(slices.Clone(f.Related), func(o *unstructured.Unstructured) bool { return !selector.Matches(labels.Set(o.GetLabels())) }), nil
}

// Get is part of registry.Family.
func (f *Family) Get(kind schema.GroupVersionKind, key types.NamespacedName) (string, error) {
	objects, err := f.visible(kind)
	if err != nil {
		return "", err
	}
	text, err := objects.Get(kind, key)
	f.offline.Show(kind, text)
	return text, err
}

// List is part of registry.Family.
func (f *Family) List(kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]string, error) {
	objects, err := f.visible(kind)
	return f.offline.Show(kind, objects.List(kind, namespace, selector)...), err
}

// NoteCascade is part of registry.Family.
func (*Family) NoteCascade(context.Context) {}

// CleanUp is part of registry.Family.
func (*Family) CleanUp(context.Context) error {
	return errors.New("the clean-up of children needs a cluster")
}

// Settle is part of call.Family. What was declared is only kept.
func (*Family) Settle(context.Context) error { return nil }
