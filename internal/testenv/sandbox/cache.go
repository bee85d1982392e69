package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// cachedBinaries returns the cache's directory of binaries, fetching them first
// if they are not there.
//
// That directory is a symbolic link, made last, so an interrupted fetch is never
// taken for a complete one. (A conda environment cannot be renamed into place.)
func cachedBinaries(ctx context.Context, version Version, progress io.Writer) (string, error) {
	root, err := cacheRoot(version)
	if err != nil {
		return "", err
	}
	bin := filepath.Join(root, "bin")
	if _, err := binariesIn(bin, ""); err == nil {
		return bin, nil
	}
	lock, err := lockCache(ctx, root, progress)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if _, err := binariesIn(bin, ""); err == nil {
		return bin, nil
	}
	if err := os.RemoveAll(bin); err != nil {
		return "", fmt.Errorf("clear the damaged cache: %w", err)
	}

	var failures []string
	for _, src := range sources(version, lock, progress) {
		err := fillCache(ctx, src, root, progress)
		if err == nil {
			return bin, nil
		}
		if ctx.Err() != nil {
			return "", fmt.Errorf("fetch the Kubernetes binaries: %w", context.Cause(ctx))
		}
		failures = append(failures, fmt.Sprintf("  %s: %v", src.name, err))
	}
	return "", fmt.Errorf("cannot fetch etcd and kube-apiserver %s:\n%s\n"+
		"Install micromamba, mamba or conda and try again, or put etcd and kube-apiserver "+
		"(and kube-controller-manager, for garbage collection) in a directory and set KUBEBUILDER_ASSETS to it",
		version, strings.Join(failures, "\n"))
}

func cacheRoot(version Version) (string, error) {
	dir := os.Getenv("GOPF_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a cache directory: %w; set GOPF_CACHE to one", err)
		}
		dir = filepath.Join(base, "gopf")
	}
	return filepath.Abs(filepath.Join(dir, "kubernetes-"+string(version)))
}

// lockCache waits until no one else is filling the cache. Closing the file unlocks it.
func lockCache(ctx context.Context, root string, progress io.Writer) (*os.File, error) {
	var f *os.File
	err := os.MkdirAll(root, 0o755)
	if err == nil {
		f, err = os.OpenFile(filepath.Join(root, "lock"), os.O_CREATE|os.O_RDWR, 0o644)
	}
	if err != nil {
		return nil, fmt.Errorf("open the cache: %w; set GOPF_CACHE to a writable directory", err)
	}
	for first := true; ; first = false {
		locked, err := tryLock(f)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", f.Name(), err), f.Close())
		}
		if locked {
			return f, nil
		}
		if first {
			_, _ = fmt.Fprintf(progress, "Waiting for another process that is fetching Kubernetes into %s\n", root)
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("wait for %s: %w", f.Name(), context.Cause(ctx)), f.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func fillCache(ctx context.Context, src source, root string, progress io.Writer) (err error) {
	dir := filepath.Join(root, "files")
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	_, _ = fmt.Fprintf(progress, "Fetching %s with %s into %s (once)\n", src.what, src.name, root)
	bin, err := src.fetch(ctx, dir)
	if err != nil {
		return err
	}
	if _, err := binariesIn(bin, ""); err != nil {
		return err
	}
	target, err := filepath.Rel(root, bin)
	if err != nil {
		return err
	}
	return os.Symlink(target, filepath.Join(root, "bin"))
}
