package handler

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Declare says, in a sync handler, that these children should exist. Calls add up.
// Once the handler has succeeded they are applied, and those that it declared before
// but not now are deleted: Declare() means none. If the handler fails, waits or never
// calls Declare, nothing is written or deleted. Each kind must be named with [Owns].
//
// A field of a typed child that has its zero value is left out, unless it lacks
// omitempty and the server would then default it or refuse the child. To set any other
// zero, use a pointer field or an unstructured child.
func (r *Request[T]) Declare(children ...client.Object) {
	if err := r.session().Family().Declare(children); err != nil {
		panic(err)
	}
}

// Keep is [Request.Declare] for children that must not be updated yet: one that is
// missing is made, and one that exists is left as it is.
func (r *Request[T]) Keep(children ...client.Object) {
	if err := r.session().Family().Keep(children); err != nil {
		panic(err)
	}
}

// UpToDate reports, in a sync handler, whether child exists, is not being deleted and
// needs no update to be as given. Drift does not count. With [Request.Keep], it lets
// a handler pace a rollout by rules of its own.
func (r *Request[T]) UpToDate(ctx context.Context, child client.Object) (bool, error) {
	return r.session().Family().UpToDate(ctx, child)
}

// Children returns, in a sync handler, the object's children of a kind named with
// [Owns], from the cache and in the order of their namespaces and names. It leaves
// out those that other handlers declared. C is any type that [For] would take.
func Children[C, T any](ctx context.Context, r *Request[T], apiVersion, kind string) ([]*C, error) {
	texts, err := r.session().Family().Children(ctx, schema.FromAPIVersionAndKind(apiVersion, kind))
	if err != nil {
		return nil, err
	}
	return decodeAll[C](kind, texts...)
}

func decodeAll[C any](kind string, texts ...string) ([]*C, error) {
	codec, all := registry.CodecFor[C](), make([]*C, len(texts))
	for i, text := range texts {
		decoded, err := codec.Decode(text)
		if err != nil {
			return nil, fmt.Errorf("read a %s: %w", kind, err)
		}
		all[i] = decoded.(*C)
	}
	return all, nil
}

// ParseYAML reads the objects of a YAML or JSON manifest, for Declare, Apply and
// Ensure. Each is an *unstructured.Unstructured. Set values that come from users on
// the result: put into the text, they could change its structure.
func ParseYAML(manifest []byte) ([]client.Object, error) { return registry.ParseYAML(manifest) }

// ChildOption adjusts how a kind named by [Owns] is treated.
type ChildOption struct {
	apply func(*registry.Child, *registry.Handler) error
}

// Owns names a kind that the handler makes children of, and puts it in the
// generated RBAC. For a sync handler the children are also watched, and any change
// to one calls it again. On a handler, it replaces what [For] said of the same kind.
// Options for updating and readiness act only in sync handlers; elsewhere the operator
// warns of them when it starts.
func Owns(apiVersion, kind string, opts ...ChildOption) Option {
	return handlerOption("Owns", registry.Retried, func(h *registry.Handler) error {
		gvk, err := parseKind(apiVersion, kind)
		if err != nil {
			return err
		}
		child := &registry.Child{GVK: gvk}
		for _, opt := range opts {
			if opt.apply == nil {
				return errors.New("a ChildOption is empty: make options with this package's functions")
			}
			if err := opt.apply(child, h); err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
		}
		if child.Rolling && child.Strategy == registry.OnDelete {
			return fmt.Errorf("%s has both Rolling and UpdateOnDelete: keep one", kind)
		}
		if len(child.Checks) > 0 && !child.Rolling && !child.AwaitReady {
			return fmt.Errorf("%s has a test for readiness, but nothing waits for it: add AwaitReady or Rolling", kind)
		}
		h.Own(child)
		return nil
	})
}

func parseKind(apiVersion, kind string) (schema.GroupVersionKind, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" || kind == "" || kind[0] < 'A' || kind[0] > 'Z' {
		return schema.GroupVersionKind{}, fmt.Errorf(`%q, %q is not an apiVersion and a kind: write them as in a manifest, such as "apps/v1", "Deployment"`, apiVersion, kind)
	}
	return version.WithKind(kind), nil
}

func childFlag(set func(*registry.Child)) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		set(child)
		return nil
	}}
}

// AnyNamespace allows children outside the namespaces that the operator serves.
// The operator then needs its permissions on the kind in the whole cluster.
func AnyNamespace() ChildOption {
	return childFlag(func(child *registry.Child) { child.AnyNamespace = true })
}

// Adopt takes over an existing object that has a child's name and no controller.
// It is then deleted with the parent, like any other child. A parent that was restored
// from a backup needs this to take back its children in other namespaces.
func Adopt() ChildOption {
	return childFlag(func(child *registry.Child) { child.AdoptByName = true })
}

