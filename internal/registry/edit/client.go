package edit

import (
	"context"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/status"
)

// Client returns a client that also takes plain structs, as Kind.Object dresses
// them. It decodes replies into the struct, and its updates and patches change
// only what was changed in the struct.
func Client(inner client.WithWatch) client.Client {
	return interceptor.NewClient(inner, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return Undressed(obj, func(obj client.Object) error { return c.Get(ctx, key, obj, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return Undressed(obj, func(obj client.Object) error { return c.Create(ctx, obj, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			if plain, ok := obj.(*registry.Plain); ok {
				obj = &plain.Unstructured
			}
			return c.Delete(ctx, obj, opts...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return patched(ctx, c, obj, patch, func(obj client.Object, patch client.Patch) error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return completed(ctx, c, obj, func(obj client.Object) error { return c.Update(ctx, obj, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return patched(ctx, c, obj, patch, func(obj client.Object, patch client.Patch) error {
				return c.SubResource(name).Patch(ctx, obj, patch, opts...)
			})
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			return completed(ctx, c, obj, func(obj client.Object) error { return c.SubResource(name).Update(ctx, obj, opts...) })
		},
	})
}

// Undressed calls request with obj or, for a plain struct, with its unstructured
// form, which it then decodes back into the struct.
func Undressed(obj client.Object, request func(client.Object) error) error {
	plain, ok := obj.(*registry.Plain)
	switch {
	case !ok:
		return request(obj)
	case plain.Err != nil:
		return plain.Err
	}
	if err := request(&plain.Unstructured); err != nil {
		return err
	}
	return plain.Codec.Overwrite(plain.Value, plain.Object)
}

// completed is Undressed for an update, which would erase what it does not send.
func completed(ctx context.Context, reader client.Reader, obj client.Object, request func(client.Object) error) error {
	plain, ok := obj.(*registry.Plain)
	if !ok || plain.Err != nil {
		return Undressed(obj, request)
	}
	whole, err := overStored(ctx, reader, plain)
	if err != nil {
		return err
	}
	plain.Object = whole
	return Undressed(plain, request)
}

// overStored reads an object, and returns it with the changes that a plain struct has.
func overStored(ctx context.Context, reader client.Reader, plain *registry.Plain) (jsondoc.Doc, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(plain.GroupVersionKind())
	if err := reader.Get(ctx, client.ObjectKeyFromObject(plain), stored); err != nil {
		return nil, err
	}
	wanted, err := plain.Codec.Decode(jsondoc.Text(plain.Object))
	if err != nil {
		return nil, err
	}
	_, was, err := decode(stored.Object, plain.Codec)
	if err != nil {
		return nil, err
	}
	whole, err := encode(was, wanted, plain.Codec, byValue)
	return jsondoc.Merge(stored.Object, status.Diff(stored.Object, whole)), err
}

// patched is Undressed for a patch. One from client.MergeFrom compares two encoded
// structs, so its lists and removals would change more than the caller did.
func patched(ctx context.Context, reader client.Reader, obj client.Object, patch client.Patch, request func(client.Object, client.Patch) error) error {
	plain, ok := obj.(*registry.Plain)
	if ok && plain.Err == nil && patch.Type() == types.MergePatchType && reflect.TypeOf(patch) == reflect.TypeOf(client.MergeFrom(nil)) {
		data, err := patch.Data(&plain.Unstructured)
		if err != nil {
			return err
		}
		changes := jsondoc.Parse(string(data))
		if err := retakeLossy(changes, sync.OnceValues(func() (jsondoc.Doc, error) { return overStored(ctx, reader, plain) })); err != nil {
			return err
		}
		patch = client.RawPatch(types.MergePatchType, []byte(jsondoc.Text(changes)))
	}
	return Undressed(obj, func(obj client.Object) error { return request(obj, patch) })
}

// retakeLossy replaces a patch's lists and removals by what the whole object has there.
func retakeLossy(patch jsondoc.Doc, whole func() (jsondoc.Doc, error)) error {
	for key, change := range patch {
		switch change := change.(type) {
		case jsondoc.Doc:
			if err := retakeLossy(change, sync.OnceValues(func() (jsondoc.Doc, error) {
				parent, err := whole()
				return jsondoc.Child(parent, key), err
			})); err != nil {
				return err
			}
		case []any, nil:
			parent, err := whole()
			if err != nil {
				return err
			}
			if value, present := parent[key]; present {
				patch[key] = value
			}
		}
	}
	return nil
}
