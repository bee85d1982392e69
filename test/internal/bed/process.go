package bed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// BuildFlags are the flags with which the go command can reuse the packages that
// were compiled for this test.
func BuildFlags() []string {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race", "-ldflags=-s -w"}
	}
	return []string{"-ldflags=-s -w"}
}

// Build compiles a main package of this module, such as "examples/database".
func (b *Bed) Build(pkg string) (program string) {
	b.T.Helper()
	program = filepath.Join(b.T.TempDir(), filepath.Base(pkg))
	args := slices.Concat([]string{"build", "-o", program}, BuildFlags(), []string{"github.com/gopf-dev/gopf/" + pkg})
	if out, err := exec.CommandContext(b.Ctx, "go", args...).CombinedOutput(); err != nil {
		b.T.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return program
}

// BuildForeign compiles a main package in the module at dir, with gopf's versions of
// the dependencies that they share.
func BuildForeign(dir, pkg, program string) error {
	args := slices.Concat([]string{dir, "go", "build", "-o", program}, BuildFlags(), []string{pkg})
	if out, err := exec.Command("../../.ci/with-our-versions", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s in %s: %w\n%s", pkg, dir, err, out)
	}
	return nil
}

// Spawn starts a program against the sandbox, with its output in Log. It is
// killed when the test ends.
func (b *Bed) Spawn(program string, args ...string) *exec.Cmd {
	b.T.Helper()
	cmd := exec.CommandContext(b.Ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+Sandbox.Kubeconfig)
	cmd.Stdout, cmd.Stderr = b.Log, b.Log
	b.Must(cmd.Start())
	b.T.Cleanup(func() { _ = cmd.Wait() }) // it was killed, or the test has waited for it
	return cmd
}
