package handler

import (
	"errors"
	"fmt"
	"time"

	"github.com/gopf-dev/gopf/internal/registry"
)

// Option adjusts one handler or, given to [For], all of a kind's that it fits.
type Option struct{ option registry.Option }

func unwrap(opts []Option) []registry.Option {
	options := make([]registry.Option, len(opts))
	for i, opt := range opts {
		options[i] = opt.option
	}
	return options
}

func handlerOption(name string, fits registry.Cause, apply func(*registry.Handler) error) Option {
	return Option{registry.Option{Name: name, Fits: fits, OnHandler: apply}}
}

func kindOption(name string, apply func(*registry.Scope) error) Option {
	return Option{registry.Option{Name: name, OnKind: apply}}
}

func (o Option) individual() Option {
	o.option.Individual = true
	return o
}

func positive[N int | time.Duration](value N) error {
	if value <= 0 {
		return fmt.Errorf("%v is not above zero", value)
	}
	return nil
}

var errNilFunction = errors.New("its function is nil")

// takes checks that an option's function is for the kind's type.
func takes[T any](codec *registry.Codec, isNil bool) error {
	if given := registry.CodecFor[T]().Type; given != codec.Type {
		return fmt.Errorf("its function is for %s, but the kind was opened as %s", given, codec.Type)
	}
	if isNil {
		return errNilFunction
	}
	return nil
}

// After holds a handler back until the named ones have succeeded. One whose
// filters do not match the object, or that is [BestEffort] and has given up, holds
// nothing back.
func After(ids ...string) Option {
	return handlerOption("After", registry.Retried, func(h *registry.Handler) error {
		h.After = append(h.After, ids...)
		return nil
	}).individual()
}

// Formerly gives the ids that a handler had in earlier builds, oldest first, so
// that it keeps their progress and idempotency keys.
func Formerly(ids ...string) Option {
	return handlerOption("Formerly", registry.Retried, func(h *registry.Handler) error {
		h.Formerly = append(h.Formerly, ids...)
		return nil
	}).individual()
}

// Backfill has a create or field handler called once for objects that earlier builds
// created, too. It holds up no other handler of theirs, and works with [Rate]. Its
// success stays recorded. Adding it to an existing handler, or a rollback to a build
// without it, calls the handler again everywhere.
func Backfill() Option {
	return handlerOption("Backfill", registry.Create|registry.Update, func(h *registry.Handler) error {
		h.Backfill = true
		return nil
	}).individual()
}

// NoFinalizer makes a delete handler best effort: it is called if the operator
// sees the deletion, with the last known state, and never holds the object back.
func NoFinalizer() Option {
	return handlerOption("NoFinalizer", registry.Delete, func(h *registry.Handler) error {
		h.NoFinalizer = true
		return nil
	})
}

// ResultAt stores the handler's result at a path in status instead of
// "status.<id>". At "status" itself, each top-level key of the result is replaced.
func ResultAt(path string) Option {
	return handlerOption("ResultAt", registry.Called, func(h *registry.Handler) error { return h.PlaceResult(path) })
}

// StopTimeout is how long delete handlers wait for a daemon to end after its
// context has. The default is 30 seconds.
func StopTimeout(d time.Duration) Option {
	return handlerOption("StopTimeout", registry.Daemon, func(h *registry.Handler) error {
		h.StopTimeout = d
		return positive(d)
	})
}
