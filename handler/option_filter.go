package handler

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/registry"
)

const filtered = registry.Called | registry.Admission | registry.Index

// Field calls an update handler only for changes at or below the paths, such as
// "spec.size", "status.phase" or `metadata.labels["app.kubernetes.io/name"]`.
func Field(paths ...string) Option {
	return handlerOption("Field", registry.Update, func(h *registry.Handler) error { return h.Watch(paths...) })
}

// Labels matches objects by their labels, in kubectl's selector syntax.
func Labels(selector string) Option {
	return handlerOption("Labels", filtered, func(h *registry.Handler) error {
		return addSelector(&h.Filter.Labels, selector)
	})
}

// Annotations matches objects by their annotations, in kubectl's selector syntax.
// For a value that the syntax cannot spell, use [FieldIs].
func Annotations(selector string) Option {
	return handlerOption("Annotations", filtered, func(h *registry.Handler) error {
		return addSelector(&h.Filter.Annotations, selector)
	})
}

func addSelector(to *[]labels.Selector, text string) error {
	selector, err := parseSelector(text)
	if err == nil {
		*to = append(*to, selector)
	}
	return err
}

func parseSelector(text string) (labels.Selector, error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a selector such as \"tier=gold,!trial\": %w", text, err)
	}
	return selector, nil
}

// When matches the objects that accepts returns true for. It is called often, so
// it should be quick and depend on nothing but the object.
func When[T any](accepts func(*T) bool) Option {
	return handlerOption("When", filtered, func(h *registry.Handler) error {
		h.Filter.When = append(h.Filter.When, func(decoded any) bool { return accepts(decoded.(*T)) })
		return takes[T](h.Codec, accepts == nil)
	})
}

// Present stands for any value in [FieldIs], [ChangedFrom] and [ChangedTo].
func Present() any { return registry.Present{} }

// FieldIs matches objects whose value at path equals value as JSON. A nil value
// matches an absent field, and [Present] any other.
func FieldIs(path string, value any) Option {
	return handlerOption("FieldIs", filtered, func(h *registry.Handler) error {
		condition, err := registry.NewFieldCondition(path, value)
		if err == nil {
			h.Filter.Fields = append(h.Filter.Fields, condition)
		}
		return err
	})
}

// ChangedFrom is [Field], but passes over changes in which the field's old value
// was not value. The value is as for [FieldIs].
func ChangedFrom(path string, value any) Option {
	return handlerOption("ChangedFrom", registry.Update, func(h *registry.Handler) error {
		return h.AddTransition(path, true, value)
	})
}

// ChangedTo is [Field], but passes over changes in which the field's new value is
// not value. The value is as for [FieldIs].
func ChangedTo(path string, value any) Option {
	return handlerOption("ChangedTo", registry.Update, func(h *registry.Handler) error {
		return h.AddTransition(path, false, value)
	})
}
