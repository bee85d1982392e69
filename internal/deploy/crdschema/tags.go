package crdschema

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// tagSet is a field's schema tags by key.
type tagSet map[string]string

var (
	tagPair = regexp.MustCompile(`^([^\s:"]+):("(?:[^"\\]|\\.)*")`)
	ruleKey = regexp.MustCompile(`^(rule|message)[0-9]*$`)

	plainKeys = []string{"default", "description", "enum", "format", "immutable", "listMapKeys", "listType", "max", "min", "pattern", "required"}

	// nearMisses maps names known from OpenAPI and kubebuilder, in lower case, to ours.
	nearMisses = map[string]string{
		"minimum": "min", "minlength": "min", "minitems": "min", "minproperties": "min",
		"maximum": "max", "maxlength": "max", "maxitems": "max", "maxproperties": "max",
		"listtype": "listType", "listmapkey": "listMapKeys", "listmapkeys": "listMapKeys", "rules": "rule",
	}
)

// readTags parses tag by itself because reflect passes over, in silence, a
// value with a bad escape, a repeated key, and all that follows a syntax error.
func (w *walker) readTags(tag reflect.StructTag, at place) tagSet {
	tags := tagSet{}
	for rest := strings.Trim(string(tag), " "); rest != ""; {
		pair := tagPair.FindStringSubmatch(rest)
		if pair == nil {
			w.reportf(at, `the tag is malformed at %#q: write key:"value" pairs with spaces between them`, rest)
			break
		}
		rest = strings.TrimLeft(rest[len(pair[0]):], " ")
		key := pair[1]
		if !slices.Contains(plainKeys, key) && !ruleKey.MatchString(key) {
			if ours, near := nearMisses[strings.ToLower(key)]; near {
				w.reportf(at, "there is no %s tag: use %s", key, ours)
			}
			continue
		}
		value, err := strconv.Unquote(pair[2])
		_, repeated := tags[key]
		switch {
		case err != nil:
			w.reportf(at, `%s has a bad escape: write each backslash as \\`, pair[0])
		case repeated && ruleKey.MatchString(key):
			w.reportf(at, "the %s tag is repeated: number further rules, as in rule2 and message2", key)
		case repeated:
			w.reportf(at, "the %s tag is repeated: keep one", key)
		default:
			tags[key] = value
		}
	}
	return tags
}

func (w *walker) flag(tags tagSet, key string, at place) bool {
	value, found := tags[key]
	if found && value != "true" && value != "false" {
		w.reportf(at, `%s:%q is not a boolean: write "true" or "false"`, key, value)
	}
	return value == "true"
}

// applyTags applies the tags that concern only the field's own schema.
func (w *walker) applyTags(s *props, t reflect.Type, tags tagSet, at place) {
	apply := func(key string, change func(value string) error) {
		if value, found := tags[key]; found {
			if err := change(value); err != nil {
				w.reportf(at, "%s:%q: %v", key, value, err)
			}
		}
	}
	leaf, leafType := innermost(s, t)
	apply("description", func(value string) error { s.Description = value; return nil })
	apply("min", func(value string) error { return setBound(s, t, value, lower) })
	apply("max", func(value string) error { return setBound(s, t, value, upper) })
	apply("pattern", func(value string) error { return setPattern(leaf, value) })
	apply("format", func(value string) error { return setFormat(leaf, value) })
	apply("enum", func(value string) error { return setEnum(leaf, leafType, value) })
	apply("listMapKeys", func(value string) error { return setListMapKeys(s, value) })
	apply("listType", func(value string) error { return setListType(s, value, at.keyed) })
	apply("default", func(value string) error { return setDefault(s, t, value) })
	w.applyRules(s, tags, at)
}

// applyStructTags applies the tags of a field that stands for its struct.
func (w *walker) applyStructTags(s *props, tags tagSet, at place) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if key == "description" {
			s.Description = tags[key]
		} else if !ruleKey.MatchString(key) {
			w.reportf(at, "a blank or embedded field takes only rule, message and description: move %s to a named field", key)
		}
	}
	w.applyRules(s, tags, at)
}

// innermost returns the elements of nested lists and maps, or else s itself.
func innermost(s *props, t reflect.Type) (*props, reflect.Type) {
	for {
		switch t = indirect(t); {
		case s.Items != nil:
			s, t = s.Items.Schema, t.Elem()
		case s.AdditionalProperties != nil:
			s, t = s.AdditionalProperties.Schema, t.Elem()
		default:
			return s, t
		}
	}
}

func splitList(value string) []string {
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}
