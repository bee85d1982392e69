package ansible_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gopf-dev/gopf/adapter/ansible"
	"github.com/gopf-dev/gopf/runtime"
)

func TestBadWatchesAreRefused(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"role: r, maxRunnerArtifacts: 3":    "maxRunnerArtifacts",
		"vars: {}":                          "either a playbook or a role",
		"role: r, playbook: p.yml":          "either a playbook or a role",
		"role: absent":                      `the role "absent" is not in`,
		"playbook: $GOPF_NOT_SET/p.yml":     "$GOPF_NOT_SET/p.yml",
		"role: r, finalizer: {role: r}":     "finalizer: it needs a name",
		"role: r, finalizer: {name: a.b/c}": "finalizer: it needs either",
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"watches.yaml": {Data: []byte("[{group: example.com, version: v1, kind: Widget, " + fields + "}]")}, "roles/r/tasks/main.yml": {}}); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(dir, "watches.yaml")
		if err := ansible.Register(runtime.New("test.example.com"), path, ansible.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
