package status

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Fields is an object's status in unstructured JSON form: its values are int64,
// float64, string, bool, map[string]any and []any.
//
// Its methods assign top-level keys only, and copy any map or slice below that
// they change. So a shallow clone taken earlier keeps the old state.
type Fields map[string]any

var errNilFields = errors.New("status.Fields is nil: start from status.Fields{}")

// SetResult stores a copy of result, as encoding/json encodes it, at the keys
// in path, which is relative to the status. The old value is replaced whole, so
// keys that result no longer has disappear.
//
// With no path, result must encode as an object. Each of its top-level keys is
// then replaced whole, or removed if it is null, and other keys are left alone.
//
// A nil result, typed or not, changes nothing. Nulls inside maps are dropped, as
// the server would drop them. After an error f is as it was.
func (f Fields) SetResult(result any, path ...string) error {
	value, err := toJSON(result)
	switch {
	case err != nil:
		return fmt.Errorf("the result, a %T, cannot be stored as JSON: %w", result, err)
	case value == nil:
		return nil
	case f == nil:
		return errNilFields
	case len(path) > 0:
		f[path[0]] = replaceAt(f[path[0]], path[1:], dropNulls(value))
		return nil
	}
	top, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("the result, a %T, is not a JSON object, so it cannot merge into the status: use a struct or a map, or store it under a key", result)
	}
	for key, field := range top {
		if field == nil {
			delete(f, key)
		} else {
			f[key] = dropNulls(field)
		}
	}
	return nil
}

// replaceAt returns old with value at path, copying the maps on the way.
func replaceAt(old any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	siblings, _ := asMap(old)
	parent := make(map[string]any, len(siblings)+1)
	maps.Copy(parent, siblings)
	parent[path[0]] = replaceAt(siblings[path[0]], path[1:], value)
	return parent
}

// toJSON returns a copy of value in unstructured form.
func toJSON(value any) (decoded any, err error) {
	if isNil(value) {
		return nil, nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			decoded, err = nil, fmt.Errorf("its marshaler panicked: %v", cause)
		}
	}()
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(encoded, &decoded)
	return decoded, err
}

func isNil(value any) bool {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Func, reflect.Chan:
		return v.IsNil()
	default:
		return value == nil
	}
}

// dropNulls removes, in place, the null entries of every map in value.
func dropNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if dropNulls(field) == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
	return value
}
