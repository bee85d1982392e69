package ansible

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

// A value can be marked as plain text, but a key cannot. Those that start with
// __ansible_ are instructions to Ansible's JSON reader.
var activeKey = regexp.MustCompile(`\{[{%#]|^__ansible_`)

// Ansible refuses a condition such as "'{{ size }}' == 'big'" if size is marked. A
// word has no brace, quote, bracket or space with which to become code, so it needs no mark.
var word = regexp.MustCompile(`^[\pL\pN_./:@-]*$`)

// variables returns a run's extra variables, and the keys that it left out of them.
func (w *watch) variables(o *unstructured.Unstructured, c *content) (vars map[string]any, omitted []string) {
	o = o.DeepCopy()
	o.SetManagedFields(nil)
	spec, _ := o.Object["spec"].(map[string]any)
	plain := converter{guard: sdk.On(w.MarkUnsafe), marksWords: w.MarkUnsafe != nil, omitted: map[string]bool{}}
	renaming := plain
	renaming.snake = sdk.On(w.SnakeCaseParameters)

	vars = renaming.members(spec)
	for name := range vars {
		// Extra variables outrank all others, and these choose the host and the interpreter.
		if plain.guard && strings.HasPrefix(name, "ansible_") {
			delete(vars, name)
			plain.omitted[name] = true
		}
	}
	whole := "_" + strings.NewReplacer(".", "_", "-", "_").Replace(w.Group+"_"+strings.ToLower(w.Kind.Kind))
	vars[whole], vars[whole+"_spec"] = plain.members(o.Object), plain.members(spec)
	plain.marksWords = false // a name is one, but for a few kinds such as ClusterRole
	vars["ansible_operator_meta"] = plain.members(map[string]any{"name": o.GetName(), "namespace": o.GetNamespace()})
	maps.Copy(vars, w.Vars)
	maps.Copy(vars, c.Vars)
	for _, key := range slices.Sorted(maps.Keys(plain.omitted)) {
		omitted = append(omitted, fmt.Sprintf("%q", key))
	}
	return vars, omitted
}

// converter copies decoded JSON into the form that Ansible gets.
type converter struct {
	snake bool
	// guard keeps Ansible from evaluating anything.
	guard bool
	// marksWords has the guard mark even a value that is a word, as markUnsafe: true asks.
	marksWords bool
	omitted    map[string]bool
}

func (c converter) members(from map[string]any) map[string]any {
	to := make(map[string]any, len(from))
	for _, key := range slices.Sorted(maps.Keys(from)) { // the same key wins each clash
		name := key
		if c.snake {
			name = snakeCase(key)
		}
		if c.guard && activeKey.MatchString(name) {
			c.omitted[key] = true
		} else {
			to[name] = c.value(from[key])
		}
	}
	return to
}

func (c converter) value(from any) any {
	switch from := from.(type) {
	case map[string]any:
		return c.members(from)
	case []any:
		to := make([]any, len(from))
		for i, item := range from {
			to[i] = c.value(item)
		}
		return to
	case string:
		if c.guard && (c.marksWords || !word.MatchString(from)) {
			return map[string]string{"__ansible_unsafe": from}
		}
	}
	return from
}
