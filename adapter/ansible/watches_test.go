package ansible_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gopf-dev/gopf/adapter/ansible"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/runtime"
)

func TestBadWatchesAreRefused(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		"role: r,\n\n maxRunners: 3":                    "watches.yaml: line 3: maxRunners: it is misspelled",
		"role: r, finalizer: {name: a,\n role: absent}": "watches.yaml: line 2: finalizer.role: the role",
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

func TestRunsHaveNoTimeLimitAndTheirKindsConcurrency(t *testing.T) {
	t.Setenv("MAX_CONCURRENT_RECONCILES_WIDGET_EXAMPLE_COM", "7")
	path, op := filepath.Join(t.TempDir(), "watches.yaml"), runtime.New("test.example.com")
	err := os.WriteFile(path, []byte("[{group: example.com, version: v1, kind: Widget, role: a.b.c, maxRunnerArtifacts: 3, finalizer: {name: a.b/c, role: a.b.d}}]"), 0o600)
	if err := errors.Join(err, ansible.Register(op, path, ansible.Options{})); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, h := range registry.Of(op).Kinds[0].Handlers {
		got = append(got, fmt.Sprint(h.ID, " ", h.Timeout, " ", h.Limits.Concurrency))
	}
	if want := []string{"ansible 0s 7", "ansible-finalizer 0s 7", "ansible-finalizer-inherited 0s 7"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
