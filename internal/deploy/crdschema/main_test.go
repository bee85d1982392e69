//go:build !quick

package crdschema_test

import (
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

var (
	config  *rest.Config
	cluster client.Client
)

func TestMain(m *testing.M) {
	testcluster.Main(m, sandbox.Options{NoControllerManager: true}, func(c *testcluster.Cluster) (err error) {
		config = c.Config
		cluster, err = client.New(config, client.Options{})
		return err
	})
}
