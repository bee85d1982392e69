package registry

import (
	"cmp"
	"regexp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// Kind is everything registered for one version of a kind, by any number of
// calls to For. Its handlers share one ledger and take turns on an object.
type Kind struct {
	GVK    schema.GroupVersionKind
	Source Source
	// Codec is that of the first call to For.
	Codec    *Codec
	Handlers []*Handler
	Indexes  []Indexer
	Webhooks Webhooks
	// Observers are fed like Indexes.
	Observers []Observer
	// Definition is nil unless the operator defines the kind's CRD.
	Definition *Definition

	// Adapted is set if only adapters have opened the kind.
	Adapted bool
	// Namespaces, if there are any, are the patterns of all that adapters need to see of it.
	Namespaces []string

	// Required is set if other objects can require those of this kind.
	Required bool
	Guest    bool
	// Selector is nil if the API server sends every object.
	Selector  labels.Selector
	Sensitive []fieldpath.Path
	Unmatched Unmatched
}

// Unmatched says what becomes of an object that no handler matches any more.
type Unmatched int

// The choices for Unmatched.
const (
	KeepUnmatched Unmatched = iota
	Release
	CleanUpAndRelease
)

// Indexer is fed every version of every object of a kind.
type Indexer interface {
	// Put replaces what an object contributes.
	Put(key types.NamespacedName, subject Subject) error
	Remove(key types.NamespacedName)
	Reset()
}

// IsWatched reports whether the kind needs a watch.
func (k *Kind) IsWatched() bool {
	return len(k.Handlers)+len(k.Indexes)+len(k.Observers) > 0 || k.Required
}

// IsOnlyRead reports whether the operator writes nothing for the kind: no ledger, and no Event.
func (k *Kind) IsOnlyRead() bool {
	return !slices.ContainsFunc(k.Handlers, func(h *Handler) bool { return !h.InMemory })
}

// NeedsNoGet reports whether the kind is only listed and watched, which is all that
// another toolkit's operator may be allowed.
func (k *Kind) NeedsNoGet() bool { return k.Adapted && k.IsOnlyRead() }

// Has reports whether the kind has a handler for any of the causes.
func (k *Kind) Has(causes Cause) bool {
	return slices.ContainsFunc(k.Handlers, func(h *Handler) bool { return h.Cause&causes != 0 })
}

// Handler finds a handler by its id, or returns nil.
func (k *Kind) Handler(id string) *Handler {
	for _, h := range k.Handlers {
		if h.ID == id {
			return h
		}
	}
	return nil
}

// HasResultOf reports whether an object's status has a result that only one handler can have returned.
func (k *Kind) HasResultOf(h *Handler, subject Subject) bool {
	isShared := slices.ContainsFunc(k.Handlers, func(other *Handler) bool {
		return other != h && other.HoldFor == nil && other.ResultPath.Overlaps(h.ResultPath)
	})
	return !h.ResultPlaced && !isShared && subject.Field(append(fieldpath.Path{"status"}, h.ResultPath...)) != ""
}

// WatchedPaths are all the paths that the kind's handlers name.
func (k *Kind) WatchedPaths() []fieldpath.Path {
	var paths []fieldpath.Path
	for _, h := range k.Handlers {
		paths = append(paths, h.Fields...)
	}
	return paths
}

// Scope is one call to For: a kind, a Go type and default options.
type Scope struct {
	Registry *Registry
	Kind     *Kind
	Codec    *Codec
	source   Source
	// origin is set if an adapter opened the scope.
	origin   Source
	defaults []Option
	// causes are those of the handlers that were made in the scope.
	causes Cause
	// resource and resourceSource are set while AsResource runs.
	resource       func(*Handler)
	resourceSource Source
}

var kindName = regexp.MustCompile(`^[A-Z][A-Za-z0-9-]*$`)

// For opens a Scope.
func (r *Registry) For(source Source, apiVersion, kind string, codec *Codec, options []Option) *Scope {
	source = cmp.Or(r.origin, source)
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" {
		r.Mistake(source, "%q is not an apiVersion: write it as in a manifest, such as \"v1\" or \"example.com/v1\"", apiVersion)
	}
	if !kindName.MatchString(kind) {
		r.Mistake(source, "%q is not a kind: write it as in a manifest, such as \"ConfigMap\"", kind)
	}
	if err := codec.validate(); err != nil {
		r.Mistake(source, "%w", err)
	}
	gvk := version.WithKind(kind)
	codec = codec.WithSchema(func() *apiextensionsv1.JSONSchemaProps { return r.schemaOf(gvk) })
	at := slices.IndexFunc(r.Kinds, func(k *Kind) bool { return k.GVK == gvk })
	if at < 0 {
		at, r.Kinds = len(r.Kinds), append(r.Kinds, &Kind{GVK: gvk, Source: source, Codec: codec, Adapted: true})
	}
	if r.origin == "" {
		r.Kinds[at].Adapted = false
	}
	scope := &Scope{Registry: r, Kind: r.Kinds[at], Codec: codec, source: source, origin: r.origin}
	r.scopes = append(r.scopes, scope)
	for _, option := range options {
		if err := scope.addDefault(option); err != nil {
			r.Mistake(source, "%s: %s: %w", kind, option.Name, err)
		}
	}
	return scope
}
