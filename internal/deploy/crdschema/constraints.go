package crdschema

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

type side int

const (
	lower side = iota
	upper
)

// The server ignores formats that it does not know.
var formats = []string{
	"bsonobjectid", "byte", "cidr", "creditcard", "date", "date-time", "duration", "email", "hexcolor",
	"hostname", "ipv4", "ipv6", "isbn", "isbn10", "isbn13", "k8s-long-name", "k8s-short-name", "mac",
	"password", "rgbcolor", "ssn", "uri", "uuid", "uuid3", "uuid4", "uuid5",
}

// setBound limits a number's value, a string's length or a collection's size.
func setBound(s *props, t reflect.Type, text string, which side) error {
	switch {
	case s.Type == "integer" || s.Type == "number":
		bound, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(bound) || math.IsInf(bound, 0) {
			return errors.New("not a number: write one, such as 10")
		}
		if s.Type == "integer" && bound != math.Trunc(bound) {
			return errors.New("the field is an integer: write a whole number")
		}
		if s.Type == "integer" && math.Abs(bound) >= 1<<63 {
			return errors.New("the server cannot hold so large a bound: remove the tag")
		}
		return narrow(&s.Minimum, &s.Maximum, bound, which)
	// A length of a time or a duration is never what is meant.
	case s.Type == "string" && (indirect(t).Kind() != reflect.Struct || !jsonfield.HasJSONMethods(indirect(t))):
		return setCount(&s.MinLength, &s.MaxLength, text, which)
	case s.Type == "array":
		return setCount(&s.MinItems, &s.MaxItems, text, which)
	case s.Type == "object":
		return setCount(&s.MinProperties, &s.MaxProperties, text, which)
	default:
		return fmt.Errorf("%s has no plain value, length or size to limit: remove the tag, or use a rule", t)
	}
}

func setCount(low, high **int64, text string, which side) error {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 {
		return errors.New("this limits a length or a size: write a whole number, 0 or more")
	}
	return narrow(low, high, count, which)
}

func narrow[N int64 | float64](low, high **N, bound N, which side) error {
	switch {
	case *low != nil && bound < **low:
		return fmt.Errorf("the field's type or its min tag allows no less than %v: raise it", **low)
	case *high != nil && bound > **high:
		return fmt.Errorf("the field's type allows no more than %v: lower it", **high)
	case which == lower:
		*low = &bound
	default:
		*high = &bound
	}
	return nil
}

func setPattern(s *props, pattern string) error {
	if s.Type != "string" && !s.XIntOrString {
		return errors.New("only strings have a pattern: remove the tag")
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return fmt.Errorf("%w: use Go's regexp syntax", err)
	}
	if s.Pattern == "" {
		s.Pattern = pattern
	} else {
		// The type's own pattern must go on holding.
		s.AllOf = append(s.AllOf, props{Pattern: pattern})
	}
	return nil
}

func setFormat(s *props, format string) error {
	switch {
	case s.Format == format:
		return nil
	case s.Type != "string" || s.Format != "":
		return errors.New("only plain strings take a format: remove the tag")
	case !slices.Contains(formats, format):
		return fmt.Errorf("the server checks no such format: use one of %s", strings.Join(formats, ", "))
	}
	s.Format = format
	return nil
}

func setListType(s *props, listType string, keyed bool) error {
	switch {
	case s.Type != "array":
		return errors.New("only a list has a list type: remove the tag")
	case listType != "atomic" && listType != "set" && listType != "map":
		return errors.New("no such list type: use atomic, set or map")
	case listType == "map" && len(s.XListMapKeys) == 0 && !keyed:
		return errors.New(`a map list needs keys: add a tag such as listMapKeys:"name"`)
	case listType != "map" && keyed:
		return errors.New("only a map list has keys: use map, or remove listMapKeys")
	case listType == "set" && !isScalar(*s.Items.Schema):
		return errors.New("a set holds strings, numbers or booleans: use map with listMapKeys")
	}
	if s.XListType = &listType; listType != "map" {
		s.XListMapKeys = nil
	}
	return nil
}

func setListMapKeys(s *props, value string) error {
	if s.Type != "array" || len(s.Items.Schema.Properties) == 0 {
		return errors.New("only a list of structs has keys: remove the tag")
	}
	item, keys := s.Items.Schema, splitList(value)
	for i, key := range keys {
		field, found := item.Properties[key]
		switch {
		case !found || !isScalar(field):
			return fmt.Errorf("the items have no string, number or boolean %q: use such a field's JSON name", key)
		case slices.Contains(keys[:i], key):
			return fmt.Errorf("%q is there twice: keep one", key)
		case field.Default == nil && !slices.Contains(item.Required, key):
			// The server insists that every item has its keys.
			item.Required = append(item.Required, key)
		}
	}
	slices.Sort(item.Required)
	s.XListType, s.XListMapKeys = new("map"), keys
	return nil
}
