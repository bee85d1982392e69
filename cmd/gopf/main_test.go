package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// asToolVariable makes the test binary act as gopf, which saves building it.
const asToolVariable = "GOPF_TEST_AS_TOOL"

func TestMain(m *testing.M) {
	if os.Getenv(asToolVariable) != "" {
		main()
	}
	m.Run()
}

func gopf(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), asToolVariable+"=1")
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a,b.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	const crdHead = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
	for name, tc := range map[string]struct {
		args []string
		code int
		want string
	}{
		"no command":       {nil, 2, "sandbox"},
		"help":             {[]string{"help"}, 0, "sandbox"},
		"command help":     {[]string{"help", "sandbox"}, 0, "--crd FILE"},
		"unknown command":  {[]string{"sandpit"}, 2, `unknown command "sandpit"`},
		"unknown flag":     {[]string{"sandbox", "--nope"}, 2, "unknown flag: --nope"},
		"image, nowhere":   {[]string{"image"}, 2, "give --push or --tar"},
		"image, bad name":  {[]string{"image", "--push", "127.0.0.1:1/Op"}, 2, "cannot name an image"},
		"image, bad base":  {[]string{"image", "--tar", "a.tar", "--base", ""}, 2, "is not an image"},
		"image, platform":  {[]string{"image", "--tar", "a.tar", "--platform", "arm64"}, 2, "is not a platform"},
		"image, no folder": {[]string{"image", "--tar", "absent/a.tar"}, 1, "no directory absent"},
		"image, library":   {[]string{"image", "../../timer", "--tar", "a.tar"}, 1, "not one main package"},
		"image, file":      {[]string{"image", "main.go", "--tar", "a.tar"}, 1, "not one main package"},
		"bad version":      {[]string{"sandbox", "--kubernetes", "new"}, 2, "give a minor version"},
		"no dashes":        {[]string{"sandbox", "true"}, 2, `put "--" before`},
		"missing file":     {[]string{"sandbox", "--crd", "absent.yaml"}, 1, "absent.yaml: no such file"},
		"empty file":       {[]string{"sandbox", "--crd", writeFile(t, "# soon\n")}, 1, "holds no CustomResourceDefinition"},
		"broken file":      {[]string{"sandbox", "--crd", writeFile(t, "a: 1\nb: c: d\n")}, 1, "a,b.yaml: document 1"},
		"other kind":       {[]string{"sandbox", "--crd", writeFile(t, "{apiVersion: v1, kind: Pod}")}, 1, "is not a CustomResourceDefinition"},
		"unknown field":    {[]string{"sandbox", "--crd", writeFile(t, crdHead+"spec: {grope: x}")}, 1, "spec.grope"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := gopf(t, tc.args...)
			cmd.Env = append(cmd.Env, "GOFLAGS=") // an image cannot have the race detector
			out, err := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != tc.code || !strings.Contains(string(out), tc.want) {
				t.Errorf("got %v and %q; want code %d and %q", err, out, tc.code, tc.want)
			}
		})
	}
}
