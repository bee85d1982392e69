package crdschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

func setEnum(s *props, t reflect.Type, list string) error {
	if s.Type == "object" {
		return errors.New("only strings, numbers and booleans have an enum: remove the tag")
	}
	if list == "" {
		return errors.New("no values: list them with commas between")
	}
	for _, text := range splitList(list) {
		value, err := parseValue(s, t, text)
		if err != nil {
			return err
		}
		s.Enum = append(s.Enum, value)
	}
	return nil
}

func setDefault(s *props, t reflect.Type, text string) error {
	raw, err := parseValue(s, t, text)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal(raw.Raw, &value); err != nil {
		return err
	}
	if problem := violation(s, value); problem != "" {
		return fmt.Errorf("%s: change the default or the other tags", problem)
	}
	s.Default = &raw
	return nil
}

// parseValue reads a value in a tag: a string as it stands, anything else as JSON.
func parseValue(s *props, t reflect.Type, text string) (apiextensionsv1.JSON, error) {
	_, notInteger := strconv.ParseInt(text, 10, 64)
	value := jsonString(text)
	var compact bytes.Buffer
	isJSON := json.Compact(&compact, []byte(text)) == nil && compact.String() != "null"
	switch {
	case s.Type == "string", s.XIntOrString && notInteger != nil, s.Type == "" && !isJSON:
	case isJSON:
		value.Raw = compact.Bytes()
	default:
		return value, fmt.Errorf("%q is not a JSON %s: write one", text, s.Type)
	}
	if err := decodesInto(t, value.Raw); err != nil {
		return value, fmt.Errorf("%q does not fit %s (%w): write a value of that type", text, t, err)
	}
	return value, nil
}

func decodesInto(t reflect.Type, raw []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its unmarshaler panicked: %v", cause)
		}
	}()
	return json.Unmarshal(raw, reflect.New(t).Interface())
}

func jsonString(text string) apiextensionsv1.JSON {
	raw, _ := json.Marshal(text) // A string always encodes.
	return apiextensionsv1.JSON{Raw: raw}
}

// violation says how value breaks s, or returns "". Formats and rules are left to the server.
func violation(s *props, value any) string {
	listed := slices.ContainsFunc(s.Enum, func(allowed apiextensionsv1.JSON) bool {
		var other any
		return json.Unmarshal(allowed.Raw, &other) == nil && reflect.DeepEqual(other, value)
	})
	if len(s.Enum) > 0 && !listed {
		return fmt.Sprintf("%v is not in the enum", value)
	}
	switch value := value.(type) {
	case float64:
		return outOfRange("the value", value, s.Minimum, s.Maximum)
	case string:
		for _, part := range append([]props{*s}, s.AllOf...) {
			if matched, _ := regexp.MatchString(part.Pattern, value); !matched {
				return fmt.Sprintf("%q does not match the pattern", value)
			}
		}
		return outOfRange("the length", int64(utf8.RuneCountInString(value)), s.MinLength, s.MaxLength)
	case []any:
		for i := 0; s.Items != nil && i < len(value); i++ {
			if problem := violation(s.Items.Schema, value[i]); problem != "" {
				return problem
			}
		}
		return outOfRange("the size", int64(len(value)), s.MinItems, s.MaxItems)
	case map[string]any:
		return objectViolation(s, value)
	default:
		return ""
	}
}

func objectViolation(s *props, object map[string]any) string {
	for _, key := range s.Required {
		if _, found := object[key]; !found {
			return fmt.Sprintf("the required field %q is missing", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if field, declared := childSchema(s, key); declared {
			if problem := violation(field, object[key]); problem != "" {
				return problem
			}
		} else if !keepsUnknown(s) {
			return fmt.Sprintf("there is no field %q", key)
		}
	}
	return outOfRange("the size", int64(len(object)), s.MinProperties, s.MaxProperties)
}

func outOfRange[N int64 | float64](what string, n N, low, high *N) string {
	if low != nil && n < *low || high != nil && n > *high {
		return fmt.Sprintf("%s %v is outside min and max", what, n)
	}
	return ""
}
