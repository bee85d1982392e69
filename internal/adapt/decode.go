package adapt

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// Decode makes a T of decoded JSON. Its error has each key that T lacks or that has the
// wrong type, as [At] gives them. It quotes no value, since that may be secret.
func Decode[T any](value any) (T, error) { return decode[T](decoder{}, value) }

// DecodeLoosely is Decode for a file that its toolkit reads with sigs.k8s.io/yaml: a key
// may be in any case, and a number or a truth value passes for text.
func DecodeLoosely[T any](value any) (T, error) { return decode[T](decoder{loose: true}, value) }

func decode[T any](d decoder, value any) (result T, err error) {
	if value, err = d.fit(value, reflect.TypeFor[T]()); err == nil {
		err = convert(value, &result)
	}
	return result, err
}

func convert(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(text, into)
}

type decoder struct{ loose bool }

// fit returns a value in the form that decodes into a type.
func (d decoder) fit(value any, to reflect.Type) (any, error) {
	for to.Kind() == reflect.Pointer {
		to = to.Elem()
	}
	fields, isObject := value.(map[string]any)
	items, isList := value.([]any)
	switch {
	case reflect.PointerTo(to).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case isObject && (to.Kind() == reflect.Struct || to.Kind() == reflect.Map):
		return d.fitFields(fields, to)
	case isList && to.Kind() == reflect.Slice:
		fitted, problems := make([]any, len(items)), make([]error, len(items))
		for i, item := range items {
			var err error
			fitted[i], err = d.fit(item, to.Elem())
			problems[i] = At(err, i)
		}
		return fitted, errors.Join(problems...)
	case d.loose && to.Kind() == reflect.String:
		value = asText(value)
	}
	err := convert(value, reflect.New(to).Interface())
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("it must be %s", Shape(mismatch.Type))
	}
	return value, err
}

func (d decoder) fitFields(fields map[string]any, to reflect.Type) (any, error) {
	fitted := make(map[string]any, len(fields))
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, fieldType := d.fieldOf(to, key)
		err := errors.New("it is misspelled or not supported, so correct or remove it")
		if fieldType != nil {
			fitted[name], err = d.fit(fields[key], fieldType)
		}
		problems = append(problems, At(err, key))
	}
	return fitted, errors.Join(problems...)
}

// fieldOf gives a nil type for a key that a struct lacks.
func (d decoder) fieldOf(parent reflect.Type, key string) (name string, _ reflect.Type) {
	if parent.Kind() == reflect.Map {
		return key, parent.Elem()
	}
	for field := range parent.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			if name, found := d.fieldOf(field.Type, key); found != nil {
				return name, found
			}
		case name != "" && (name == key || d.loose && strings.EqualFold(name, key)):
			return name, field.Type
		}
	}
	return "", nil
}

func asText(value any) any {
	switch value := value.(type) {
	case bool, int64:
		return fmt.Sprint(value)
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 32) // as sigs.k8s.io/yaml has it
	}
	return value
}

// Shape says, in a file's terms, what decodes into a type.
func Shape(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text, in quotes if it looks like anything else"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map of keys and values"
	case reflect.Float32, reflect.Float64:
		return "a number"
	default:
		return "a whole number, and in range"
	}
}
