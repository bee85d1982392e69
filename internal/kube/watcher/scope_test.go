package watcher

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestScope(t *testing.T) {
	all := []string{"default", "kube-system", "team-a", "team-b"}
	for patterns, want := range map[string]string{
		"":                      "[default kube-system team-a team-b] fixed: []",
		"team-*":                "[team-a team-b] fixed: []",
		"!kube-*":               "[default team-a team-b] fixed: []",
		"team-?;!team-b":        "[team-a] fixed: []",
		"team-b, default;!te*b": "[default] fixed: [default]",
	} {
		scope, err := ParseScope(strings.FieldsFunc(patterns, func(r rune) bool { return r == ';' }))
		names, _ := scope.Names()
		served := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !scope.Contains(name) })
		if got := fmt.Sprint(served, " fixed: ", names); got != want || err != nil {
			t.Errorf("%q: got %s, %v", patterns, got, err)
		}
	}
}

func TestBadPatternsAreNamed(t *testing.T) {
	for _, pattern := range []string{"", "Prod", "a/b", "team-[", "!", "-a", "a,!a"} {
		if _, err := ParseScope([]string{pattern}); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", pattern)) {
			t.Errorf("%q: got %v", pattern, err)
		}
	}
}

func FuzzParseScope(f *testing.F) {
	f.Add("team-*,!team-b", "team-a")
	f.Add("a, b", "b")
	f.Fuzz(func(t *testing.T, patterns, namespace string) {
		scope, err := ParseScope([]string{patterns})
		if err != nil || namespace == "" {
			return
		}
		if names, fixed := scope.Names(); fixed && scope.Contains(namespace) != slices.Contains(names, namespace) {
			t.Fatalf("%q is served by %v but not watched, or the reverse", namespace, names)
		}
	})
}
