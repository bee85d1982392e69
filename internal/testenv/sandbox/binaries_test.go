package sandbox

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A bareMachine has an empty cache, no conda, and an envtest index served by the test.
type bareMachine struct {
	path      string // the only directory on PATH
	downloads atomic.Int32
	corrupt   atomic.Bool
	mux       *http.ServeMux
}

func newBareMachine(t *testing.T) *bareMachine {
	t.Helper()
	m := &bareMachine{path: t.TempDir()}
	for _, tool := range []string{"mkdir", "ln"} {
		path, err := exec.LookPath(tool)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(m.path, tool)))
	}
	archive := releaseArchive(t)
	mux := http.NewServeMux()
	m.mux = mux
	mux.HandleFunc("/index.yaml", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "releases: {v%[1]s.7: {envtest-v%[1]s.7-%s-%s.tar.gz: {hash: '%x', selfLink: 'http://%s/archive'}}}",
			DefaultVersion, runtime.GOOS, runtime.GOARCH, sha512.Sum512(archive), r.Host)
	})
	mux.HandleFunc("/archive", func(w http.ResponseWriter, _ *http.Request) {
		m.downloads.Add(1)
		_, _ = w.Write(archive)
		if m.corrupt.Load() {
			_, _ = io.WriteString(w, "extra")
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("GOPF_ENVTEST_INDEX", server.URL+"/index.yaml")
	t.Setenv("GOPF_KUBERNETES_RELEASES", server.URL+"/release")
	t.Setenv("GOPF_CACHE", t.TempDir())
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv("PATH", m.path)
	return m
}

func releaseArchive(t *testing.T) []byte {
	t.Helper()
	const program = "#!/bin/sh\n"
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{etcdName, apiServerName, kubectlName} {
		must(t, files.WriteHeader(&tar.Header{Name: "controller-tools/envtest/" + name, Mode: 0o755, Size: int64(len(program))}))
		_, err := io.WriteString(files, program)
		must(t, err)
	}
	must(t, errors.Join(files.Close(), zipped.Close()))
	return archive.Bytes()
}

// installConda adds a conda tool that logs its arguments, fills the prefix and exits with code.
func (m *bareMachine) installConda(t *testing.T, tool string, code int) (calls func() string) {
	t.Helper()
	script := writeScript(t, m.path, tool, fmt.Sprintf(`
echo "$@" >>"$0.log"
while [ "$1" != --prefix ]; do shift; done
mkdir "$2" "$2/bin" || exit
for name in etcd kube-apiserver kube-controller-manager; do ln -s "$0" "$2/bin/$name"; done
echo 'the last words of the tool'
exit %d`, code))
	return func() string {
		log, _ := os.ReadFile(script + ".log")
		return string(log)
	}
}

func TestAssetsDirectoryComesFirst(t *testing.T) {
	m := newBareMachine(t)
	calls := m.installConda(t, "micromamba", 0)
	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	want := binaries{etcd: writeScript(t, assets, etcdName, "")}
	_, err := findBinaries(t.Context(), Options{})
	wantError(t, err, "KUBEBUILDER_ASSETS", "no executable kube-apiserver")

	want.apiServer = writeScript(t, assets, apiServerName, "")
	if got, err := findBinaries(t.Context(), Options{}); err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	wantError(t, want.checkWorkloads(), "kube-scheduler beside "+want.apiServer)
	if calls() != "" || m.downloads.Load() != 0 {
		t.Error("something was fetched")
	}
	_, err = findBinaries(t.Context(), Options{Etcd: filepath.Join(assets, "absent")})
	wantError(t, err, "absent is missing")
}

func TestAChosenVersionHasItsOwnCacheAndGoesBeforeTheAssets(t *testing.T) {
	calls := newBareMachine(t).installConda(t, "micromamba", 0)
	usual, err := findBinaries(t.Context(), Options{})
	must(t, err)
	t.Setenv("KUBEBUILDER_ASSETS", filepath.Dir(usual.apiServer))
	var version Version
	for _, bad := range []string{"", "latest", "29", "1.29.4", "1.029", "2.0", "1.29/../..", "1.29\n"} {
		wantError(t, version.Set(bad), "minor version")
	}
	must(t, version.Set("v1.29"))
	chosen, err := findBinaries(t.Context(), Options{Kubernetes: version})
	must(t, err)
	if chosen.apiServer == usual.apiServer || !strings.Contains(calls(), "kubernetes-server=1.29 kubernetes-client=1.29 ") {
		t.Errorf("got %v after these calls:\n%s", chosen, calls())
	}
}

func TestCondaRunsOnceForConcurrentStarts(t *testing.T) {
	m := newBareMachine(t)
	calls := m.installConda(t, "mamba", 0)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if found, err := findBinaries(t.Context(), Options{}); err != nil || found.controllerManager == "" {
				t.Errorf("got %v, %v", found, err)
			}
		})
	}
	wg.Wait()
	if got := calls(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "--override-channels -c conda-forge kubernetes-server=") {
		t.Errorf("conda's calls were:\n%s", got)
	}
	if m.downloads.Load() != 0 {
		t.Error("envtest's download ran although conda worked")
	}
}

