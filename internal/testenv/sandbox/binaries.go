package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	etcdName              = "etcd"
	apiServerName         = "kube-apiserver"
	controllerManagerName = "kube-controller-manager"
	schedulerName         = "kube-scheduler"
	kubectlName           = "kubectl"
)

// binaries holds absolute paths. The last three are optional and may be empty.
type binaries struct {
	etcd, apiServer                       string
	controllerManager, scheduler, kubectl string
}

// findBinaries looks in KUBEBUILDER_ASSETS, unless a version is asked for, or else
// in the cache, which it fills if need be.
func findBinaries(ctx context.Context, opts Options) (binaries, error) {
	etcd := opts.Etcd
	if etcd != "" {
		path := executable(etcd)
		if path == "" {
			return binaries{}, fmt.Errorf("the etcd binary %s is missing or not executable", etcd)
		}
		etcd = path
	}
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" && opts.Kubernetes == "" {
		found, err := binariesIn(dir, etcd)
		if err != nil {
			// Falling back would quietly run another version than the one asked for.
			return binaries{}, fmt.Errorf("KUBEBUILDER_ASSETS: %w; install etcd and kube-apiserver there, or unset the variable to have them fetched", err)
		}
		return found, nil
	}
	dir, err := cachedBinaries(ctx, cmp.Or(opts.Kubernetes, DefaultVersion), cmp.Or(opts.Progress, io.Discard))
	if err != nil {
		return binaries{}, err
	}
	return binariesIn(dir, etcd)
}

func binariesIn(dir, etcd string) (binaries, error) {
	found := binaries{
		etcd:              etcd,
		apiServer:         executable(filepath.Join(dir, apiServerName)),
		controllerManager: executable(filepath.Join(dir, controllerManagerName)),
		scheduler:         executable(filepath.Join(dir, schedulerName)),
		kubectl:           executable(filepath.Join(dir, kubectlName)),
	}
	if found.etcd == "" {
		found.etcd = executable(filepath.Join(dir, etcdName))
	}
	switch "" {
	case found.etcd:
		return binaries{}, fmt.Errorf("%s has no executable %s", dir, etcdName)
	case found.apiServer:
		return binaries{}, fmt.Errorf("%s has no executable %s", dir, apiServerName)
	}
	return found, nil
}

// executable returns path made absolute, or "" if it is not a program.
func executable(path string) string {
	path, err := filepath.Abs(path)
	if err != nil {
		return ""
	}
	if _, err := exec.LookPath(path); err != nil {
		return ""
	}
	return path
}
