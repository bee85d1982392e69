// Package watch tests how operators follow a cluster through faults, both with
// the sandbox's own etcd and with one that is new enough for streamed listings.
package watch

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"testing/fstest"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

const currentEtcd = "v3.6.17"

func TestMain(m *testing.M) {
	// client-go's defaults take 45 seconds to find a dead connection.
	for _, name := range []string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS", "HTTP2_PING_TIMEOUT_SECONDS"} {
		if err := os.Setenv(name, "5"); err != nil {
			panic(err)
		}
	}
	bed.Main(m, sandbox.Options{})
}

// streaming is the second cluster. Like any sandbox, it ends with the process.
var streaming = sync.OnceValues(func() (*testcluster.Cluster, error) {
	etcd, err := buildEtcd()
	if err != nil {
		return nil, err
	}
	return bed.StartSandbox(sandbox.Options{Etcd: etcd, NoControllerManager: true})
})

// buildEtcd builds in a module of its own, and keeps the program in the cache.
func buildEtcd() (string, error) {
	cache := os.Getenv("GOPF_CACHE")
	if cache == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		cache = filepath.Join(user, "gopf")
	}
	program := filepath.Join(cache, "etcd-"+currentEtcd)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(cache, "etcd-build")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }() // only scratch is left in it
	const module = "go.etcd.io/etcd/server/v3"
	files := fstest.MapFS{"go.mod": {Data: []byte("module etcd\nrequire " + module + " " + currentEtcd + "\n")}, "go.sum": {}}
	if err := os.CopyFS(dir, files); err != nil {
		return "", err
	}
	if err := bed.BuildForeign(dir, module, "etcd"); err != nil {
		return "", err
	}
	return program, os.Rename(filepath.Join(dir, "etcd"), program)
}

func streamingBed(t *testing.T) *bed.Bed {
	t.Helper()
	box, err := streaming()
	if err != nil {
		t.Fatal(err)
	}
	return bed.On(t, box)
}

// onBoth runs a test on each cluster, side by side.
func onBoth(t *testing.T, test func(*bed.Bed)) {
	t.Run("default etcd", func(t *testing.T) { test(bed.New(t)) })
	t.Run("current etcd", func(t *testing.T) {
		t.Parallel()
		test(streamingBed(t))
	})
}

func everything(b *bed.Bed) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		widgets := bed.Widgets(op)
		widgets.OnCreate("create", b.Calls.Note("create"))
		widgets.OnUpdate("update", b.Calls.Note("update"))
		widgets.OnDelete("delete", b.Calls.Note("delete"), handler.NoFinalizer())
	}
}
