package status

import (
	"maps"
	"math"
	"slices"
)

// Diff returns the smallest JSON merge patch (RFC 7386) that turns before into
// after, or nil if there is nothing to change. Keys that vanish are null in the
// patch, and a list that differs is there whole. The patch shares values with after.
//
// Both maps are in the form of [Fields]; a value of another type always counts
// as changed. Numbers compare by value, so 1 equals 1.0. A merge patch cannot
// store a null, so a null in after counts as a missing key.
func Diff(before, after map[string]any) map[string]any {
	var patch map[string]any
	set := func(key string, value any) {
		if patch == nil {
			patch = map[string]any{}
		}
		patch[key] = value
	}
	for key, value := range after {
		oldMap, wasMap := asMap(before[key])
		newMap, isMap := asMap(value)
		if wasMap && isMap {
			if inner := Diff(oldMap, newMap); inner != nil {
				set(key, inner)
			}
		} else if !equal(before[key], value) {
			set(key, value)
		}
	}
	for key := range before {
		if _, kept := after[key]; !kept {
			set(key, nil)
		}
	}
	return patch
}

func equal(a, b any) bool {
	if x, ok := asInteger(a); ok {
		y, ok := asInteger(b)
		return ok && x == y
	}
	if x, ok := asMap(a); ok {
		y, ok := asMap(b)
		return ok && maps.EqualFunc(x, y, equal)
	}
	switch x := a.(type) {
	case nil, string, bool, float64:
		return a == b
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, equal)
	default:
		return false
	}
}

func asMap(value any) (map[string]any, bool) {
	switch value := value.(type) {
	case map[string]any:
		return value, true
	case Fields:
		return value, true
	default:
		return nil, false
	}
}

// asInteger converts floats to integers and not the reverse, which would make
// neighbours above 2^53 equal.
func asInteger(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int:
		return int64(n), true
	case float64:
		if n == math.Trunc(n) && n >= -(1<<63) && n < 1<<63 {
			return int64(n), true
		}
	}
	return 0, false
}
