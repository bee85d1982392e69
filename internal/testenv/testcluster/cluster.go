// Package testcluster gives the tests of a package a cluster to themselves: a sandbox
// of their own, or one that they borrow from a [Pool].
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

// PoolVariable names the environment variable that holds the address of a pool.
const PoolVariable = "GOPF_TEST_POOL"

// It differs for each run, and go test would cache no result of a test that read it later.
var poolAddress = os.Getenv(PoolVariable)

// Cluster is a running control plane.
type Cluster struct {
	// Config is an administrator's, without client-side rate limits.
	Config *rest.Config
	// Kubeconfig is the path of a file that holds Config.
	Kubeconfig string
	servers
}

// servers has the methods of [sandbox.Sandbox] that also work on a borrowed one.
type servers interface {
	AddUser(name string, groups ...string) (*rest.Config, error)
	BackUpEtcd(context.Context) error
	CollectsGarbage() bool
	CompactEtcd(context.Context) error
	RestartAPIServer(context.Context) error
	RestoreEtcd(context.Context) error
	Stop() error
}

// Open borrows a sandbox if the environment names a pool, and otherwise starts one.
func Open(options sandbox.Options) (*Cluster, error) {
	if poolAddress != "" && options.Etcd == "" && options.Kubernetes == "" {
		return borrow(poolAddress, options)
	}
	options.Progress = os.Stderr
	box, err := sandbox.Start(context.Background(), options)
	if err != nil {
		return nil, err
	}
	return &Cluster{box.Config, box.Kubeconfig, box}, nil
}

// Main is a whole TestMain. It opens a cluster, hands it to use, and goes on as [Run].
func Main(m *testing.M, options sandbox.Options, use func(*Cluster) error, cleanups ...func() error) {
	cluster, err := Open(options)
	if err == nil {
		if err = use(cluster); err == nil {
			Run(m, append(cleanups, cluster.Stop)...)
		}
		err = errors.Join(err, cluster.Stop())
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// Run runs the tests without the Kubernetes libraries' logs, calls the cleanups, and exits.
func Run(m *testing.M, cleanups ...func() error) {
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code := m.Run()
	for _, cleanup := range cleanups {
		if err := cleanup(); err != nil {
			fmt.Fprintln(os.Stderr, "after the tests:", err)
			code = 1
		}
	}
	os.Exit(code)
}
