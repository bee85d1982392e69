package helm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gopf-dev/gopf/adapter/helm"
	"github.com/gopf-dev/gopf/runtime"
)

func TestBadWatchesAreRefused(t *testing.T) {
	t.Parallel()
	const kind = "group: example.com, version: v1, kind: Widget"
	for watches, want := range map[string]string{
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
		if err := helm.Register(runtime.New("test.example.com"), path, helm.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", watches, err, want)
		}
	}
}
