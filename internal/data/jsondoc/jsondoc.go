// Package jsondoc handles JSON documents in Kubernetes' unstructured form.
package jsondoc

import (
	"encoding/json"
	"maps"
	"reflect"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Doc is a decoded JSON object. Whole numbers are int64.
type Doc = map[string]any

// Parse decodes a JSON object. Anything else gives an empty document, so it is
// for text that the API server or this library encoded.
func Parse(text string) Doc {
	var doc Doc
	if text == "" || kjson.Unmarshal([]byte(text), &doc) != nil || doc == nil {
		return Doc{}
	}
	return doc
}

// Text encodes a decoded value with sorted keys, so equal values give equal text.
func Text(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic("jsondoc: not a decoded JSON value: " + err.Error())
	}
	return string(data)
}

// From converts a Go value that encodes to a JSON object.
func From(value any) (Doc, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var doc Doc
	err = kjson.Unmarshal(data, &doc)
	return doc, err
}

// Value converts any Go value to its decoded JSON form.
func Value(value any) (any, error) {
	doc, err := From(Doc{"v": value})
	return doc["v"], err
}

// Merge applies a JSON merge patch. It changes neither argument, and the result
// shares with them what the patch does not touch.
func Merge(doc, patch Doc) Doc {
	merged := make(Doc, len(doc)+len(patch))
	maps.Copy(merged, doc)
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case Doc:
			merged[key] = Merge(Child(doc, key), value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// Child returns the object under key, or nil.
func Child(doc Doc, key string) Doc {
	child, _ := doc[key].(Doc)
	return child
}

// Equal compares decoded values. A whole float equals the same integer.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case Doc:
		b, ok := b.(Doc)
		return ok && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		if !ok || len(a) != len(b) {
			return false
		}
		for i := range a {
			if !Equal(a[i], b[i]) {
				return false
			}
		}
		return true
	case int64:
		return b == any(a) || b == any(float64(a))
	case float64:
		whole, ok := b.(int64)
		return b == any(a) || ok && float64(whole) == a
	case string, bool, nil:
		return a == b
	}
	return reflect.DeepEqual(a, b)
}

// ParseValue decodes any JSON value. Empty text gives nil.
func ParseValue(text string) any {
	if text == "" {
		return nil
	}
	return Parse(`{"v":` + text + "}")["v"]
}

// Copy returns a document that shares no object with doc. Lists are shared.
func Copy(doc Doc) Doc {
	copied := make(Doc, len(doc))
	for key, value := range doc {
		if nested, isObject := value.(Doc); isObject {
			value = Copy(nested)
		}
		copied[key] = value
	}
	return copied
}

// Encode is the JSON of any Go value.
func Encode(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}