func TestDownloadFollowsFailedCondaAndIsCached(t *testing.T) {
	m := newBareMachine(t)
	m.installConda(t, "conda", 1)
	var progress strings.Builder
	for range 2 {
		found, err := findBinaries(t.Context(), Options{Progress: &progress})
		if err != nil || found.kubectl == "" || found.controllerManager != "" {
			t.Fatalf("got %v, %v; want the archive's files and none of conda's", found, err)
		}
	}
	if got := progress.String(); strings.Count(got, "Fetching") != 2 || !strings.Contains(got, os.Getenv("GOPF_ENVTEST_INDEX")) {
		t.Errorf("progress was:\n%s", got)
	}
	if got := m.downloads.Load(); got != 1 {
		t.Errorf("%d downloads, want 1", got)
	}
}

func TestDownloadAddsAControllerManagerThatMatchesItsChecksum(t *testing.T) {
	const program = "#!/bin/sh\n"
	for served, complaint := range map[string]string{program: "", program + "extra": "does not match its checksum"} {
		t.Run(complaint, func(t *testing.T) {
			m := newBareMachine(t)
			path := fmt.Sprintf("/release/v%s.7/bin/%s/%s/kube-controller-manager", DefaultVersion, runtime.GOOS, runtime.GOARCH)
			m.mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, served) })
			m.mux.HandleFunc(path+".sha256", func(w http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(program)))
			})
			var progress strings.Builder
			found, err := findBinaries(t.Context(), Options{Progress: &progress})
			must(t, err)
			if (found.controllerManager != "") != (complaint == "") || !strings.Contains(progress.String(), complaint) {
				t.Errorf("got %v after %q", found, &progress)
			}
		})
	}
}

func TestFailedFetchSaysWhatToInstall(t *testing.T) {
	m := newBareMachine(t)
	m.installConda(t, "micromamba", 1)
	m.corrupt.Store(true)
	_, err := Start(t.Context(), Options{})
	wantError(t, err, "the last words of the tool", "checksum mismatch", "Install micromamba", "KUBEBUILDER_ASSETS")
}

func TestIncompleteCacheIsFetchedAgain(t *testing.T) {
	m := newBareMachine(t)
	calls := m.installConda(t, "micromamba", 0)
	root, err := cacheRoot(DefaultVersion)
	must(t, err)
	// First an empty cache, then one whose fetch was killed, then one that lost a file.
	for i, damage := range []string{"nothing", "bin", "bin/etcd"} {
		must(t, os.RemoveAll(filepath.Join(root, damage)))
		_, err := findBinaries(t.Context(), Options{})
		must(t, err)
		if got := strings.Count(calls(), "\n"); got != i+1 {
			t.Fatalf("without %s: %d fetches so far, want %d", damage, got, i+1)
		}
	}
}

func TestWaitForCacheCanBeCancelled(t *testing.T) {
	newBareMachine(t)
	root, err := cacheRoot(DefaultVersion)
	must(t, err)
	lock, err := lockCache(t.Context(), root, io.Discard)
	must(t, err)
	defer func() { must(t, lock.Close()) }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var progress strings.Builder
	if _, err := findBinaries(ctx, Options{Progress: &progress}); !errors.Is(err, context.Canceled) || !strings.HasPrefix(progress.String(), "Waiting") {
		t.Errorf("got %v after %q", err, progress.String())
	}
}
