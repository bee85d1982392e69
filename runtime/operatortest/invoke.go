package operatortest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/engine/call"
	"github.com/gopf-dev/gopf/internal/engine/plan"
	"github.com/gopf-dev/gopf/internal/engine/solo"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/runtime"
)

// Input is what [Invoke] gives a handler. Only Object is required.
type Input[T any] struct {
	Object *T
	// Old is for an update handler, whose Diff is worked out from it.
	Old *T
	// Event is for an event handler.
	Event watch.EventType
	// Attempt is 1 if it is zero.
	Attempt int
	// Children exist already, for handler.Children and Ensure. Related are for
	// handler.Related, Kind.Get and indexes. Both take what [Env.Apply] takes.
	Children, Related []metav1.Object
	// Client is the request's. By default each use of it fails.
	Client client.Client
}

// Outcome is what came of a call by [Invoke].
type Outcome[T any] struct {
	// Result is what the handler returned, or last gave to SetResult.
	Result any
	// Err is its error or panic. Permanent is set if that came from handler.Permanent,
	// Waits if from handler.Wait, and Delay is the time until the call that it asked for.
	Err              error
	Permanent, Waits bool
	Delay            time.Duration
	// Object is a copy of the input, with the edits, conditions and result.
	Object *T
	// Conditions are those of Object, even if T has no field for them.
	Conditions []metav1.Condition
	// Applied holds the children that Apply wrote and Ensure created. Declared is nil
	// if Declare was not called. They lack the namespace and owner that an operator adds.
	Applied, Declared []*unstructured.Unstructured
	// Events has "type reason message" for each call of Eventf.
	Events []string
	// Finalized is set if the handler called Request.Finalized.
	Finalized bool
}

// Invoke calls one handler once, with no cluster, whatever its filters say. The
// handler is the one with this id on a kind of type T. The error is for a call that
// could not be made; the handler's own is in the Outcome.
//
// A zero field of Input.Object or Input.Old gets the value of its default tag. For an
// outside resource the call is the first look of an object that has made nothing, and
// Outcome.Result is the thing's state.
func Invoke[T any](ctx context.Context, newOperator func() *runtime.Operator, id string, in Input[T]) (out Outcome[T], err error) {
	op := operator.Of(newOperator())
	if err := op.Validate(); err != nil {
		return out, err
	}
	kind, h, err := findHandler(op.Registry, id, reflect.TypeFor[T]())
	if err != nil {
		return out, err
	}
	if in.Object == nil {
		return out, errors.New("Input.Object is nil: give the object to call the handler on")
	}
	seen, err := parse(op, kind.GVK, in.Object)
	if err != nil {
		return out, err
	}
	family, err := newFamily(op, h, seen, in.Children, in.Related)
	if err != nil {
		return out, err
	}
	var old *object.Object
	if in.Old != nil {
		if old, err = parse(op, kind.GVK, in.Old); err != nil {
			return out, err
		}
	}
	planned := plan.KindOf(op.Name, kind)
	start, err := plan.Rehearse(planned, h, plan.Start{Object: seen, Event: in.Event, Number: cmp.Or(in.Attempt, 1), Started: time.Now()}, old)
	if err != nil {
		return out, err
	}
	setting := &call.Setting{Kind: planned.Kind, Log: logr.FromContextOrDiscard(ctx), Client: in.Client, Now: time.Now}
	if setting.Client == nil {
		if setting.Client, err = client.New(solo.NoCluster(), client.Options{Scheme: family.Scheme}); err != nil {
			return out, err
		}
	}
	host := solo.NewHost(seen, family, setting.Now)
	c := call.New(ctx, setting, host, start)
	ended := c.Run()
	out = Outcome[T]{
		Result: c.LastResult(), Err: cmp.Or(ended.Err, host.Store(ended.Changes)), Delay: ended.Resync, Finalized: ended.Finalized,
		Applied: family.Applied, Declared: family.Declared, Events: host.Events,
	}
	err = out.complete(h, host.Latest())
	return out, err
}

