// Package readiness says why an object is not ready for use.
//
// kstatus decides most kinds. It answers whether a controller is done with an object,
// so it passes a failed Pod and a running Job, and knows few built-in kinds. Those
// that it would get wrong have rules here.
package readiness

import (
	"cmp"
	"fmt"
	"strings"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
)

// Unseen is what an object lacks while its status is about an earlier generation.
const Unseen = "its controller has not seen the latest change"

// Lacks says why an object, given as JSON, is not ready, or "".
func Lacks(kind schema.GroupKind, text string) (string, error) {
	o := object{gjson.Parse(text)}
	if rule := rules[kind.String()]; rule != nil {
		if lacks := rule(o); lacks != "" {
			return lacks, nil
		}
	}
	if seen := o.condition("Ready").Get("observedGeneration").Int(); seen > 0 && seen < o.Get("metadata.generation").Int() {
		return Unseen, nil
	}
	result, err := kstatus.Compute(&unstructured.Unstructured{Object: jsondoc.Parse(text)})
	if err != nil || result.Status == kstatus.CurrentStatus {
		return "", err
	}
	return cmp.Or(result.Message, o.reason("Ready"), result.Status.String()), nil
}

type object struct{ gjson.Result }

func (o object) condition(name string) gjson.Result {
	return o.Get(fmt.Sprintf("status.conditions.#(type==%q)", name))
}

func (o object) is(condition, status string) bool {
	return o.condition(condition).Get("status").Str == status
}

func (o object) reason(condition string) string { return explained("", o.condition(condition)) }

// when gives a problem, with the condition's reason, if the condition has this status.
func (o object) when(condition, status, problem string) string {
	if !o.is(condition, status) {
		return ""
	}
	return explained(problem, o.condition(condition))
}

// needs is when, for any status but True.
func (o object) needs(condition, problem string) string {
	if o.is(condition, "True") {
		return ""
	}
	return explained(problem, o.condition(condition))
}

// has gives a problem unless there is something at a path.
func (o object) has(path, problem string) string {
	if o.Get(path).Exists() {
		return ""
	}
	return problem
}

// enough gives a problem if one count is below another.
func (o object) enough(have, want, what string) string {
	if o.Get(have).Int() >= o.Get(want).Int() {
		return ""
	}
	return fmt.Sprintf("%d of %d %s", o.Get(have).Int(), o.Get(want).Int(), what)
}

// explained adds the reason and message of a condition or state to a problem.
func explained(problem string, state gjson.Result) string {
	for _, part := range []string{state.Get("reason").Str, state.Get("message").Str} {
		if part != "" {
			problem += ": " + part
		}
	}
	return strings.TrimPrefix(problem, ": ")
}
