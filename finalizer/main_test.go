//go:build !quick

package finalizer_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

var cluster client.WithWatch

func TestMain(m *testing.M) {
	testcluster.Main(m, sandbox.Options{NoControllerManager: true}, func(c *testcluster.Cluster) (err error) {
		cluster, err = client.NewWithWatch(c.Config, client.Options{})
		return err
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
