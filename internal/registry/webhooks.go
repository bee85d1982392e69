package registry

import (
	"context"
	"errors"
	"slices"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Webhooks are the handlers of a kind that the API server calls.
type Webhooks struct {
	Reviewers []*Reviewer
	// Conversions lead from this version to others.
	Conversions []*Conversion
}

// ReviewSettings are the options that only admission handlers have.
type ReviewSettings struct {
	Operations []admissionv1.Operation
	FailOpen   bool
}

// Reviewer is a validating or mutating handler.
type Reviewer struct {
	*Handler
	Decide func(context.Context, *Review) error
}

// Review is handler.Review without its type parameter.
type Review struct {
	// Object and Old are pointers to T. Old may be nil.
	Object, Old any
	Operation   admissionv1.Operation
	DryRun      bool
	User        authenticationv1.UserInfo
	Log         logr.Logger
	Client      client.Client
	Warn        func(message string)
}

// Conversion turns one version of a kind into another.
type Conversion struct {
	Source   Source
	From, To *Scope
	// Func gets pointers to the two scopes' types.
	Func func(from, to any) error
}

// AddReviewer registers an admission handler. fn is nil if the user's function is.
func (s *Scope) AddReviewer(source Source, cause Cause, id string, fn func(context.Context, *Review) error, options []Option) {
	h := s.NewHandler(source, cause, id, options)
	if len(h.Review.Operations) == 0 {
		h.Review.Operations = []admissionv1.Operation{admissionv1.Create, admissionv1.Update}
	}
	if fn == nil {
		s.Registry.Mistake(source, "handler %q: its function is nil", id)
	}
	if err := CheckID(id); err != nil {
		s.Registry.Mistake(source, "handler %q: %w", id, err)
	}
	for _, other := range s.Kind.Webhooks.Reviewers {
		if other.ID == id {
			s.Registry.Mistake(source, "handler %q: the id is already used at %s: ids must differ within a kind", id, other.Source)
		}
	}
	s.Kind.Webhooks.Reviewers = append(s.Kind.Webhooks.Reviewers, &Reviewer{h, fn})
}

// AddConversion registers a conversion from this scope's version. fn is nil if the
// user's function is.
func (s *Scope) AddConversion(source Source, to *Scope, fn func(from, to any) error) {
	from, target := s.Kind.GVK, to.Kind.GVK
	switch {
	case fn == nil:
		s.Registry.Mistake(source, "Convert: its function is nil")
	case s.Registry != to.Registry || from.GroupKind() != target.GroupKind() || from == target:
		s.Registry.Mistake(source, "Convert: %s %s and %s %s are not two versions of one kind on one operator: open each version with For",
			from.GroupVersion(), from.Kind, target.GroupVersion(), target.Kind)
	case slices.ContainsFunc(s.Kind.Webhooks.Conversions, func(c *Conversion) bool { return c.To.Kind == to.Kind }):
		s.Registry.Mistake(source, "Convert: %s already has a conversion from %s to %s: keep one", from.Kind, from.Version, target.Version)
	default:
		s.Kind.Webhooks.Conversions = append(s.Kind.Webhooks.Conversions, &Conversion{source, s, to, fn})
	}
}

// HasWebhooks reports whether the API server has anything to call.
func (r *Registry) HasWebhooks() bool {
	return len(r.RawWebhooks)+len(r.RawConversions) > 0 || slices.ContainsFunc(r.Kinds, (*Kind).HasWebhooks)
}

// HasWebhooks reports whether the kind has admission handlers or conversions.
func (k *Kind) HasWebhooks() bool { return len(k.Webhooks.Reviewers)+len(k.Webhooks.Conversions) > 0 }

// Converted lists the kinds that have conversions.
func (r *Registry) Converted() (kinds []schema.GroupKind) {
	for _, k := range r.Kinds {
		if len(k.Webhooks.Conversions) > 0 && !slices.Contains(kinds, k.GVK.GroupKind()) {
			kinds = append(kinds, k.GVK.GroupKind())
		}
	}
	return kinds
}

// Route returns the shortest chain of conversions from k to a version.
func (k *Kind) Route(version string) (chain []*Conversion, found bool) {
	chains := map[*Kind][]*Conversion{k: nil}
	for queue := []*Kind{k}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if at.GVK.Version == version {
			return chains[at], true
		}
		for _, c := range at.Webhooks.Conversions {
			if _, seen := chains[c.To.Kind]; !seen {
				chains[c.To.Kind] = append(slices.Clip(chains[at]), c)
				queue = append(queue, c.To.Kind)
			}
		}
	}
	return nil, false
}

// ValidateConversions reports the versions that objects could not be converted between,
// and the CRDs that are converted in two ways.
func (r *Registry) ValidateConversions(plural func(schema.GroupVersionKind) string) error {
	var mistakes []error
	for _, k := range r.Kinds {
		for _, c := range k.Webhooks.Conversions {
			if crd := plural(k.GVK) + "." + k.GVK.Group; r.ConvertsRaw(crd) {
				mistakes = append(mistakes, mistake(c.Source, "Convert: %s is also converted by ServeConversion: keep one", crd))
			}
		}
	}
	converted := r.Converted()
	for _, from := range r.Kinds {
		for _, to := range r.Kinds {
			if kind := from.GVK.GroupKind(); kind != to.GVK.GroupKind() || !slices.Contains(converted, kind) {
				continue
			}
			if _, found := from.Route(to.GVK.Version); !found {
				mistakes = append(mistakes, mistake(from.Source, "nothing converts %s from %s to %s: add a handler.Convert in that direction",
					from.GVK.Kind, from.GVK.Version, to.GVK.Version))
			}
		}
	}
	return errors.Join(mistakes...)
}
