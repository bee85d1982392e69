// Package commands tests the subcommands of every operator against a real API server.
package commands

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/cli"
	"github.com/gopf-dev/gopf/internal/deploy/schematool/upstream"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// TestMain puts this program in PATH as the gopf tool, which saves building that.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "gopf" {
		must(upstream.Serve(context.Background(), os.Stdin, os.Stdout))
		os.Exit(0)
	}
	self, err := os.Executable()
	must(err)
	dir, err := os.MkdirTemp("", "gopf-tool-")
	must(err)
	must(os.Symlink(self, filepath.Join(dir, "gopf")))
	must(os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH")))
	bed.Main(m, sandbox.Options{NoControllerManager: true}, func() error { return os.RemoveAll(dir) })
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// program is an operator's command line. It returns the output and the exit code.
type program func(args ...string) (stdout, stderr string, code int)

// inProcess is the command line of an operator, used by an administrator.
func inProcess(t *testing.T, name string, register func(*runtime.Operator), opts ...runtime.Option) program {
	return func(args ...string) (string, string, int) {
		op := runtime.New(name, append([]runtime.Option{runtime.WithConfig(bed.Sandbox.Config)}, opts...)...)
		register(op)
		var stdout, stderr strings.Builder
		code := cli.Main(t.Context(), operator.Of(op), "operator", args, &stdout, &stderr)
		return stdout.String(), stderr.String(), code
	}
}

// ok returns the standard output of a command that must succeed.
func (p program) ok(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, code := p(args...)
	if code != 0 {
		t.Fatalf("%q exited with %d:\n%s%s", args, code, stdout, stderr)
	}
	return stdout
}

// fails returns all the output of a command that must end with an exit code.
func (p program) fails(t *testing.T, want int, args ...string) string {
	t.Helper()
	stdout, stderr, code := p(args...)
	if code != want {
		t.Fatalf("%q exited with %d, not %d:\n%s%s", args, code, want, stdout, stderr)
	}
	return stdout + stderr
}

// await repeats a command until its output has the text, since the server takes a
// moment to act on new roles and schemas.
func (p program) await(b *bed.Bed, text string, args ...string) (output string, code int) {
	b.T.Helper()
	defer func() {
		if b.T.Failed() {
			b.T.Logf("last output:\n%s", output)
		}
	}()
	b.Eventually(strings.Join(args, " ")+" to print "+text, func() bool {
		var stdout, stderr string
		stdout, stderr, code = p(args...)
		output = stdout + stderr
		return strings.Contains(output, text)
	})
	return output, code
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q should not be in:\n%s", part, text)
		}
	}
}

// squeezed has single spaces in place of a table's padding.
func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func nothing[T any](context.Context, *handler.Request[T]) (any, error) { return nil, nil }
