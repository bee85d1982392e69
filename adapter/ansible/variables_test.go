package ansible

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestOnlyWhatCouldBecomeCodeIsMarked(t *testing.T) {
	for text, isWord := range map[string]bool{
		"w": true, "": true, "quay.io/a/b:v1.2-x@sha256:0": true, "größe": true,
		"{{ 7 }}": false, "{": false, "' or x or '": false, "f(x)": false, "a|b": false, "a b": false, "a\n": false, "#jinja2:": false,
	} {
		o := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"value": text}}}
		o.SetName(text)
		for _, markUnsafe := range []*bool{nil, new(true), new(false)} {
			vars, _ := (&watch{MarkUnsafe: markUnsafe}).variables(o, &content{})
			isMarked := func(name string) bool {
				encoded, _ := json.Marshal(vars[name])
				return strings.Contains(string(encoded), "__ansible_unsafe")
			}
			guarded := markUnsafe == nil || *markUnsafe
			if isMarked("ansible_operator_meta") != (guarded && !isWord) || isMarked("value") != (guarded && (!isWord || markUnsafe != nil)) {
				t.Errorf("%q gives %v", text, vars)
			}
		}
	}
}
