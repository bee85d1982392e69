package shell

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/adapt"
)

// selector picks a binding's objects out of the watch that it shares with others.
type selector struct {
	names, namespaces []string
	fields            []fieldRequirement
	// Each is nil if it is not given.
	labels, namespaceLabels labels.Selector
}

var wantsEqual = map[string]bool{"=": true, "==": true, "Equals": true, "!=": false, "NotEquals": false}

func newSelector(c kubernetesConfig) (s selector, err error) {
	s = selector{names: c.NameSelector.MatchNames, namespaces: c.Namespace.NameSelector.MatchNames, fields: c.FieldSelector.MatchExpressions}
	for _, r := range s.fields {
		if _, known := wantsEqual[r.Operator]; !known || r.Field == "" {
			return s, adapt.At(fmt.Errorf("%q %q is not a test: give a field, and one of =, ==, Equals, != and NotEquals", r.Field, r.Operator), "fieldSelector")
		}
	}
	if c.LabelSelector != nil {
		if s.labels, err = metav1.LabelSelectorAsSelector(c.LabelSelector); err != nil {
			return s, adapt.At(err, "labelSelector")
		}
	}
	if c.Namespace.LabelSelector != nil {
		s.namespaces = nil
		if s.namespaceLabels, err = metav1.LabelSelectorAsSelector(c.Namespace.LabelSelector); err != nil {
			return s, adapt.At(err, "namespace", "labelSelector")
		}
	}
	return s, nil
}

// matches tests all but the labels of the object's namespace.
func (s selector) matches(o *unstructured.Unstructured) bool {
	among := func(names []string, name string) bool {
		return len(names) == 0 || name == "" || slices.Contains(names, name)
	}
	return among(s.names, o.GetName()) && among(s.namespaces, o.GetNamespace()) &&
		(s.labels == nil || s.labels.Matches(labels.Set(o.GetLabels()))) &&
		!slices.ContainsFunc(s.fields, func(r fieldRequirement) bool { return fieldIs(o, r.Field, r.Value) != wantsEqual[r.Operator] })
}

// fieldPaths holds the API server's field names that are not paths.
var fieldPaths = map[[2]string]string{{"Event", "source"}: "source.component", {"Job", "status.successful"}: "status.succeeded"}

func fieldIs(o *unstructured.Unstructured, field, want string) bool {
	if path, renamed := fieldPaths[[2]string{o.GetKind(), field}]; renamed {
		field = path
	}
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(field, ".")...)
	if value == nil { // the server leaves zero values out
		return want == "" || want == "false" || want == "0"
	}
	return fmt.Sprint(value) == want
}
