package status

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	conditionsKey   = "conditions"
	defaultReason   = "Unspecified"
	maxReasonBytes  = 1024
	maxMessageBytes = 4096
)

// A schema made from metav1.Condition refuses the whole status for other reasons.
var validReason = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$`)

// SetCondition adds c to status.conditions, or updates the one of its type in
// its place. Other conditions, and keys that metav1.Condition lacks, are kept.
//
// The type, status and reason must be valid for a metav1.Condition. An empty
// reason becomes "Unspecified", a zero ObservedGeneration becomes generation,
// and a message is cut to 4096 bytes. The transition time stays as it is while
// the status does; otherwise it becomes c's own, or now if that is zero.
func (f Fields) SetCondition(c metav1.Condition, generation int64, now time.Time) error {
	if f == nil {
		return errNilFields
	}
	c.Reason = cmp.Or(c.Reason, defaultReason)
	if err := validate(c); err != nil {
		return err
	}
	conditions, isList := f[conditionsKey].([]any)
	if !isList && f[conditionsKey] != nil {
		return fmt.Errorf("set condition %q: status.conditions holds a %T, not a list: store that value under another key", c.Type, f[conditionsKey])
	}

	index, old := findCondition(conditions, c.Type)
	entry := make(map[string]any, 6)
	maps.Copy(entry, old)
	if text(old, "status") != string(c.Status) || text(old, "lastTransitionTime") == "" {
		if !c.LastTransitionTime.IsZero() {
			now = c.LastTransitionTime.Time
		}
		entry["lastTransitionTime"] = now.UTC().Format(time.RFC3339)
	}
	entry["type"] = c.Type
	entry["status"] = string(c.Status)
	entry["reason"] = c.Reason
	entry["message"] = cutMessage(c.Message)
	if observed := cmp.Or(c.ObservedGeneration, generation); observed > 0 {
		entry["observedGeneration"] = observed
	} else {
		delete(entry, "observedGeneration")
	}

	conditions = slices.Clone(conditions)
	if index < 0 {
		conditions = append(conditions, entry)
	} else {
		conditions[index] = entry
	}
	f[conditionsKey] = conditions
	return nil
}

// Condition returns the condition of the given type, and whether there is one.
// Fields that are missing or malformed are zero.
func (f Fields) Condition(conditionType string) (metav1.Condition, bool) {
	conditions, _ := f[conditionsKey].([]any)
	index, entry := findCondition(conditions, conditionType)
	if index < 0 {
		return metav1.Condition{}, false
	}
	c := metav1.Condition{
		Type:    conditionType,
		Status:  metav1.ConditionStatus(text(entry, "status")),
		Reason:  text(entry, "reason"),
		Message: text(entry, "message"),
	}
	c.ObservedGeneration, _ = asInteger(entry["observedGeneration"])
	if at, err := time.Parse(time.RFC3339, text(entry, "lastTransitionTime")); err == nil {
		c.LastTransitionTime = metav1.NewTime(at)
	}
	return c, true
}

func validate(c metav1.Condition) error {
	if !isWord(c.Type) {
		if problems := validation.IsQualifiedName(c.Type); len(problems) > 0 {
			return fmt.Errorf(`condition type %q is not valid: use a name like "Ready": %s`, c.Type, strings.Join(problems, "; "))
		}
	}
	if c.Status != metav1.ConditionTrue && c.Status != metav1.ConditionFalse && c.Status != metav1.ConditionUnknown {
		return fmt.Errorf(`condition %q has the status %q: use "True", "False" or "Unknown"`, c.Type, c.Status)
	}
	if !isWord(c.Reason) && (len(c.Reason) > maxReasonBytes || !validReason.MatchString(c.Reason)) {
		return fmt.Errorf(`condition %q has the reason %.80q: use one CamelCase word, like "DiskFull", and put prose in the message`, c.Type, c.Reason)
	}
	return nil
}

// isWord spares the usual types and reasons the regular expressions.
func isWord(s string) bool {
	isOther := func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }
	return s != "" && len(s) <= validation.DNS1123LabelMaxLength && !strings.ContainsFunc(s, isOther)
}

func findCondition(conditions []any, conditionType string) (int, map[string]any) {
	for i, item := range conditions {
		if entry, _ := asMap(item); entry["type"] == conditionType {
			return i, entry
		}
	}
	return -1, nil
}

func text(entry map[string]any, key string) string {
	value, _ := entry[key].(string)
	return value
}

// cutMessage also mends bad UTF-8, which would come back changed from the
// server and so be written again and again.
func cutMessage(message string) string {
	const ellipsis = "..."
	message = strings.ToValidUTF8(message, string(utf8.RuneError))
	if len(message) <= maxMessageBytes {
		return message
	}
	end := maxMessageBytes - len(ellipsis)
	for !utf8.RuneStart(message[end]) {
		end--
	}
	return message[:end] + ellipsis
}
