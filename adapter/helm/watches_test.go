package helm_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gopf-dev/gopf/adapter/helm"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
)

func TestBadWatchesAreRefused(t *testing.T) {
	t.Parallel()
	const kind = "group: example.com, version: v1, kind: Widget"
	for watches, want := range map[string]string{
		"{" + kind + "}": "watches.yaml: line 1: the watches must be a list",
		"[{" + kind + ", chart: .,\n watchDependentResources: often}]":   "watches.yaml: line 2: watchDependentResources: it must be true or false",
		"[{" + kind + ", chart: ., overrideValues: {\n a..b: c}}]":       "watches.yaml: line 2: overrideValues.a..b: it is not a path",
		"#\n[{group: example.com, version: v1, kind: widget, chart: .}]": `watches.yaml: line 2: "widget" is not a kind`,
		"# none":                                                          "has no watch",
		"[{" + kind + ", chart: ., atomic: 1}]":                           "atomic",
		"[{" + kind + "}]":                                                "chart: it is missing",
		"[{" + kind + ", chart: nowhere}]":                                "nowhere",
		"[{version: v1, chart: .}]":                                       "needs a version and a kind",
		"[&w {" + kind + ", chart: .}, *w]":                               "the same kind",
		"[{" + kind + ", dryRunOption: never}]":                           "dryRunOption",
		"[{" + kind + ", reconcilePeriod: 1y}]":                           "reconcilePeriod",
		"[{" + kind + ", chart: ., overrideValues: {a: '{{ nosuch }}'}}]": "nosuch",
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"watches.yaml": {Data: []byte(watches)}, "Chart.yaml": {Data: []byte("name: c")}}); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, "watches.yaml")
		op := runtime.New("test.example.com")
		if err := cmp.Or(helm.Register(op, path, helm.Options{}), operator.Of(op).Validate()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", watches, err, want)
		}
	}
}
