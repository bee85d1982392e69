package shell

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/adapter/shell/internal/jq"
)

// operation is one entry of the file at KUBERNETES_PATCH_PATH.
type operation struct {
	Operation string   `json:"operation"`
	Object    embedded `json:"object"`

	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`

	MergePatch          embedded `json:"mergePatch"`
	JSONPatch           embedded `json:"jsonPatch"`
	JQFilter            string   `json:"jqFilter"`
	Subresource         string   `json:"subresource"`
	IgnoreMissingObject bool     `json:"ignoreMissingObject"`
	IgnoreHookError     bool     `json:"ignoreHookError"`
}

// embedded is JSON, given in place or as a string of YAML or JSON.
type embedded []byte

// UnmarshalJSON implements json.Unmarshaler.
func (e *embedded) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		*e = append(embedded{}, data...)
		return nil
	}
	documents, err := splitDocuments([]byte(text))
	if len(documents) > 1 {
		return errors.New("a string holds several documents: give each an operation of its own")
	}
	if len(documents) == 1 {
		*e = documents[0]
	}
	return err
}

func (e embedded) startsWith(bracket byte) bool { return len(e) > 0 && e[0] == bracket }

func (o operation) creates() bool { return strings.HasPrefix(o.Operation, "Create") }

func (o operation) subresource() string { return strings.TrimPrefix(o.Subresource, "/") }

func (o operation) outlivesFailure() bool {
	return o.IgnoreHookError && o.subresource() == "status" && strings.HasSuffix(o.Operation, "Patch")
}

// target is the object to create, or one with just the kind and name to act on.
func (o operation) target() (*unstructured.Unstructured, error) {
	target := &unstructured.Unstructured{}
	if o.creates() {
		// The decoder's error quotes the object, which may be a Secret.
		if target.UnmarshalJSON(o.Object) != nil || target.GetName()+target.GetGenerateName() == "" {
			return nil, fmt.Errorf("%s needs an object with an apiVersion, a kind and a name", o.Operation)
		}
		return target, nil
	}
	if o.Kind == "" || o.Name == "" {
		return nil, fmt.Errorf("%s needs a kind and a name", o.Operation)
	}
	target.SetAPIVersion(o.APIVersion)
	target.SetKind(o.Kind)
	target.SetNamespace(o.Namespace)
	target.SetName(o.Name)
	return target, nil
}

func (o operation) check() error {
	switch o.Operation {
	case "Create", "CreateIfNotExists", "CreateOrUpdate", "Delete", "DeleteInBackground", "DeleteNonCascading":
		if o.Subresource != "" {
			return fmt.Errorf("%s takes no subresource: remove it", o.Operation)
		}
	case "MergePatch":
		if !o.MergePatch.startsWith('{') {
			return errors.New("MergePatch needs an object in mergePatch")
		}
	case "JSONPatch":
		if !o.JSONPatch.startsWith('[') {
			return errors.New("JSONPatch needs a list in jsonPatch")
		}
	case "JQPatch":
		if err := jq.Check(o.JQFilter); err != nil {
			return fmt.Errorf("jqFilter: %w", err)
		}
	default:
		return fmt.Errorf("%q is not an operation: use Create, CreateIfNotExists, CreateOrUpdate, Delete, "+
			"DeleteInBackground, DeleteNonCascading, MergePatch, JSONPatch or JQPatch", o.Operation)
	}
	_, err := o.target()
	return err
}
