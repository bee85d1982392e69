package helm

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/internal/adapt"
)

// The SDK calls Helm's library from the project's directory. This file has the helm
// program take the charts that work there.

// projectDir is where helm runs: beside the watches file if the chart is there, and else where we do.
func (w *watch) projectDir() string {
	if dir, err := filepath.Abs(filepath.Dir(w.file)); err == nil && strings.HasPrefix(w.Chart, dir+string(filepath.Separator)) {
		return dir
	}
	return ""
}

// Only the program insists on a chart's dependencies, even those that are switched off.
var absenceMessage = regexp.MustCompile(`missing in charts/ directory: (.+)`)

// absentDependencies reads their names from helm's refusal, or returns nil.
func absentDependencies(err error) []string {
	if match := absenceMessage.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		return strings.Split(match[1], ", ")
	}
	return nil
}

// chartFor returns the chart's directory or, if some of its files need changes, one in
// dir that has those and links to the rest.
func (w *watch) chartFor(dir string, absent []string) (string, error) {
	changed := map[string][]byte{}
	for name, change := range map[string]func([]byte) ([]byte, error){
		"values.schema.json": func(text []byte) ([]byte, error) { return w.withAbsoluteReferences(text), nil },
		"Chart.yaml":         func(text []byte) ([]byte, error) { return withoutDependencies(text, absent) },
		"requirements.yaml":  func(text []byte) ([]byte, error) { return withoutDependencies(text, absent) },
	} {
		text, err := adapt.ReadText(filepath.Join(w.Chart, name))
		if err == nil {
			if changed[name], err = change(text); slices.Equal(changed[name], text) {
				delete(changed, name)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("the chart's %s: %w", name, err)
		}
	}
	if len(changed) == 0 {
		return w.Chart, nil
	}
	dir = filepath.Join(dir, "chart")
	entries, err := os.ReadDir(w.Chart)
	err = errors.Join(err, os.Mkdir(dir, 0o700))
	for _, entry := range entries {
		if text, path := changed[entry.Name()], filepath.Join(dir, entry.Name()); text != nil {
			err = errors.Join(err, os.WriteFile(path, text, 0o600))
		} else {
			err = errors.Join(err, os.Symlink(filepath.Join(w.Chart, entry.Name()), path))
		}
	}
	return dir, err
}

var relativeReference = regexp.MustCompile(`"file://\.\.?/[^"#]*`)

// withAbsoluteReferences is for Helm 3.18.5 and later, which would look for them in the root directory.
func (w *watch) withAbsoluteReferences(schema []byte) []byte {
	return relativeReference.ReplaceAllFunc(schema, func(reference []byte) []byte {
		path, err := sdk.Locate(w.file, strings.TrimPrefix(string(reference), `"file://`))
		if err != nil {
			return reference
		}
		return []byte(`"` + (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String())
	})
}

func withoutDependencies(text []byte, names []string) ([]byte, error) {
	if len(names) == 0 {
		return text, nil
	}
	var document yamlv3.Node // unlike a map, it keeps a version such as 1.10 as it is written
	if err := yamlv3.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
		return text, err
	}
	fields := document.Content[0].Content
	for i := 0; i+1 < len(fields); i += 2 {
		if list := fields[i+1]; fields[i].Value == "dependencies" {
			list.Content = slices.DeleteFunc(list.Content, func(item *yamlv3.Node) bool {
				var dependency struct{ Name string }
				return item.Decode(&dependency) == nil && slices.Contains(names, dependency.Name)
			})
		}
	}
	return yamlv3.Marshal(&document)
}
