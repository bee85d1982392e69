package jq

import (
	"strings"
	"testing"
	"time"
)

func TestResults(t *testing.T) {
	t.Parallel()
	runner := Runner{timeLimit: time.Minute}
	defer runner.Close()
	for filter, want := range map[string]string{
		"empty": "null", ".n + 1": "9007199254740994", ".list[]": "[1,2]", "{b: 1, a: 2}": `{"a":2,"b":1}`, "1, halt, 2": "1", "$ENV": "{}",
	} {
		if got, err := runner.Run(t.Context(), filter, []byte(`{"n": 9007199254740993, "list": [1, 2]}`)); string(got) != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", filter, got, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for filter, want := range map[string]string{
		`reduce range(80) as $i (1; [., .]) | . == .`: "limit of 50ms",
		`"x" * 400000000 | [., .] | until(false; .)`:  "limit of 256 MiB",
		`"x" * 9000000`: "limit of 8 MiB",
		`.a.b`:          "expected an object",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			runner := Runner{timeLimit: time.Minute}
			defer runner.Close()
			if strings.HasSuffix(want, "ms") {
				runner.timeLimit = 50 * time.Millisecond
			}
			if _, err := runner.Run(t.Context(), filter, []byte("1")); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
			runner.timeLimit = time.Minute
			if got, err := runner.Run(t.Context(), ". + 1", []byte("1")); string(got) != "2" {
				t.Errorf("the next filter gave %s, %v", got, err)
			}
		})
	}
}

func TestAKilledWorkerCostsNoResult(t *testing.T) {
	t.Parallel()
	runner := Runner{timeLimit: time.Minute}
	defer runner.Close()
	for range 2 {
		if got, err := runner.Run(t.Context(), ". + 1", []byte("1")); string(got) != "2" {
			t.Fatalf("got %s, %v", got, err)
		}
		if err := runner.worker.Process.Kill(); err != nil {
			t.Fatal(err)
		}
	}
}
