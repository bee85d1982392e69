// Package registry holds what a program has registered, free of type parameters,
// and is the contract between package handler and the engine.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Registry collects one operator's registrations and the mistakes in them.
type Registry struct {
	Kinds        []*Kind
	Hooks        []*Hook
	Dependencies []*Dependency

	RawWebhooks    []RawWebhook
	RawConversions []RawConversion

	// HasAdapter is set if the program runs another toolkit's files, whose author may write no Go.
	HasAdapter bool
	// origin is the place in such a file that is being registered, or empty.
	origin Source

	mistakes []error
	scopes   []*Scope
	reader   atomic.Pointer[Reader]
	trigger  atomic.Pointer[Trigger]
	schemas  atomic.Pointer[Schemas]
}

// Reader fetches one object's JSON from the API server.
type Reader func(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (string, error)

// Holder is something that handlers can be registered with.
type Holder interface{ registry() *Registry }

// Handle makes the struct that embeds it a Holder, without exporting a method.
type Handle struct{ held Registry }

func (h *Handle) registry() *Registry { return &h.held }

// Of returns a Holder's registry.
func Of(holder Holder) *Registry { return holder.registry() }

// Source is the file and line of a registration.
type Source string

// Caller is the Source of the call to the function that calls Caller.
func Caller() Source {
	_, file, line, _ := runtime.Caller(2)
	return Source(fmt.Sprintf("%s:%d", filepath.Base(file), line))
}

// Mistake notes a problem, for Validate to report.
func (r *Registry) Mistake(source Source, format string, args ...any) {
	r.mistakes = append(r.mistakes, mistake(cmp.Or(r.origin, source), format, args...))
}

// Adapt calls register for an adapter. Messages about what it registers name origin,
// a place in the toolkit's files, instead of the adapter's source.
func (r *Registry) Adapt(origin Source, register func()) {
	r.HasAdapter, r.origin = true, origin
	defer func() { r.origin = "" }()
	register()
}

// IsAdapted reports whether a kind is used only by way of an adapter, so that advice
// about it must not be to change Go code.
func (r *Registry) IsAdapted(kind schema.GroupVersionKind) bool {
	return r.HasAdapter && !slices.ContainsFunc(r.Kinds, func(k *Kind) bool { return k.GVK == kind && !k.Adapted })
}

func mistake(source Source, format string, args ...any) error {
	return fmt.Errorf("%s: %w", source, fmt.Errorf(format, args...))
}

// Watched returns the kinds that have a handler or an index.
func (r *Registry) Watched() []*Kind {
	return slices.DeleteFunc(slices.Clone(r.Kinds), func(k *Kind) bool { return !k.IsWatched() })
}

// Connect sets the Reader for as long as the operator runs. It reports false if
// the operator is running already.
func (r *Registry) Connect(reader Reader) (disconnect func(), ok bool) {
	return func() { r.reader.Store(nil) }, r.reader.CompareAndSwap(nil, &reader)
}

// ErrRunning refuses a second run of one operator.
var ErrRunning = errors.New("this Operator is running already: make a new one for each cluster")

// IsRunning reports whether an operator is connected.
func (r *Registry) IsRunning() bool { return r.reader.Load() != nil }

// Read fetches one object through the running operator.
func (r *Registry) Read(ctx context.Context, kind schema.GroupVersionKind, key types.NamespacedName) (string, error) {
	reader := r.reader.Load()
	if reader == nil {
		return "", errors.New("the operator is not running: call Get from a handler, or after Run has started")
	}
	return (*reader)(ctx, kind, key)
}

// Schemas gives the schema of a kind's CRD, or nil if it is not known.
type Schemas func(schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps

// UseSchemas tells the Codecs of the registered kinds where to find their schemas.
func (r *Registry) UseSchemas(schemas Schemas) { r.schemas.Store(&schemas) }

func (r *Registry) schemaOf(kind schema.GroupVersionKind) *apiextensionsv1.JSONSchemaProps {
	if schemas := r.schemas.Load(); schemas != nil {
		return (*schemas)(kind)
	}
	return nil
}

// Trigger has an object's sync handlers called and its waits ended.
type Trigger func(kind schema.GroupVersionKind, key types.NamespacedName) error

// SetTrigger is for an operator that has just connected.
func (r *Registry) SetTrigger(trigger Trigger) { r.trigger.Store(&trigger) }

// Trigger passes a trigger to the running operator.
func (r *Registry) Trigger(kind schema.GroupVersionKind, key types.NamespacedName) error {
	trigger := r.trigger.Load()
	if trigger == nil || !r.IsRunning() {
		return errors.New("the operator is not running: call Trigger after Run has started")
	}
	return (*trigger)(kind, key)
}