// AdoptMatching takes over the objects in the parent's namespace that have no
// controller and match the selector which fn gives for the parent; nil selects none.
// They count as declared before, so they are deleted unless declared again. A child
// that stops matching is released, not deleted. The whole kind is then cached.
func AdoptMatching[T any](fn func(parent *T) (labels.Selector, error)) ChildOption {
	return ChildOption{func(child *registry.Child, h *registry.Handler) error {
		child.AdoptMatching = func(parent any) (labels.Selector, error) { return fn(parent.(*T)) }
		return takes[T](h.Codec, fn == nil)
	}}
}

// Inherit takes over from an earlier operator. Objects that already have the parent
// as their controller, lack this operator's label and pass accepts count as declared
// before, so they are deleted unless declared again. C is any type that [For] would
// take. The whole kind is then cached. Name the earlier operator's field managers, or
// a field that it wrote stays when it is no longer declared.
func Inherit[C any](accepts func(child *C) bool, formerManagers ...string) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		if accepts == nil {
			return errNilFunction
		}
		child.FormerManagers = formerManagers
		child.Inherit = func(text string) (accepted bool, err error) {
			defer registry.Recover("the Inherit function", &err)
			decoded, err := registry.CodecFor[C]().Decode(text)
			return err == nil && accepts(decoded.(*C)), err
		}
		return nil
	}}
}

// OnlyAtCreation sets these paths, such as "spec.replicas", when a child is made, and
// then leaves them to others, such as an autoscaler. Later applies never reset them, and
// a change to their declared values updates no child. Adding the option rolls or
// recreates nothing. A path cannot lead into a list.
func OnlyAtCreation(paths ...string) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		if err := child.SetOnlyAtCreation(paths); err != nil {
			return fmt.Errorf("OnlyAtCreation: %w", err)
		}
		return nil
	}}
}

// Recreate updates a declared child by deleting it and making it again, as kinds
// with immutable fields need.
func Recreate() ChildOption { return strategy(registry.Recreate) }

// UpdateOnDelete leaves a declared child as it is until someone else deletes it.
func UpdateOnDelete() ChildOption { return strategy(registry.OnDelete) }

func strategy(choice registry.Strategy) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		if child.Strategy != registry.InPlace && child.Strategy != choice {
			return errors.New("it has both Recreate and UpdateOnDelete: keep one")
		}
		child.Strategy = choice
		return nil
	}}
}

// Rolling updates declared children one at a time, in place or with [Recreate], and
// goes on only while all the updated ones are ready. Missing ones are made at once.
func Rolling() ChildOption { return childFlag(func(child *registry.Child) { child.Rolling = true }) }

// AwaitReady keeps a sync handler waiting, and so the parent's Ready condition
// false, until these children are ready. The handler's result is stored meanwhile.
// Unless [ReadyCondition] or [ReadyWhen] is given, the kind's own rules decide: a Job, for
// one, must have completed.
func AwaitReady() ChildOption {
	return childFlag(func(child *registry.Child) { child.AwaitReady = true })
}

// ReadyCondition counts a child as ready only if it has this condition, and not
// for an earlier generation. Tests for readiness add up.
func ReadyCondition(conditionType string, status metav1.ConditionStatus) ChildOption {
	type conditioned struct {
		Metadata struct{ Generation int64 }
		Status   struct {
			Conditions []struct {
				Type               string
				Status             metav1.ConditionStatus
				ObservedGeneration int64
			}
		}
	}
	return readyIf(fmt.Sprintf("its condition %s is not %s", conditionType, status), func(child *conditioned) bool {
		for _, c := range child.Status.Conditions {
			if c.Type == conditionType {
				return c.Status == status && (c.ObservedGeneration == 0 || c.ObservedGeneration >= child.Metadata.Generation)
			}
		}
		return false
	})
}

// ReadyWhen counts a child as ready only if isReady says so. C is any type that
// [For] would take. Tests for readiness add up.
func ReadyWhen[C any](isReady func(child *C) bool) ChildOption {
	return readyIf("it does not pass ReadyWhen", isReady)
}

func readyIf[C any](otherwise string, isReady func(*C) bool) ChildOption {
	return ChildOption{func(child *registry.Child, _ *registry.Handler) error {
		if isReady == nil {
			return errNilFunction
		}
		child.Checks = append(child.Checks, func(text string) (lacks string, err error) {
			defer registry.Recover("the ReadyWhen function", &err)
			decoded, err := registry.CodecFor[C]().Decode(text)
			if err != nil || isReady(decoded.(*C)) {
				return "", err
			}
			return otherwise, nil
		})
		return nil
	}}
}
