package ansible

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/status"
)

// The types of condition. The first two are also reasons.
const (
	running    = "Running"
	successful = "Successful"
	failure    = "Failure"
)

// conditions sets conditions in a status. They carry a field that metav1.Condition lacks.
type conditions struct {
	fields status.Fields
	now    time.Time
}

func (c conditions) set(conditionType string, value metav1.ConditionStatus, reason, message string, outcome *report) {
	if c.fields.SetCondition(metav1.Condition{Type: conditionType, Status: value, Reason: reason, Message: message}, 0, c.now) != nil {
		return // the role uses status.conditions for something else
	}
	for _, item := range c.fields["conditions"].([]any) {
		if entry, _ := item.(map[string]any); entry["type"] == conditionType {
			if delete(entry, "ansibleResult"); outcome != nil {
				entry["ansibleResult"] = map[string]any{
					"ok": outcome.OK, "changed": outcome.Changed, "skipped": outcome.Skipped, "failures": outcome.Failures,
					"completion": c.now.UTC().Format("2006-01-02T15:04:05.999999"),
				}
			}
		}
	}
}

func (w *watch) editConditions(r *sdk.Request, change func(conditions)) {
	if now := time.Now(); sdk.On(w.ManageStatus) {
		sdk.EditStatus(r, func(fields status.Fields) { change(conditions{fields, now}) })
	}
}

func (w *watch) reportStart(ctx context.Context, r *sdk.Request) error {
	w.editConditions(r, func(c conditions) {
		c.set(running, metav1.ConditionTrue, running, "Running reconciliation", nil)
		if _, exists := c.fields.Condition(successful); exists {
			c.set(successful, metav1.ConditionFalse, running, "", nil)
		}
	})
	return r.Save(ctx)
}

func (w *watch) reportEnd(r *sdk.Request, outcome *report, err error) {
	w.editConditions(r, func(c conditions) {
		if err != nil {
			c.set(running, metav1.ConditionFalse, "Failed", "", nil)
			c.set(successful, metav1.ConditionFalse, "Failed", "", nil)
			c.set(failure, metav1.ConditionTrue, "Failed", err.Error(), outcome)
			return
		}
		c.set(running, metav1.ConditionTrue, successful, "Awaiting next reconciliation", outcome)
		c.set(successful, metav1.ConditionTrue, successful, "Last reconciliation succeeded", nil)
		c.set(failure, metav1.ConditionFalse, successful, "", nil)
	})
}
