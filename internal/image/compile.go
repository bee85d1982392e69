package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/gopf-dev/gopf/internal/deploy/comments"
)

var platformSyntax = regexp.MustCompile(`^linux/(arm/v[567]|amd64/v[1-4]|arm64/v8|[a-z0-9]+)$`)

// ParsePlatforms reads platforms such as linux/arm64, and puts them in one order.
func ParsePlatforms(texts []string) (platforms []v1.Platform, _ error) {
	for _, text := range texts {
		platform, err := v1.ParsePlatform(text)
		if err != nil || !platformSyntax.MatchString(text) {
			return nil, fmt.Errorf("%q is not a platform: write it like linux/amd64, linux/arm64 or linux/arm/v7", text)
		}
		platforms = append(platforms, *platform)
	}
	if len(platforms) == 0 {
		return nil, errors.New("give a platform, such as linux/amd64")
	}
	slices.SortFunc(platforms, func(a, b v1.Platform) int { return strings.Compare(a.String(), b.String()) })
	return slices.CompactFunc(platforms, v1.Platform.Equals), nil
}

// toolchain runs the go command in a directory, with some variables added.
type toolchain struct {
	dir string
	env []string
}

func (t toolchain) run(ctx context.Context, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = t.dir, &stderr
	cmd.Env = append(cmd.Environ(), t.env...)
	out, err := cmd.Output()
	if err != nil {
		return nil, errors.Join(context.Cause(ctx), fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(stderr.Bytes())))
	}
	return out, nil
}

func toolchainFor(ctx context.Context, platform v1.Platform) (toolchain, error) {
	t := toolchain{env: []string{"CGO_ENABLED=0", "GOOS=" + platform.OS, "GOARCH=" + platform.Architecture}}
	switch {
	case platform.Variant == "":
	case platform.Architecture == "arm":
		t.env = append(t.env, "GOARM="+strings.TrimPrefix(platform.Variant, "v"))
	case platform.Architecture == "amd64":
		t.env = append(t.env, "GOAMD64="+platform.Variant)
	}
	// The user's own flags come later, and so win.
	own, err := t.run(ctx, "env", "GOFLAGS")
	t.env = append(t.env, "GOFLAGS=-trimpath -buildvcs=false -ldflags=-s "+strings.TrimSpace(string(own)))
	return t, err
}

// goPackage is what go list says of a package.
type goPackage struct {
	Name, ImportPath, Dir string
	DepOnly               bool
	Module                struct{ Path string }
}

// list returns the main package that a pattern names, and all that it imports.
func (t toolchain) list(ctx context.Context, pattern string) (main goPackage, imported []goPackage, _ error) {
	out, err := t.run(ctx, "list", "-deps", "-json=Name,ImportPath,Dir,DepOnly,Module", "--", pattern)
	if err != nil {
		return main, nil, err
	}
	var named []goPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var pkg goPackage
		if err := decoder.Decode(&pkg); err != nil {
			return main, nil, fmt.Errorf("go list: %w", err)
		}
		if pkg.DepOnly {
			imported = append(imported, pkg)
		} else {
			named = append(named, pkg)
		}
	}
	if len(named) != 1 || named[0].Name != "main" || named[0].ImportPath == "command-line-arguments" {
		return main, nil, errors.New("that is not one main package: name the directory of the operator's main function, such as ./cmd/operator")
	}
	return named[0], imported, nil
}

type program struct {
	name   string
	binary []byte
}

func compile(ctx context.Context, pattern string, platform v1.Platform) (program, error) {
	t, err := toolchainFor(ctx, platform)
	if err != nil {
		return program{}, err
	}
	if info, err := os.Stat(pattern); err == nil && info.IsDir() { // it may be in another module
		t.dir, pattern = pattern, "."
	}
	main, imported, err := t.list(ctx, pattern)
	if err != nil {
		return program{}, err
	}
	scratch, err := os.MkdirTemp("", "gopf-image-")
	if err != nil {
		return program{}, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	overlay, err := writeOverlay(scratch, main.Dir, map[string][]byte{
		"gopf_image_comments.go": comments.GoFile(ownComments(main, imported)),
		"gopf_image_zones.go":    []byte("package main\n\nimport (\n_ \"time\"\n_ \"time/tzdata\"\n)\n"),
	})
	if err != nil {
		return program{}, err
	}
	output := filepath.Join(scratch, "program")
	if _, err := t.run(ctx, "build", "-overlay", overlay, "-o", output, "--", pattern); err != nil {
		return program{}, err
	}
	binary, err := os.ReadFile(output)
	return program{filepath.Base(main.Dir), binary}, err
}

// ownComments are those that the program would find in its source.
func ownComments(main goPackage, imported []goPackage) map[string]comments.Table {
	tables := map[string]comments.Table{"main": comments.Read(main.Dir, main.Name, false)}
	for _, pkg := range imported {
		if comments.Within(pkg.ImportPath, main.Module.Path) {
			tables[pkg.ImportPath] = comments.Read(pkg.Dir, pkg.Name, false)
		}
	}
	return tables
}

// writeOverlay returns a file that has the go command see more files in dir, which stays as it is.
func writeOverlay(scratch, dir string, files map[string][]byte) (string, error) {
	replace := map[string]string{}
	for name, text := range files {
		replace[filepath.Join(dir, name)] = filepath.Join(scratch, name)
		if err := os.WriteFile(filepath.Join(scratch, name), text, 0o600); err != nil {
			return "", err
		}
	}
	text, _ := json.Marshal(map[string]map[string]string{"Replace": replace}) // it has only strings
	path := filepath.Join(scratch, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
}
