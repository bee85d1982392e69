// Package growth checks that work takes memory in proportion to its input.
package growth

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// Linear fails the test if a job of size 4n allocates over 6 times what one of size n
// does; a quadratic one would take 16 times. No other test may run meanwhile.
func Linear(t *testing.T, what string, n int, prepare func(size int) (job func())) {
	t.Helper()
	small, large := allocated(prepare(n)), allocated(prepare(4*n))
	t.Logf("%s: %d bytes for size %d, and %d for %d", what, small, n, large, 4*n)
	if large > 6*small {
		t.Errorf("%s: four times the size takes %.1f times the memory", what, float64(large)/float64(small))
	}
}

func allocated(job func()) uint64 {
	// Two collections empty the pools, which an earlier job may have filled.
	runtime.GC()
	runtime.GC()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	job()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Nested is JSON with a value inside depth pairs of brackets, such as `{"a":` and `}`.
func Nested(depth int, opening, value, closing string) string {
	return strings.Repeat(opening, depth) + value + strings.Repeat(closing, depth)
}

// Shapes give JSON objects that grow with size in different ways, and have the value in them.
var Shapes = map[string]func(size int, value string) string{
	"deep":          func(size int, value string) string { return Nested(size, `{"a":`, value, "}") },
	"deep lists":    func(size int, value string) string { return `{"a":` + Nested(size/2, `[{"a":`, value, "}]") + "}" },
	"every level":   func(size int, value string) string { return Nested(size, `{"b":`+value+`,"a":`, value, "}") },
	"wide":          wide,
	"wide at depth": func(size int, value string) string { return Nested(size, `{"a":`, wide(size, value), "}") },
	"wide below a long key": func(size int, value string) string {
		return `{"` + strings.Repeat("k", 10*size) + `":` + wide(size, value) + "}"
	},
}

func wide(size int, value string) string {
	members := make([]string, size)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%05d":%s`, i, value)
	}
	return "{" + strings.Join(members, ",") + "}"
}
