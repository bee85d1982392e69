package pruning

import (
	"maps"
	"slices"
)

// anything is the schema of a value that is kept whole.
func anything() props { return props{XPreserveUnknownFields: new(true)} }

func keepsUnknown(s *props) bool { return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields }

// below is the schema that s names for a step, or nil.
func below(s *props, at step) *props {
	if field, declared := s.Properties[at.key]; declared && at.each == "" {
		return &field
	}
	switch {
	case at == items && s.Items != nil:
		return s.Items.Schema
	case at != items && s.AdditionalProperties != nil:
		return s.AdditionalProperties.Schema
	}
	return nil
}

// Keep widens wanted so that it keeps a field. The field has its rules and its default
// from current, if that declares it, and is not required.
func Keep(wanted, current *props, field Field) {
	first, holder := field[0], "object"
	if first == items {
		holder = "array"
	}
	if current == nil {
		current = &props{}
	}
	old, wasDeclared := current.Properties[first.key]
	switch next := below(wanted, first); {
	case wanted.Type != holder: // the type has changed, so it has to take both
		*wanted = anything()
	case next != nil && len(field) > 1:
		Keep(next, below(current, first), field[1:])
		if _, declared := wanted.Properties[first.key]; declared {
			wanted.Properties[first.key] = *next
		}
	case next != nil:
	case wasDeclared:
		if wanted.Properties == nil {
			wanted.Properties = map[string]props{}
		}
		wanted.Properties[first.key] = *old.DeepCopy()
	default:
		wanted.XPreserveUnknownFields = new(true)
	}
}

// narrowing is what two schemas alone say of the values that one keeps and the other prunes.
type narrowing struct {
	fields []Field
	// unsure is set if a field that could hold anything has become a scalar. That loses
	// a value only if an object is stored there.
	unsure bool
}

func (n *narrowing) compare(current, wanted *props, at Field) {
	untyped := current.Type == "" && keepsUnknown(current)
	switch {
	case wanted.Type == "" && keepsUnknown(wanted):
	case wanted.Type == "object" && (current.Type == "object" || untyped):
		n.compareObjects(current, wanted, at)
	case wanted.Type == "array" && (current.Type == "array" || untyped):
		n.compareBelow(current, wanted, at, items)
	case untyped:
		n.unsure = true
	case current.Type == "object":
		n.fields = append(n.fields, at.child(values))
	case current.Type == "array" && current.Items != nil && current.Items.Schema != nil:
		n.compare(current.Items.Schema, &props{}, at.child(items))
	}
}

func (n *narrowing) compareObjects(current, wanted *props, at Field) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(current.Properties)), maps.Keys(wanted.Properties))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if isResource := len(at) == 0 || wanted.XEmbeddedResource; !isResource || key != "apiVersion" && key != "kind" && key != "metadata" {
			n.compareBelow(current, wanted, at, step{key: key})
		}
	}
	n.compareBelow(current, wanted, at, values)
}

func (n *narrowing) compareBelow(current, wanted *props, at Field, s step) {
	was, now := below(current, s), below(wanted, s)
	if was == nil && keepsUnknown(current) {
		was = new(anything())
	}
	switch {
	case was == nil:
	case now != nil:
		n.compare(was, now, at.child(s))
	case !keepsUnknown(wanted):
		n.fields = append(n.fields, at.child(s))
	}
}
