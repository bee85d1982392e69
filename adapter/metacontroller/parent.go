package metacontroller

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/gopf-dev/gopf/internal/adapt"
)

// parent is one kind that a controller serves.
type parent struct {
	parentRule
	annotations annotationSelector
	// path leads to the rule in the manifest.
	path []any
}

// selector returns the test for the objects that the sync hook is called for.
func (p parent) selector() (func(*object) bool, error) {
	byLabels, err := metav1.LabelSelectorAsSelector(&p.LabelSelector)
	if err != nil {
		return nil, adapt.At(err, "labelSelector")
	}
	// These are matched by hand, since an annotation's value need not be fit for a label.
	tests := slices.Clone(p.annotations.MatchExpressions)
	for key, value := range p.annotations.MatchAnnotations {
		tests = append(tests, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	}
	for _, test := range tests {
		if _, valid := passes(test, nil); !valid {
			return nil, adapt.At(fmt.Errorf("the annotationSelector of %s needs %q with In or NotIn and values, or with Exists or DoesNotExist and none", p.Resource, test.Key), "annotationSelector")
		}
	}
	return func(o *object) bool {
		annotations := o.GetAnnotations()
		fails := func(test metav1.LabelSelectorRequirement) bool {
			passed, _ := passes(test, annotations)
			return !passed
		}
		return o.GetDeletionTimestamp() == nil && byLabels.Matches(labels.Set(o.GetLabels())) && !slices.ContainsFunc(tests, fails)
	}, nil
}

func passes(test metav1.LabelSelectorRequirement, annotations map[string]string) (passed, valid bool) {
	value, exists := annotations[test.Key]
	switch test.Operator {
	case metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn:
		return (exists && slices.Contains(test.Values, value)) == (test.Operator == metav1.LabelSelectorOpIn), len(test.Values) > 0
	case metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist:
		return exists == (test.Operator == metav1.LabelSelectorOpExists), len(test.Values) == 0
	}
	return false, false
}
