package metacontroller

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/adapt"
)

func (s updateStrategy) rolls() bool {
	return s.Method == "RollingRecreate" || s.Method == "RollingInPlace"
}

// options say how a child is updated. When it is, is the rollout's business.
func (s updateStrategy) options() (options []handler.ChildOption, err error) {
	switch s.Method {
	case "", "OnDelete":
		options = append(options, handler.UpdateOnDelete())
	case "Recreate", "RollingRecreate":
		options = append(options, handler.Recreate())
	case "InPlace", "RollingInPlace":
	default:
		return nil, adapt.At(fmt.Errorf("the method %q is not supported: write OnDelete, Recreate, InPlace, RollingRecreate or RollingInPlace", s.Method), "method")
	}
	switch checks := s.StatusChecks.Conditions; {
	case len(checks) > 0 && !s.rolls():
		return nil, adapt.At(errors.New("statusChecks would have no effect: remove them, or set method to RollingRecreate or RollingInPlace"), "statusChecks")
	case slices.ContainsFunc(checks, func(check conditionCheck) bool { return check.Type == "" }):
		return nil, adapt.At(errors.New("one of its conditions has no type: add it"), "statusChecks")
	}
	return options, nil
}

// lacks says why an updated child's status holds a rollout up, or "".
func (s updateStrategy) lacks(child *object) string {
	seen, _, _ := unstructured.NestedInt64(child.Object, "status", "observedGeneration")
	if s.Method == "RollingInPlace" && seen > 0 && seen < child.GetGeneration() {
		return "has not observed its latest spec"
	}
	status, _ := child.Object["status"].(fields)
	for _, check := range s.StatusChecks.Conditions {
		conditions, at := findCondition(status, check.Type)
		if at < 0 {
			return fmt.Sprintf("lacks the condition %s", check.Type)
		}
		switch found := conditions[at].(fields); {
		case check.Status != nil && found["status"] != *check.Status:
			return fmt.Sprintf("does not have the status %q in its condition %s", *check.Status, check.Type)
		case check.Reason != nil && found["reason"] != *check.Reason:
			return fmt.Sprintf("does not have the reason %q in its condition %s", *check.Reason, check.Type)
		}
	}
	return ""
}

// findCondition returns a status's conditions, and the place of one or -1.
func findCondition(status fields, conditionType string) (conditions []any, at int) {
	conditions, _ = status["conditions"].([]any)
	return conditions, slices.IndexFunc(conditions, func(item any) bool {
		condition, _ := item.(fields)
		return condition["type"] == conditionType
	})
}
