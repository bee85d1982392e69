package edit

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Client returns a client that also takes plain structs, as Kind.Object dresses
// them. It decodes replies into the struct, and its updates keep the fields that
// the struct does not know.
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
			return Undressed(obj, func(obj client.Object) error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return completed(ctx, c, obj, func(obj client.Object) error { return c.Update(ctx, obj, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return Undressed(obj, func(obj client.Object) error { return c.SubResource(name).Patch(ctx, obj, patch, opts...) })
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
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(plain.GroupVersionKind())
	if err := reader.Get(ctx, client.ObjectKeyFromObject(plain), stored); err != nil {
		return err
	}
	wanted, err := plain.Codec.Decode(jsondoc.Text(plain.Object))
	if err != nil {
		return err
	}
	patch, err := Patch(stored.Object, plain.Codec, func(decoded any) { reflect.ValueOf(decoded).Elem().Set(reflect.ValueOf(wanted).Elem()) })
	if err != nil {
		return err
	}
	plain.Object = jsondoc.Merge(stored.Object, patch)
	return Undressed(plain, request)
}
