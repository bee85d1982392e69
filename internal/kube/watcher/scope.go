package watcher

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Scope is a set of namespaces. The zero Scope has them all.
type Scope struct{ include, exclude []string }

var globSyntax = regexp.MustCompile(`^[a-z0-9*?-]+$`)

// ParseScope reads names, globs with * and ?, and either after a "!", which leaves
// namespaces out. One pattern may hold several, separated by commas.
func ParseScope(patterns []string) (Scope, error) {
	var scope Scope
	var problems []error
	for _, list := range patterns {
		for pattern := range strings.SplitSeq(list, ",") {
			glob, negated := strings.CutPrefix(strings.TrimSpace(pattern), "!")
			switch {
			case !globSyntax.MatchString(glob) || !isGlob(glob) && len(validation.IsDNS1123Label(glob)) > 0:
				problems = append(problems, fmt.Errorf("%q is not a namespace or a pattern: write one like \"prod\", \"team-*\" or \"!kube-*\"", pattern))
			case negated:
				scope.exclude = append(scope.exclude, glob)
			default:
				scope.include = append(scope.include, glob)
			}
		}
	}
	slices.Sort(scope.include)
	scope.include = slices.Compact(scope.include)
	if names, fixed := scope.Names(); fixed && len(names) == 0 {
		problems = append(problems, fmt.Errorf("the namespace patterns %q leave out every namespace that they name: remove a \"!\" pattern", patterns))
	}
	return scope, errors.Join(problems...)
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?") }

// Contains reports whether a namespace is in scope. Cluster-scoped objects, whose
// namespace is empty, always are.
func (s Scope) Contains(namespace string) bool {
	matches := func(glob string) bool {
		matched, _ := path.Match(glob, namespace) // ParseScope admits no bad glob
		return matched
	}
	return namespace == "" ||
		(len(s.include) == 0 || slices.ContainsFunc(s.include, matches)) && !slices.ContainsFunc(s.exclude, matches)
}

// Names lists the namespaces, if they are fixed. Otherwise the whole cluster is
// watched, and objects outside the scope are dropped as they arrive.
func (s Scope) Names() (names []string, fixed bool) {
	if len(s.include) == 0 || slices.ContainsFunc(s.include, isGlob) {
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(s.include), func(name string) bool { return !s.Contains(name) }), true
}

// Globs returns the patterns that bring namespaces in and those that leave them out.
func (s Scope) Globs() (include, exclude []string) { return s.include, s.exclude }
