package registry

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Call is one call of a handler: handler.Request without its type parameter.
type Call struct {
	Handler *Handler
	// Object and Old are pointers to T. Old may be nil.
	Object, Old any
	Diff        []Change
	Event       watch.EventType
	Attempt     int
	Started     time.Time
	Log         logr.Logger
	Client      client.Client
	Session     Session
	// Finalized is set by the handler, to end its Hold if the call succeeds.
	Finalized bool
	// OnSuccess, if set, is called last, once nothing but a write to the object can fail the call.
	OnSuccess func()
}

// Change is one difference between two states.
type Change struct {
	Path     string
	Old, New any
}

// Touches reports whether any change is at, above or below a path. The empty path is
// the whole object. Lists are compared whole, so a path into one stands for the list.
func Touches(changes []Change, text string) bool {
	var path fieldpath.Path
	if text != "" {
		var err error
		path, err = fieldpath.Parse(text)
		if intoList, ok := errors.AsType[*fieldpath.ListError](err); ok {
			path = intoList.List
		} else if err != nil {
			return false
		}
	}
	return slices.ContainsFunc(changes, func(change Change) bool {
		changed, err := fieldpath.Parse(change.Path)
		return change.Path == "" || err == nil && changed.Overlaps(path)
	})
}

// Session is what a running handler can ask of the engine.
type Session interface {
	// Edit changes the stored object, and shows the change in visible, a *T.
	Edit(visible any, change func(decoded any))
	SetCondition(metav1.Condition)
	SetResult(result any)
	Save(context.Context) error
	// Latest decodes the newest known state into a new *T.
	Latest() (any, error)
	Event(eventType, reason, message string)
	Redact(values []string)
	IdempotencyKey() string
	// Step returns the stored value of a step, running it first if there is none.
	Step(ctx context.Context, id string, run func() (json.RawMessage, error)) (json.RawMessage, error)
	// Memo returns the object's pointer to a value of the given type.
	Memo(reflect.Type) any
	// Family is the call's access to children and related objects.
	Family() Family
	Follow(client.Object) error
	ResyncAfter(time.Duration)
	Config() *rest.Config
	Now() time.Time
	ResourceSession
}

// Plain is a user's struct dressed as a client.Object.
type Plain struct {
	unstructured.Unstructured
	// Value is the *T that it was made from, and that replies are decoded into.
	Value any
	Codec *Codec
	// Err is set if Value could not be encoded.
	Err error
}

// NewPlain dresses a *T.
func NewPlain(value any, codec *Codec, kind schema.GroupVersionKind) *Plain {
	doc, err := codec.Encode(value)
	plain := &Plain{Value: value, Codec: codec, Err: err}
	plain.Object = jsondoc.Merge(nil, doc)
	plain.SetGroupVersionKind(kind)
	return plain
}
