// Package adapters tests the adapters, with real hooks on a real server.
package adapters

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/gopf-dev/gopf/internal/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// programs is the directory of the programs that the tests build.
var programs string

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "gopf-adapters-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	bed.Main(m, sandbox.Options{}, func() error { return os.RemoveAll(programs) })
}

var buildGopf = sync.OnceValues(func() ([]byte, error) {
	args := slices.Concat([]string{"build", "-o", programs}, bed.BuildFlags(), []string{"github.com/gopf-dev/gopf/cmd/gopf"})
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
