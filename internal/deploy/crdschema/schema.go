// Package crdschema derives a CustomResourceDefinition from Go structs by
// reflection. docs/crds.md lists the struct tags and how each type is mapped.
//
// CEL rules are passed on unread: compiling them here would link a CEL
// interpreter into every operator. The server checks them on installation.
package crdschema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

type props = apiextensionsv1.JSONSchemaProps

// Schema returns the structural root schema for t, a struct (or a pointer to
// one) that holds metav1.ObjectMeta as "metadata". The schema's status keeps
// results, conditions and the ledger. The error lists every mistake in t.
func Schema(t reflect.Type, results ...Result) (*apiextensionsv1.JSONSchemaProps, error) {
	if t == nil {
		return nil, errors.New("a CRD needs a Go type: pass the struct that describes the kind")
	}
	t = indirect(t)
	if t.Kind() != reflect.Struct || !slices.ContainsFunc(jsonfield.Of(t).Fields, isMetadata) {
		return nil, fmt.Errorf("%s does not describe a kind: use a struct that embeds metav1.ObjectMeta `json:\"metadata\"`", t)
	}
	w := &walker{open: map[reflect.Type]bool{t: true}}
	at := place{goPath: t.Name(), root: true}
	if at.goPath == "" {
		at.goPath = "struct"
	}
	root := w.structNode(t, at)
	w.completeStatus(&root, at)
	for _, result := range results {
		root.props = addFields(root.props, w.resultSchema(result))
	}
	if len(w.problems) > 0 {
		return nil, errors.Join(w.problems...)
	}
	schema := root.anchored()
	return &schema, nil
}

func isMetadata(f jsonfield.Field) bool {
	return f.Key == "metadata" && indirect(f.Type) == objectMetaType
}

// completeStatus makes room for what the operator itself writes.
func (w *walker) completeStatus(root *node, at place) {
	at = at.field("Status")
	if slices.Contains(root.Required, "status") {
		w.reportf(at, "the status cannot be required, as objects are created without one: remove the required tag")
	}
	if slices.ContainsFunc(root.immutable, fieldpath.Path{"status"}.Within) {
		w.reportf(at, "the status cannot be immutable, as the operator keeps writing it: move the tag to its fields")
	}
	status := root.Properties["status"]
	if status.Type != "" && status.Type != "object" || status.AdditionalProperties != nil || status.XIntOrString {
		w.reportf(at, "the status must be able to hold results and conditions: make it a struct or a map[string]any")
		return
	}
	for _, name := range status.Required {
		w.reportf(at, "status.%s cannot be required, as the operator writes the status piece by piece: remove the required tag", name)
	}
	status.Type, status.XPreserveUnknownFields = "object", new(true)
	if status.Properties == nil {
		status.Properties = map[string]props{}
	}

	ledgers := mapOf(props{Type: "string"})
	ledgers.Description = "Each operator's record of its handlers' progress. Do not edit."
	for _, own := range []struct {
		name, goType string
		schema       props
	}{
		{"conditions", "[]metav1.Condition", conditionList()},
		{"gopf", "map[string]string", ledgers},
		{"observedGeneration", "int64", props{Type: "integer", Format: "int64"}},
	} {
		declared, found := status.Properties[own.name]
		if !found {
			status.Properties[own.name] = own.schema
		} else if !holds(declared, own.schema) {
			w.reportf(at, "the operator writes status.%s itself: make that field a %s, or rename it", own.name, own.goType)
		}
	}
	if items := status.Properties["conditions"].Items; items != nil {
		// The Go type may name only some of a condition's keys.
		items.Schema.XPreserveUnknownFields = new(true)
	}
	root.Properties["status"] = status
}

// holds reports whether values of the shape own fit the schema declared.
func holds(declared, own props) bool {
	switch {
	case isUntyped(declared):
		return true
	case declared.Type != own.Type:
		return false
	case own.Items != nil:
		item := *declared.Items.Schema
		return isUntyped(item) || item.Type == "object" && item.AdditionalProperties == nil
	case own.AdditionalProperties != nil && declared.AdditionalProperties != nil:
		return holds(*declared.AdditionalProperties.Schema, *own.AdditionalProperties.Schema)
	case own.AdditionalProperties != nil:
		return keepsUnknown(&declared)
	default:
		return true
	}
}
