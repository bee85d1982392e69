package yamldoc

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// Objects reads data like [Documents] and returns its Kubernetes objects in order.
// A list is replaced by its items. Every object must have apiVersion and kind.
func Objects(data []byte) ([]*unstructured.Unstructured, error) {
	docs, err := Parse(data)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for i, doc := range docs {
		var value any
		err := json.Unmarshal(doc.JSON, &value) // keeps whole numbers as int64
		if err == nil {
			all, err = appendObjects(all, value)
		}
		if err != nil {
			return nil, documentError(i, doc.line, err)
		}
	}
	return all, nil
}

func appendObjects(all []*unstructured.Unstructured, value any) ([]*unstructured.Unstructured, error) {
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("not a Kubernetes object: expected a mapping with apiVersion and kind")
	}
	for _, name := range []string{"apiVersion", "kind"} {
		if text, _ := fields[name].(string); text == "" {
			return nil, fmt.Errorf("not a Kubernetes object: %s is missing or not a string", name)
		}
	}
	obj := &unstructured.Unstructured{Object: fields}
	if !isList(obj) {
		return append(all, obj), nil
	}
	items, ok := fields["items"].([]any)
	if !ok && fields["items"] != nil {
		return nil, fmt.Errorf("the items of a %s must be a sequence", obj.GetKind())
	}
	itemKind := strings.TrimSuffix(obj.GetKind(), "List")
	for i, item := range items {
		// The API server leaves the type out of the items of a built-in list.
		if fields, ok := item.(map[string]any); ok && itemKind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = obj.GetAPIVersion(), itemKind
		}
		var err error
		if all, err = appendObjects(all, item); err != nil {
			return nil, fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	return all, nil
}

// isList tells a list from an object of a kind such as AllowList, which has a name.
func isList(obj *unstructured.Unstructured) bool {
	_, hasItems := obj.Object["items"]
	named := obj.GetName() != "" || obj.GetGenerateName() != ""
	return obj.GetKind() == "List" && obj.GetAPIVersion() == "v1" ||
		strings.HasSuffix(obj.GetKind(), "List") && hasItems && !named
}
