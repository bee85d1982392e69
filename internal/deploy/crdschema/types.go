package crdschema

import (
	"encoding/json"
	"math"
	"reflect"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gopf-dev/gopf/internal/data/jsonfield"
)

// These keep out strings that the server would store and Go could not decode.
const (
	decimalPattern   = `([0-9]+\.?[0-9]*|\.[0-9]+)`
	quantityPattern  = `^[-+]?` + decimalPattern + `([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$`
	durationPattern  = `^[-+]?(0|(` + decimalPattern + `(ns|us|µs|μs|ms|s|m|h))+)$`
	microTimePattern = `\.[0-9]{6}(Z|[-+])`
)

var objectMetaType = reflect.TypeFor[metav1.ObjectMeta]()

// knownSchema covers the types whose schema does not follow from their Go structure.
func knownSchema(t reflect.Type) (props, bool) {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		quantity := intOrString()
		quantity.Pattern = quantityPattern
		return quantity, true
	case reflect.TypeFor[intstr.IntOrString]():
		return intOrString(), true
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[time.Time]():
		return props{Type: "string", Format: "date-time"}, true
	case reflect.TypeFor[metav1.MicroTime]():
		return props{Type: "string", Format: "date-time", Pattern: microTimePattern}, true
	case reflect.TypeFor[metav1.Duration]():
		return props{Type: "string", Pattern: durationPattern}, true
	case reflect.TypeFor[runtime.RawExtension](), reflect.TypeFor[unstructured.Unstructured]():
		return anyObject(), true
	case reflect.TypeFor[json.Number]():
		return props{Type: "number"}, true
	case reflect.TypeFor[metav1.Condition]():
		return condition(), true
	case reflect.TypeFor[[]metav1.Condition]():
		return conditionList(), true
	case objectMetaType:
		return nestedMetadata(), true
	}
	switch {
	case jsonfield.HasJSONMethods(t), t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return anyValue(), true
	case jsonfield.HasTextMethods(t):
		return props{Type: "string"}, true
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !jsonfield.HasJSONMethods(t.Elem()) && !jsonfield.HasTextMethods(t.Elem()):
		return props{Type: "string", Format: "byte"}, true
	}
	return props{}, false
}

// scalarSchema bounds integers so that whatever the server accepts fits t.
func scalarSchema(t reflect.Type) (props, bool) {
	switch t.Kind() {
	case reflect.String:
		return props{Type: "string"}, true
	case reflect.Bool:
		return props{Type: "boolean"}, true
	case reflect.Float32, reflect.Float64:
		return props{Type: "number"}, true
	case reflect.Int, reflect.Int64:
		return props{Type: "integer", Format: "int64"}, true
	case reflect.Int8, reflect.Int16, reflect.Int32:
		limit := math.Exp2(float64(t.Bits() - 1))
		return props{Type: "integer", Format: "int32", Minimum: new(-limit), Maximum: new(limit - 1)}, true
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return props{Type: "integer", Format: "int64", Minimum: new(0.0), Maximum: new(math.Exp2(float64(t.Bits())) - 1)}, true
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		return props{Type: "integer", Format: "int64", Minimum: new(0.0)}, true
	default:
		return anyValue(), false
	}
}

func anyValue() props { return props{XPreserveUnknownFields: new(true)} }

func anyObject() props { return props{Type: "object", XPreserveUnknownFields: new(true)} }

func isUntyped(s props) bool { return s.Type == "" && !s.XIntOrString }

func isScalar(s props) bool { return !isUntyped(s) && s.Type != "object" && s.Type != "array" }

func intOrString() props {
	return props{XIntOrString: true, AnyOf: []props{{Type: "integer"}, {Type: "string"}}}
}

func listOf(items props) props {
	return props{Type: "array", Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &items}}
}

func mapOf(values props) props {
	return props{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: &values}}
}

// nestedMetadata is the part of ObjectMeta that a template may set.
func nestedMetadata() props {
	text := props{Type: "string"}
	return props{Type: "object", Properties: map[string]props{
		"name": text, "generateName": text, "namespace": text,
		"labels": mapOf(text), "annotations": mapOf(text), "finalizers": listOf(text),
	}}
}

// condition asks for less than metav1.Condition's own schema, so that another
// controller's sloppy condition cannot block a status write.
func condition() props {
	text := props{Type: "string"}
	return props{Type: "object", Required: []string{"status", "type"}, Properties: map[string]props{
		"type": text, "reason": text, "message": text,
		"status":             {Type: "string", Enum: []apiextensionsv1.JSON{jsonString("True"), jsonString("False"), jsonString("Unknown")}},
		"observedGeneration": {Type: "integer", Format: "int64"},
		"lastTransitionTime": {Type: "string", Format: "date-time"},
	}}
}

func conditionList() props {
	list := listOf(condition())
	list.XListType, list.XListMapKeys = new("map"), []string{"type"}
	return list
}
