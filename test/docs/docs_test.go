// Package docs checks the manual against the code.
package docs

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	anyCode = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	link    = regexp.MustCompile(`\]\(([^)#:]+)(#[^)]*)?\)`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob(root + "/docs/*.md")
	if err != nil || len(found) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	return append(found, root+"/README.md", root+"/CONTRIBUTING.md")
}

func squeezed(code string) string { return strings.Join(strings.Fields(code), " ") }

// A Go block is an excerpt of a file that the build compiles, or a whole file.
func TestCodeInTheDocsCompiles(t *testing.T) {
	var compiled strings.Builder
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		// The project templates are compiled by the test of "gopf new".
		if err == nil && (strings.HasSuffix(path, ".go") || strings.HasSuffix(path, ".go.tmpl")) {
			compiled.WriteString(squeezed(read(t, path)) + "\n")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages(t) {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			code := block[1]
			switch {
			case strings.Contains(compiled.String(), squeezed(code)):
			case strings.HasPrefix(code, "package "):
				file := filepath.Join(t.TempDir(), "block.go")
				if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
					t.Fatal(err)
				}
				if out, err := exec.Command("go", "vet", file).CombinedOutput(); err != nil {
					t.Errorf("%s: %s", page, out)
				}
			default:
				t.Errorf("%s has code that is in no compiled file:\n%s", page, code)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, target := range link.FindAllStringSubmatch(anyCode.ReplaceAllString(read(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), target[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target[1])
			}
		}
	}
}
