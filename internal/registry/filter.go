package registry

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Subject is an object as filters read it.
type Subject interface {
	Labels() map[string]string
	Annotations() map[string]string
	// Field is the JSON at a path, or "".
	Field(fieldpath.Path) string
	JSON() string
}

// Filter is the conditions, all of which an object must meet.
type Filter struct {
	Labels      []labels.Selector
	Annotations []labels.Selector
	Fields      []FieldCondition
	When        []func(decoded any) bool
	// Replaced are an earlier operator's finalizers. An object that has one matches
	// whatever the rest says.
	Replaced []string
}

// Wanted is a JSON value that a field should have. A nil Value asks for absence.
type Wanted struct {
	Value any
	// AnyValue asks only for presence.
	AnyValue bool
}

// Present is the value that asks only for a field to be there.
type Present struct{}

// FieldCondition tests the value at a path.
type FieldCondition struct {
	Path fieldpath.Path
	Want Wanted
}

// NewFieldCondition parses a path and converts a Go value to its JSON form.
func NewFieldCondition(text string, value any) (FieldCondition, error) {
	path, err := fieldpath.Parse(text)
	if err != nil {
		return FieldCondition{}, err
	}
	if _, presence := value.(Present); presence {
		return FieldCondition{path, Wanted{AnyValue: true}}, nil
	}
	decoded, err := jsondoc.Value(value)
	if err != nil {
		return FieldCondition{}, fmt.Errorf("the value for %s is not JSON: %w", path, err)
	}
	return FieldCondition{path, Wanted{Value: decoded}}, nil
}

// Accepts tests a decoded value, which is nil for an absent one.
func (w Wanted) Accepts(value any) bool {
	if w.AnyValue {
		return value != nil
	}
	return jsondoc.Equal(w.Value, value)
}

// Matches applies the filter. It decodes the object only for When, and fails if
// that does not work or the function panics.
func (f *Filter) Matches(subject Subject, codec *Codec) (matches bool, err error) {
	if len(f.Replaced) > 0 && f.replacesAny(finalizersOf(subject)) {
		return true, nil
	}
	for _, selector := range f.Labels {
		if !selector.Matches(labels.Set(subject.Labels())) {
			return false, nil
		}
	}
	for _, selector := range f.Annotations {
		if !selector.Matches(labels.Set(subject.Annotations())) {
			return false, nil
		}
	}
	for _, condition := range f.Fields {
		if !condition.Want.Accepts(jsondoc.ParseValue(subject.Field(condition.Path))) {
			return false, nil
		}
	}
	if len(f.When) == 0 {
		return true, nil
	}
	decoded, err := codec.Decode(subject.JSON())
	if err != nil {
		return false, err
	}
	defer Recover("the When filter", &err)
	for _, accepts := range f.When {
		if !accepts(decoded) {
			return false, nil
		}
	}
	return true, nil
}
