package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// That a new project builds and passes its test is checked in test/process.

func TestNewRefusesAndWritesNothing(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"give one name":                 {},
		"cannot name an operator":       {"Web_Site"},
		"cannot be the kind":            {"site", "--kind", `X"+os.Args[0]+"`},
		`"TestMain" cannot be the kind`: {"test-main"},
		"is not an API group":           {"site", "--group", "apps"},
		"is not a module path":          {"site", "--module", "a\nreplace b => c"},
		"63":                            {strings.Repeat("a", 55)},
		"is not a clone of gopf":        {"site", "--clone", "."},
		"sample.yaml exists":            {"taken"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cmd := gopf(t, append([]string{"new"}, args...)...)
			cmd.Dir = t.TempDir()
			mine := filepath.Join(cmd.Dir, "taken", "sample.yaml")
			must(t, os.Mkdir(filepath.Dir(mine), 0o700))
			must(t, os.WriteFile(mine, []byte("mine"), 0o600))
			if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
				t.Errorf("got %v and %q; want a failure with %q", err, out, want)
			}
			files, err := filepath.Glob(filepath.Join(cmd.Dir, "*", "*"))
			must(t, err)
			if text, _ := os.ReadFile(mine); len(files) != 1 || string(text) != "mine" {
				t.Errorf("left %q, with %q in the user's file", files, text)
			}
		})
	}
}

func TestNewKeepsTheProjectIfGoIsMissing(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "web-site-operator")
	cmd := gopf(t, "new", dir, "--group", "shop.example.org")
	cmd.Env = append(cmd.Env, "PATH=")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "run it again in "+dir) {
		t.Errorf("got %v and %q", err, out)
	}
	clone, err := filepath.Abs("../..")
	must(t, err)
	for file, want := range map[string]string{
		"go.mod":     `replace github.com/gopf-dev/gopf => "` + clone + `"`,
		"main.go":    `handler.For[WebSite](op, "shop.example.org/v1", "WebSite"`,
		"Dockerfile": "go mod vendor",
	} {
		if text, _ := os.ReadFile(filepath.Join(dir, file)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s:\n%s", file, want, text)
		}
	}
}
