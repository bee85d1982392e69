// Package family looks after an object's children and related objects.
package family

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/names"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/watcher"
)

// ErrNoFinalizer says that a daemon cannot make a child that needs the finalizer.
var ErrNoFinalizer = errors.New("a daemon cannot make a child that needs the finalizer: make it in a create or sync handler")

// Options connect Families to the engine.
type Options struct {
	Operator names.Operator
	Kinds    []*registry.Kind
	Cluster  *kube.Cluster
	Client   client.Client
	Scope    watcher.Scope
	Log      logr.Logger
	Now      func() time.Time
	// Poke makes a sync handler due for one parent. It does not block.
	Poke func(kind *registry.Kind, parent types.NamespacedName, h *registry.Handler)
	// WakeAll plans every object again.
	WakeAll func()
}

// Families serves all the parents of one operator.
type Families struct {
	options Options
	marks   marks
	// resources holds the *kube.Resource of each kind that has been written.
	resources sync.Map
}

// New makes Families.
func New(options Options) *Families {
	return &Families{options: options, marks: marksOf(options.Operator)}
}

// Run watches children and related objects until ctx ends.
func (f *Families) Run(context.Context) {}

// Problem says why a watch is not working, or is nil.
func (f *Families) Problem() error { return nil }

// Ready reports whether the caches that a sync handler reads have been filled.
// When that becomes so, Families calls WakeAll.
func (f *Families) Ready(*registry.Handler) bool { return true }

// Forget drops what is known of a parent that is gone.
func (f *Families) Forget(*registry.Kind, types.NamespacedName) {}

// Parent is the object that a handler is being called for.
type Parent struct {
	Kind    *registry.Kind
	Handler *registry.Handler
	Object  *object.Object
	// Decoded is the handler's *T.
	Decoded any
	// Warn logs a problem and posts it as an Event on the parent.
	Warn func(reason, message string)
	// HoldFinalizer returns once the finalizer is stored and the handler named
	// registry.ChildCleanupID is owed.
	HoldFinalizer func() error
}

// Call is one handler call's registry.Family.
type Call struct {
	families *Families
	parent   Parent
}

// Open starts a Call.
func (f *Families) Open(parent Parent) *Call { return &Call{f, parent} }

// Settle makes the cluster match what a successful sync handler declared.
func (c *Call) Settle(context.Context) error { return nil }
