// Package writer makes every write to a watched object.
//
// Each write carries the resource version that it was worked out from, which also
// binds it to the object's UID. On a conflict the draft moves onto the server's
// state and returns ErrStale, so that the caller can plan again before it retries.
package writer

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/object"
	"github.com/gopf-dev/gopf/internal/registry"
)

var (
	// ErrStale says that nothing was lost, but the draft now has a newer base.
	ErrStale = errors.New("the object changed on the server")
	// ErrGone says that the object no longer exists.
	ErrGone = errors.New("the object no longer exists")
)

// RefusedError says that one author's changes cannot be stored. The draft has
// dropped them, and keeps the others.
type RefusedError struct {
	Author string
	Err    error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// Writer writes to the objects of one kind.
type Writer struct {
	Kind   *registry.Kind
	Parser object.Parser
	// Watched are the paths that the kind's handlers name.
	Watched []fieldpath.Path
	// Secret keeps the objects' values out of their ledgers.
	Secret bool
	// Resource returns nil while the kind is not served.
	Resource func() *kube.Resource
	Cluster  *kube.Cluster
	Now      func() time.Time
	// Warn reports a problem with an object.
	Warn func(o *object.Object, reason, message string)
	// Writes is by target and outcome.
	Writes *prometheus.CounterVec

	probing sync.Mutex
	layout  atomic.Pointer[layout]
	warned  sync.Map
}

// Observer is told of each version of an object that a request brings back.
type Observer interface {
	// Wrote gives the version that a write of ours made.
	Wrote(*object.Object)
	// Read gives the server's current version.
	Read(*object.Object)
	// HasProgress reports whether the draft's ledger holds work that is not stored.
	// If not, a ledger that someone else has stored takes its place.
	HasProgress() bool
}
