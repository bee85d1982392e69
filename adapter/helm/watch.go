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
	"github.com/gopf-dev/gopf/internal/data/textfile"
)

// watch is one entry of the watches file.
type watch struct {
	sdk.Watch
	Chart          string            `json:"chart"`
	OverrideValues map[string]string `json:"overrideValues"`
	DryRunOption   string            `json:"dryRunOption"`

	chartName     string
	helm          *program
	defaultPeriod time.Duration
}

func (w *watch) prepare(watchesFile string) (err error) {
	switch w.DryRunOption {
	case "", "true":
		w.DryRunOption = "client"
	case "client", "server":
	default:
		return fmt.Errorf("dryRunOption %q is not supported: use client or server", w.DryRunOption)
	}
	if err := w.findChart(watchesFile); err != nil {
		return fmt.Errorf("chart: %w", err)
	}
	for _, key := range w.overrideKeys() {
		if key == "" || strings.ContainsAny(key, "=,") {
			return fmt.Errorf("overrideValues: %q is not a path: write one like image.tag, without '=' or ','", key)
		}
		if w.OverrideValues[key], err = expand(w.OverrideValues[key]); err != nil {
			return fmt.Errorf("overrideValues: %s: %w", key, err)
		}
	}
	return nil
}

func (w *watch) overrideKeys() []string { return slices.Sorted(maps.Keys(w.OverrideValues)) }

func (w *watch) findChart(watchesFile string) (err error) {
	if w.Chart == "" {
		return errors.New("it is missing: name the chart's directory")
	}
	if w.Chart, err = sdk.Locate(watchesFile, w.Chart); err != nil {
		return err
	}
	path := filepath.Join(w.Chart, "Chart.yaml")
	text, err := textfile.Read(path)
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
