package manifest

import (
	"cmp"
	"regexp"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Schema is the part of a custom kind's schema that says what becomes of a field that
// is left out. The nil Schema says that nothing does.
type Schema struct {
	fields map[string]*Schema
	// each is for the items of a list or the values of a map.
	each *Schema

	required bool
	// empty is the zero to send for a nil slice or map.
	empty any
	// fallback is the default.
	fallback any
	// refusesZero is set if 0, "" or false is not valid, so nobody can have meant it.
	refusesZero bool
}

// Summarize keeps of a schema only the branches that lead to a default or a required field.
func Summarize(props *apiextensionsv1.JSONSchemaProps) *Schema { return summarize(props, false) }

func summarize(props *apiextensionsv1.JSONSchemaProps, required bool) *Schema {
	if props == nil {
		return nil
	}
	s := &Schema{required: required}
	for name, field := range props.Properties {
		if summary := summarize(&field, slices.Contains(props.Required, name)); summary != nil {
			if s.fields == nil {
				s.fields = map[string]*Schema{}
			}
			s.fields[name] = summary
		}
	}
	if props.Items != nil {
		s.each, s.empty = Summarize(props.Items.Schema), []any{}
	} else if props.AdditionalProperties != nil {
		s.each, s.empty = Summarize(props.AdditionalProperties.Schema), jsondoc.Doc{}
	}
	if props.Default != nil {
		s.fallback = jsondoc.ParseValue(string(props.Default.Raw))
	}
	if !required && s.fallback == nil && s.fields == nil && s.each == nil {
		return nil
	}
	s.refusesZero = refusesZero(props)
	return s
}

func refusesZero(props *apiextensionsv1.JSONSchemaProps) bool {
	isZero := func(value apiextensionsv1.JSON) bool { return isPlainZero(jsondoc.ParseValue(string(value.Raw))) }
	matches, err := regexp.MatchString(props.Pattern, "")
	return len(props.Enum) > 0 && !slices.ContainsFunc(props.Enum, isZero) ||
		props.Minimum != nil && (*props.Minimum > 0 || *props.Minimum == 0 && props.ExclusiveMinimum) ||
		props.Maximum != nil && (*props.Maximum < 0 || *props.Maximum == 0 && props.ExclusiveMaximum) ||
		props.MinLength != nil && *props.MinLength > 0 || err == nil && !matches ||
		props.Type == "string" && !slices.Contains([]string{"", "byte", "password"}, props.Format)
}

func isPlainZero(value any) bool {
	return value == "" || value == false || jsondoc.Equal(value, int64(0))
}

func (s *Schema) at(key string) *Schema {
	if s == nil {
		return nil
	}
	return cmp.Or(s.fields[key], s.each)
}

// Needed picks the zeros without which the server would default a field, or refuse the object.
func (s *Schema) Needed(zeros Zeros) Zeros { return s.needed(zeros, nil) }

// needed takes the default of the struct that the zeros are in, if it was left out.
func (s *Schema) needed(zeros Zeros, outer jsondoc.Doc) (needed Zeros) {
	for _, z := range zeros {
		known := s.at(z.key)
		if !z.dropped {
			needed = needed.through(z.key, known.needed(z.inner, nil))
			continue
		}
		field := *cmp.Or(known, &Schema{})
		if inherited := outer[z.key]; inherited != nil {
			field.fallback = inherited
		}
		missed := field.required && field.fallback == nil
		_, isStruct := z.value.(jsondoc.Doc)
		switch {
		case z.value == nil: // nil is how Go says unset, so a default stands
			z.value = field.empty
		case isStruct:
			fallback, hasDefault := field.fallback.(jsondoc.Doc)
			z.inner = known.needed(z.inner, fallback)
			missed = missed || hasDefault && len(z.inner) > 0
		case field.fallback != nil:
			missed = !jsondoc.Equal(field.fallback, z.value) && (!field.refusesZero || !isPlainZero(z.value))
		}
		if missed {
			needed = append(needed, z)
		}
	}
	return needed
}

// defaultedInBuiltIns are the fields of built-in kinds that may be zero, and are given
// another value if absent. No schema shows that, since the server's code does it. The
// types in k8s.io/api have pointers there, so this is for types of a user's own.
var defaultedInBuiltIns = []string{
	"allocateLoadBalancerNodePorts", "attachRequired", "backoffLimit", "defaultMode", "enableServiceLinks",
	"failedJobsHistoryLimit", "maxSurge", "maxUnavailable", "parallelism", "replicas", "revisionHistoryLimit",
	"successfulJobsHistoryLimit", "terminationGracePeriodSeconds",
}

// NeededByBuiltIns is Schema.Needed for a built-in kind.
func NeededByBuiltIns(zeros Zeros) Zeros { return neededByBuiltIns(zeros, 1) }

func neededByBuiltIns(zeros Zeros, depth int) (needed Zeros) {
	for _, z := range zeros {
		inBudget := z.key == "maxUnavailable" && depth == 2 // a PodDisruptionBudget's has no default
		switch {
		case !z.dropped:
			needed = needed.through(z.key, neededByBuiltIns(z.inner, depth+1))
		case z.value != nil && z.value != "" && !inBudget && slices.Contains(defaultedInBuiltIns, z.key):
			needed = append(needed, z)
		}
	}
	return needed
}
