package registry

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/timer"
)

// Cause is why a handler is called, or a set of such reasons.
type Cause uint16

// The causes.
const (
	Create Cause = 1 << iota
	Update
	Delete
	Timer
	Event
	Resume
	Sync
	Daemon
	Validate
	Mutate
	Index

	// Retried are the causes whose failures are retried.
	Retried = Create | Update | Delete | Timer | Resume | Sync | Daemon
	// Stored are the causes whose progress is kept in the ledger. The others start
	// afresh in each process.
	Stored = Create | Update | Delete | Timer | Sync
	// Called are the causes that the engine calls on watched objects.
	Called = Retried | Event
	// Admission are the causes that the API server calls.
	Admission = Validate | Mutate
)

var causeNames = []string{"create", "update", "delete", "timer", "event", "resume", "sync", "daemon", "validate", "mutate", "index"}

// String names the causes. The names are stored in ledgers.
func (c Cause) String() string {
	var found []string
	for bit, name := range causeNames {
		if c == 1<<bit {
			return name
		}
		if c&(1<<bit) != 0 {
			found = append(found, name)
		}
	}
	return strings.Join(found, ", ")
}

// Handler is one registered function with its options.
type Handler struct {
	ID     string
	Cause  Cause
	Source Source
	Codec  *Codec
	Func   func(context.Context, *Call) (any, error)

	Filter Filter
	// Fields narrows an update handler to some paths.
	Fields []fieldpath.Path
	// FirstValue adds a call for the value that Fields has at creation.
	FirstValue  bool
	Transitions []Transition
	Schedule    timer.Schedule

	After    []string
	Formerly []string

	FirstDelay, MaxDelay time.Duration
	// MaxAttempts and RetryFor are zero for no limit.
	MaxAttempts int
	RetryFor    time.Duration
	Timeout     time.Duration
	BestEffort  bool
	GiveUp      func(context.Context, *Call, error)
	NoFinalizer bool
	// StopTimeout is how long delete handlers wait for a daemon to end.
	StopTimeout time.Duration

	// ResultPath is relative to status; empty is the root.
	ResultPath fieldpath.Path
	// ResultPlaced is set if the user chose ResultPath.
	ResultPlaced bool

	// Backfill has a create or field handler called for objects that were created without it.
	Backfill     bool
	Requires     []*Requirement
	Dependencies []*Dependency
	// Resource is nil unless this is the sync handler of a thing outside the cluster.
	Resource *Resource

	Review   ReviewSettings
	Limits   Limits
	Children []*Child
	Related  []*Related

	// These three are for sync handlers, and named after their options.
	WhileDeleting, WatchStatus, WatchesOnDemand bool
	// These two are for adapters' sync handlers. InMemory keeps the handler's progress
	// out of the ledger, and PlainChildren has its children made as a plain client would.
	InMemory, PlainChildren bool
	// RunsProgram is set if an adapter's handler runs a program that cannot be held to a dry run.
	RunsProgram bool
	// Hold is the delete handler that keeps the finalizer for a sync handler, or nil.
	// HoldFor leads back. A hold is never called: it is only owed or not.
	Hold, HoldFor *Handler

	scope *Scope
	// repeated names the options that have replaced an earlier one of the handler's own.
	repeated []string
}

// Limits hold calls back for the sake of something outside the cluster.
type Limits struct {
	// Concurrency and Calls are zero for no limit.
	Concurrency int
	Calls       int
	Per         time.Duration
	// TurnKey names what a call needs to itself, or is nil.
	TurnKey func(decoded any) string
}

// Transition is a condition on one side of a change to a field.
type Transition struct {
	Path fieldpath.Path
	// OnOld tests the baseline rather than the current state.
	OnOld bool
	Want  Wanted
}

// IsStored reports whether the handler's progress is kept in the ledger.
func (h *Handler) IsStored() bool { return h.Cause&Stored != 0 && !h.InMemory }

// HoldsFinalizer reports whether the handler keeps an object from going away.
func (h *Handler) HoldsFinalizer() bool { return h.Cause == Delete && !h.NoFinalizer }

// NewHandler makes a handler of this scope from the defaults and options. It
// notes any mistakes, and adds the handler to no list.
func (s *Scope) NewHandler(source Source, cause Cause, id string, options []Option) *Handler {
	h := &Handler{
		ID: id, Cause: cause, Source: cmp.Or(s.origin, source), Codec: s.Codec, scope: s, ResultPath: fieldpath.Path{id},
		FirstDelay: time.Second, MaxDelay: 5 * time.Minute, Timeout: 10 * time.Minute, StopTimeout: 30 * time.Second,
	}
	for _, option := range s.defaults {
		if option.Fits&cause != 0 {
			_ = option.OnHandler(h) // For has reported it
		}
	}
	s.causes |= cause
	h.markDefaults()
	for _, option := range options {
		if err := option.applyTo(h); err != nil {
			s.Registry.Mistake(source, "handler %q: %s: %w", id, option.Name, err)
		}
	}
	return h
}

// Add registers a handler. fn is nil if the user's function is.
func (s *Scope) Add(source Source, cause Cause, id string, fn func(context.Context, *Call) (any, error), options []Option) *Handler {
	source = cmp.Or(s.resourceSource, source)
	h := s.NewHandler(source, cause, id, options)
	if h.Func = fn; fn == nil {
		s.Registry.Mistake(source, "handler %q: its function is nil", id)
	}
	if s.resource != nil {
		s.resource(h)
	} else if h.BestEffort && h.Hold != nil {
		s.Registry.Mistake(source, "handler %q: Finalizes holds a deletion that BestEffort would let go: drop one, and call Finalized to give up", id)
	}
	s.Kind.Handlers = append(s.Kind.Handlers, h)
	s.Kind.addFinalizing(h)
	return h
}
