package comments

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

// linked is the JSON of a Table for each package, if the program was built with [GoFile].
var linked string

// GoFile is a file for a main package, which links in the comments of the packages by their paths.
func GoFile(packages map[string]Table) []byte {
	text, _ := json.Marshal(packages) // it has only strings
	return fmt.Appendf(nil, "package main\n\nimport _ \"unsafe\"\n\n//go:linkname gopfLinkedComments %s.linked\nvar gopfLinkedComments = %q\n",
		reflect.TypeFor[Table]().PkgPath(), text)
}

// Lookup returns the comments of the package that declares a named type.
type Lookup func(reflect.Type) Table

// OfProgram finds the comments in the module of the outermost caller in a stack. It
// returns nil if they are not to be had.
func OfProgram(stack []uintptr) Lookup {
	var packages map[string]Table
	if json.Unmarshal([]byte(linked), &packages) == nil {
		return func(t reflect.Type) Table { return packages[t.PkgPath()] }
	}
	var outermost string
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if filepath.IsAbs(frame.File) && !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "testing.") {
			outermost = frame.File
		}
	}
	if _, err := os.Stat(outermost); err != nil {
		return nil
	}
	mainDir := filepath.Dir(outermost)
	root, module := moduleOf(mainDir)
	return func(t reflect.Type) Table {
		name, _, _ := strings.Cut(t.String(), ".")
		switch pkg := strings.TrimSuffix(t.PkgPath(), "_test"); {
		case pkg == "main":
			return readOnce(mainDir, name)
		case Within(pkg, module):
			return readOnce(filepath.Join(root, pkg[len(module):]), name)
		}
		return nil
	}
}

var moduleLine = regexp.MustCompile(`(?m)^\s*module\s+"?([^\s"]+)`)

// moduleOf returns the directory and the path of the module around dir.
func moduleOf(dir string) (root, module string) {
	for ; dir != root; dir, root = filepath.Dir(dir), dir {
		text, _ := os.ReadFile(filepath.Join(dir, "go.mod"))
		if line := moduleLine.FindSubmatch(text); line != nil {
			return dir, string(line[1])
		}
	}
	return "", ""
}

// tables holds a func() Table for each directory and package name.
var tables sync.Map

func readOnce(dir, name string) Table {
	read, _ := tables.LoadOrStore([2]string{dir, name}, sync.OnceValue(func() Table { return Read(dir, name, true) }))
	return read.(func() Table)()
}