func findHandler(registered *registry.Registry, id string, t reflect.Type) (kind *registry.Kind, h *registry.Handler, err error) {
	var ids []string
	for _, candidate := range registered.Kinds {
		for _, other := range candidate.Handlers {
			if other.Codec.Type != t || other.ID == registry.ChildCleanupID || other.HoldFor != nil {
				continue
			}
			if ids = append(ids, other.ID); other.ID != id {
				continue
			}
			if h != nil {
				return nil, nil, fmt.Errorf("both %s and %s have a handler %q for %s: give Invoke an operator with only one", kind.GVK.Kind, candidate.GVK.Kind, id, t)
			}
			kind, h = candidate, other
		}
	}
	if h == nil {
		return nil, nil, fmt.Errorf("the operator has no handler %q for %s: it has %q", id, t, ids)
	}
	return kind, h, nil
}

// parse fills in what the API server gives every object.
func parse(op *operator.Operator, kind schema.GroupVersionKind, value any) (*object.Object, error) {
	doc, err := jsondoc.From(value)
	if err != nil {
		return nil, err
	}
	crdschema.FillDefaults(doc, value)
	doc["apiVersion"], doc["kind"] = kind.GroupVersion().String(), kind.Kind
	for key, otherwise := range map[string]string{"name": "test", "uid": "00000000-0000-0000-0000-000000000000", "resourceVersion": "1"} {
		if text, _ := jsondoc.Child(doc, "metadata")[key].(string); text == "" {
			fieldpath.Path{"metadata", key}.Set(doc, otherwise)
		}
	}
	return object.Parser{Operator: op.Name, Kind: kind}.Parse(jsondoc.Text(doc))
}

// newFamily also puts the related objects where Kind.Get and the indexes find them.
func newFamily(op *operator.Operator, h *registry.Handler, seen *object.Object, children, related []metav1.Object) (f *solo.Family, err error) {
	f = &solo.Family{Handler: h, Schemas: op.DefinedSchemas()}
	f.Options.Operator, f.Options.Kinds = op.Name, op.Registry.Kinds
	op.Registry.UseSchemas(f.Schemas)
	if f.Scheme, err = op.NewScheme(); err != nil {
		return nil, err
	}
	if f.Existing, err = allUnstructured(children, op.Registry, f.Scheme); err != nil {
		return nil, err
	}
	if f.Related, err = allUnstructured(related, op.Registry, f.Scheme); err != nil {
		return nil, err
	}
	all := append(solo.Objects{{Object: seen.Doc()}}, f.Related...)
	op.Registry.Connect(func(_ context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (string, error) {
		return all.Get(kind, key)
	})
	for _, kind := range op.Registry.Kinds {
		for _, o := range all {
			if o.GroupVersionKind() != kind.GVK {
				continue
			}
			parsed, err := parse(op, kind.GVK, o)
			for _, index := range kind.Indexes {
				if err == nil {
					err = index.Put(parsed.Key(), parsed)
				}
			}
			if err != nil {
				return nil, fmt.Errorf("index %s %s: %w", o.GetKind(), o.GetName(), err)
			}
		}
	}
	return f, nil
}

func allUnstructured(objects []metav1.Object, registered *registry.Registry, scheme *k8sruntime.Scheme) (all solo.Objects, err error) {
	for _, o := range objects {
		converted, err := toUnstructured(o, registered, scheme)
		if err != nil {
			return nil, err
		}
		all = append(all, converted)
	}
	return all, nil
}

// complete fills in what follows from the error and from the object after the call.
func (out *Outcome[T]) complete(h *registry.Handler, after *object.Object) error {
	_, out.Permanent = errors.AsType[*registry.PermanentError](out.Err)
	if wait, ok := errors.AsType[*registry.WaitError](out.Err); ok {
		out.Waits, out.Delay = true, wait.Delay
	} else if delayed, ok := errors.AsType[*registry.DelayError](out.Err); ok {
		out.Delay = delayed.Delay
	}
	if withConditions, err := registry.CodecFor[conditioned]().Decode(after.JSON()); err == nil { // a kind may have conditions of another shape
		out.Conditions = withConditions.(*conditioned).Status.Conditions
	}
	decoded, err := h.Codec.Decode(after.JSON())
	if err != nil {
		return fmt.Errorf("after the call, %w", err)
	}
	out.Object = decoded.(*T)
	return nil
}

type conditioned struct {
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}
