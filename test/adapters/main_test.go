// Package adapters tests the adapters, with real hooks on a real server.
package adapters

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// programs is the directory of the programs that the tests build.
var programs string

func TestMain(m *testing.M) {
	economize()
	var err error
	if programs, err = os.MkdirTemp("", "gopf-adapters-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	bed.Main(m, sandbox.Options{}, func() error { return os.RemoveAll(programs) })
}

// economize spares the tests and their programs work that no test looks at.
func economize() {
	_ = flag.Set("test.parallel", "16") // the tests mostly wait; the command line is read later, and wins
	debug.SetGCPercent(400)
	for name, value := range map[string]string{
		"GOGC":               "400",
		"GORACE":             "atexit_sleep_ms=0",
		"ANSIBLE_GATHERING":  "explicit",
		"ANSIBLE_PIPELINING": "true",
	} {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, value) // it fails only for a malformed name
		}
	}
}

// buildGopf copies the program out of "go run", which unlike "go build" caches what it links.
var buildGopf = sync.OnceValues(func() ([]byte, error) {
	args := slices.Concat([]string{"run", "-exec", "cp"}, bed.BuildFlags(), []string{"github.com/gopf-dev/gopf/cmd/gopf", filepath.Join(programs, "gopf")})
	return exec.Command("go", args...).CombinedOutput()
})

// gopf returns the path of the gopf command, which is built once.
func gopf(b *bed.Bed) string {
	b.T.Helper()
	if out, err := buildGopf(); err != nil {
		b.T.Fatalf("build gopf: %v\n%s", err, out)
	}
	return filepath.Join(programs, "gopf")
}
