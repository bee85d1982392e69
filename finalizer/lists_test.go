package finalizer_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/finalizer"
)

func TestListsAreCopied(t *testing.T) {
	t.Parallel()
	backing := []string{"a", "b", "a", "spare"}
	input := backing[:3]
	for want, got := range map[string][]string{
		"a b a c": finalizer.With(input, "c"), "a b a": finalizer.With(input, "b"),
		"b": finalizer.Without(input, "a"), "a b": finalizer.Without(input[:2], "c"),
	} {
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
		got[0] = "overwritten"
	}
	if !slices.Equal(backing, []string{"a", "b", "a", "spare"}) {
		t.Errorf("the input became %v", backing)
	}
}

func ExampleWith() {
	both := finalizer.With([]string{"example.com/a"}, "example.com/b")
	fmt.Println(both, finalizer.Without(both, "example.com/a"))
	// Output: [example.com/a example.com/b] [example.com/b]
}
