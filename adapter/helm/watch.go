package helm

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	sprig "github.com/go-task/slim-sprig/v3"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/internal/adapt"
)

// watch is one entry of the watches file.
type watch struct {
	sdk.Watch
	Chart          string            `json:"chart"`
	OverrideValues map[string]string `json:"overrideValues"`
	DryRunOption   string            `json:"dryRunOption"`

	// file is the watches file.
	file      string
	chartName string
	// overrides is OverrideValues as a tree of values.
	overrides     map[string]any
	helm          *program
	defaultPeriod time.Duration
}

func (w *watch) prepare(watchesFile string) error {
	w.file, w.overrides = watchesFile, map[string]any{}
	var problems []error
	switch w.DryRunOption {
	case "", "true", "none", "false": // the SDK's comparison is a dry run whatever this says
		w.DryRunOption = "client"
	case "client", "server":
	default:
		problems = append(problems, adapt.At(fmt.Errorf("%q is not supported: use client or server", w.DryRunOption), "dryRunOption"))
	}
	problems = append(problems, adapt.At(w.findChart(), "chart"))
	for _, key := range w.overrideKeys() {
		text, err := expand(w.OverrideValues[key])
		if err == nil {
			err = override(w.overrides, key, text)
		}
		problems = append(problems, adapt.At(err, "overrideValues", key))
	}
	return errors.Join(problems...)
}

func (w *watch) overrideKeys() []string { return slices.Sorted(maps.Keys(w.OverrideValues)) }

func (w *watch) findChart() (err error) {
	if w.Chart == "" {
		return errors.New("it is missing: name the chart's directory")
	}
	if w.Chart, err = sdk.Locate(w.file, w.Chart); err != nil {
		return err
	}
	path := filepath.Join(w.Chart, "Chart.yaml")
	text, err := adapt.ReadText(path)
	if err != nil {
		return fmt.Errorf("%w: name the directory of an unpacked chart", err)
	}
	var chart struct {
		Name string `json:"name"`
	}
	if err := yaml.Unmarshal(text, &chart); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if w.chartName = chart.Name; chart.Name == "" {
		return fmt.Errorf("%s has no name", path)
	}
	return nil
}

// expand fills in environment variables, and then runs the text as a template.
func expand(text string) (string, error) {
	parsed, err := template.New("value").Funcs(sprig.TxtFuncMap()).Parse(os.ExpandEnv(text))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, nil)
	return out.String(), err
}
