package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// A source is one way to get the binaries.
type source struct {
	name string
	what string
	// fetch creates dir and returns the directory within it that holds the binaries.
	fetch func(ctx context.Context, dir string) (string, error)
}

// sources lists the ways that this machine has, best first: conda-forge supplies
// kube-controller-manager for more systems.
func sources(version Version, lock *os.File, progress io.Writer) []source {
	var all []source
	packages := []string{"kubernetes-server=" + string(version), "kubernetes-client=" + string(version), "etcd"}
	for _, tool := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(tool); err != nil {
			continue
		}
		all = append(all, source{
			name: tool,
			what: strings.Join(packages, ", ") + " from conda-forge",
			fetch: func(ctx context.Context, dir string) (string, error) {
				return fetchWithConda(ctx, tool, packages, dir, lock)
			},
		})
	}
	index := cmp.Or(os.Getenv("GOPF_ENVTEST_INDEX"), envtest.DefaultBinaryAssetsIndexURL)
	return append(all, source{
		name: "envtest",
		what: "Kubernetes " + string(version) + " from " + index,
		fetch: func(ctx context.Context, dir string) (string, error) {
			bin, err := fetchWithEnvtest(ctx, version, index, dir)
			if err != nil {
				return "", err
			}
			for _, name := range []string{controllerManagerName, schedulerName} {
				if err := addReleased(ctx, bin, name); err != nil {
					_, _ = fmt.Fprintf(progress, "Going without %s: %v\n", name, err)
				}
			}
			return bin, context.Cause(ctx)
		},
	})
}

func fetchWithConda(ctx context.Context, tool string, packages []string, dir string, lock *os.File) (string, error) {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "-c", "conda-forge"}
	cmd := exec.CommandContext(ctx, tool, append(args, packages...)...)
	cmd.ExtraFiles = []*os.File{lock} // if we are killed, the cache stays locked until it ends
	cmd.WaitDelay = 5 * time.Second
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, bytes.ReplaceAll(bytes.TrimSpace(out), []byte("\n"), []byte("\n    ")))
	}
	return filepath.Join(dir, "bin"), nil
}

// fetchWithEnvtest has envtest download a release and check its hash.
//
// envtest downloads only on the way to starting a control plane. Here etcd is
// told to print its version and exit, so that start fails and nothing runs.
func fetchWithEnvtest(ctx context.Context, version Version, index, dir string) (string, error) {
	etcd := &envtest.Etcd{DataDir: dir}
	etcd.Configure().Enable("version")
	env := &envtest.Environment{
		ControlPlane:                 envtest.ControlPlane{Etcd: etcd},
		UseExistingCluster:           new(false),
		DownloadBinaryAssets:         true,
		DownloadBinaryAssetsVersion:  string(version),
		DownloadBinaryAssetsIndexURL: index,
		BinaryAssetsDirectory:        dir,
		ControlPlaneStartTimeout:     startTimeout,
		ControlPlaneStopTimeout:      startTimeout,
	}
	done := make(chan error, 1)
	go func() { // envtest takes no context
		_, err := env.Start()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-done:
		if etcd.Path == "" { // set once the download has succeeded
			return "", err
		}
		return filepath.Dir(etcd.Path), nil
	}
}
