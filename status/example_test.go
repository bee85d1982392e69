package status_test

import (
	"fmt"
	"log"

	"github.com/gopf-dev/gopf/status"
)

func ExampleFields_SetResult() {
	f := status.Fields{"backup": map[string]any{"error": "disk full"}, "phase": "Running"}
	if err := f.SetResult(map[string]int{"files": 12}, "backup"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(f)
	// Output: map[backup:map[files:12] phase:Running]
}

func ExampleDiff() {
	before := status.Fields{"backup": map[string]any{"error": "disk full"}, "phase": "Running"}
	after := status.Fields{"backup": map[string]any{"files": int64(12)}, "phase": "Running"}
	fmt.Println(status.Diff(before, after))
	// Output: map[backup:map[error:<nil> files:12]]
}
