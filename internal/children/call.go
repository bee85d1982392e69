package children

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Parent is the object that a handler is being called for.
type Parent struct {
	Kind    *registry.Kind
	Handler *registry.Handler
	Object  *object.Object
	// Warn logs a problem and posts it as an Event on the parent.
	Warn func(reason, message string)
	// Conceal masks secret values in the call's messages from now on.
	Conceal func(redact.Secrets)
	// HoldFinalizer returns once the finalizer is stored and the handler named
	// registry.ChildCleanupID is owed.
	HoldFinalizer func() error
}

// Call is one handler call's registry.Family.
type Call struct {
	families *Families
	parent   Parent
	// follower is nil unless the handler is a sync handler.
	follower *follower
	// essence is a hash of the parent's, which each write to a child needs.
	essence func() uint64
	// looked is set once the handler has read its children, and wrote once one has changed.
	looked, wrote atomic.Bool

	// mu guards what the handler's goroutines may add.
	mu sync.Mutex
	// declared is nil until Declare is called.
	declared   []declaration
	unreadable []error
	// claimed holds the kinds whose adoption by selector is done.
	claimed []*registry.Child
}

// Open starts a Call. For a sync handler it ends the last call's subscriptions.
func (f *Families) Open(parent Parent) *Call {
	c := &Call{families: f, parent: parent}
	if parent.Handler.Cause == registry.Sync {
		c.follower = f.follow(parent)
		c.essence = sync.OnceValue(func() uint64 { return maphash.String(seed, parent.Object.Essence()) })
		c.warnOfPace()
	}
	return c
}
