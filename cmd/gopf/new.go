package main

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"runtime/debug"
	"strings"
	"text/template"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/object/names"
)

const gopfModule = "github.com/gopf-dev/gopf"

var newCommand = command{
	name:    "new",
	usage:   "NAME [--kind KIND] [--group GROUP] [--module PATH] [--clone DIR]",
	summary: "Write a new operator project into the directory NAME",
	run:     runNew,
}

//go:embed project/*.tmpl
var projectTemplates embed.FS

var projectFiles = []string{"go.mod", "main.go", "main_test.go", "sample.yaml", "Dockerfile"}

// project is what the templates are filled with.
type project struct {
	Name, Kind, Group, Module string
	// Version is gopf's, and Clone the directory that stands in for it, if any.
	Version, Clone string
}

func runNew(ctx context.Context, flags *pflag.FlagSet, args []string) error {
	var p project
	flags.StringVar(&p.Kind, "kind", "", "the `KIND` that the operator defines (default: from NAME, so web-site-operator gives WebSite)")
	flags.StringVar(&p.Group, "group", "example.com", "the kind's API `GROUP`")
	flags.StringVar(&p.Module, "module", "", "the Go module's `PATH` (default: GROUP/NAME)")
	flags.StringVar(&p.Clone, "clone", "", "build against the clone of gopf in `DIR` (default: what this tool was built from)")
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	if flags.NArg() != 1 || flags.Arg(0) == "" {
		return usageError{errors.New("give one name, such as website-operator")}
	}
	dir, err := filepath.Abs(flags.Arg(0))
	if err != nil {
		return err
	}
	if err := p.setName(filepath.Base(dir)); err != nil {
		return usageError{err}
	}
	if err := p.findGopf(); err != nil {
		return err
	}
	if err := p.write(dir); err != nil {
		return err
	}
	// go.mod requires gopf already, so that the Kubernetes modules get its versions.
	get := exec.CommandContext(ctx, "go", "get", "-t", "./...")
	get.Dir, get.Env = dir, append(os.Environ(), "GOWORK=off")
	fmt.Fprintln(os.Stderr, "Resolving dependencies")
	if out, err := get.CombinedOutput(); err != nil {
		return fmt.Errorf("wrote the project, but \"go get -t ./...\" failed (%w): mend that and run it again in %s\n%s", err, dir, bytes.TrimSpace(out))
	}
	fmt.Printf("Wrote an operator for the kind %s in %s. In that directory, try:\n\n  go test\n  gopf sandbox -- go run . --install-crds\n", p.Kind, dir)
	return nil
}

var (
	// The tests' function names are the only exported ones beside the kind.
	kindName, takenName = regexp.MustCompile(`^[A-Z][A-Za-z0-9]{0,57}$`), regexp.MustCompile(`^Test(Main|Lifecycle)$`)
	modulePath          = regexp.MustCompile(`^\w[\w.~-]*(/\w[\w.~-]*)*$`)
	cloneHead           = regexp.MustCompile(`(?m)^module ` + regexp.QuoteMeta(gopfModule) + `\s*$`)
)

// setName fills in what follows from the name, and checks all that goes into source code.
func (p *project) setName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 {
		return fmt.Errorf("%q cannot name an operator: use lower-case letters, digits and inner hyphens, starting with a letter", name)
	}
	var kind strings.Builder
	for _, word := range strings.Fields(strings.ReplaceAll(strings.TrimSuffix(name, "-operator"), "-", " ")) {
		kind.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	p.Name, p.Kind, p.Module = name, cmp.Or(p.Kind, kind.String()), cmp.Or(p.Module, p.Group+"/"+name)
	switch {
	case len(validation.IsDNS1123Subdomain(p.Group)) > 0 || !strings.Contains(p.Group, "."):
		return fmt.Errorf("%q is not an API group: give --group a domain of yours, such as example.com", p.Group)
	case !kindName.MatchString(p.Kind) || takenName.MatchString(p.Kind):
		return fmt.Errorf("%q cannot be the kind: give --kind a name such as WebSite", p.Kind)
	case !modulePath.MatchString(p.Module):
		return fmt.Errorf("%q is not a module path: give --module one such as github.com/you/%s", p.Module, name)
	}
	return names.Operator(name + "." + p.Group).Validate()
}

// findGopf chooses the gopf that the project is built with.
func (p *project) findGopf() error {
	p.Version = "v0.0.0"
	if p.Clone == "" {
		// Only a module that was downloaded has a checksum.
		if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
			p.Version = info.Main.Version
			return nil
		}
		_, source, _, _ := goruntime.Caller(0)
		if p.Clone = filepath.Join(source, "..", "..", ".."); !isClone(p.Clone) {
			return errors.New("cannot find the source that this tool was built from: give --clone the directory of a clone of gopf")
		}
	}
	var err error
	if p.Clone, err = filepath.Abs(p.Clone); err == nil && !isClone(p.Clone) {
		err = fmt.Errorf("%s is not a clone of gopf: give --clone the directory that holds its go.mod", p.Clone)
	}
	return err
}

func isClone(dir string) bool {
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	return err == nil && cloneHead.Match(text)
}

// write writes all of the files, or none if any exists.
func (p *project) write(dir string) error {
	for _, name := range append([]string{"go.sum"}, projectFiles...) {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, so nothing was written: choose another name, or move it away", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	templates, err := template.ParseFS(projectTemplates, "project/*.tmpl")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, name := range projectFiles {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		if err := errors.Join(templates.ExecuteTemplate(file, name+".tmpl", p), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
