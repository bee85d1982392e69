//go:build !basic

package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

const (
	module        = "github.com/gopf-dev/gopf"
	checkout      = "../.."
	versionPrefix = "v0.0.0-test"
)

// shell runs programs with some variables added.
type shell struct {
	bed *bed.Bed
	env []string
}

func (s shell) with(env ...string) shell { return shell{s.bed, slices.Concat(s.env, env)} }

func (s shell) command(dir string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.bed.Ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), s.env...)
	return cmd
}

func (s shell) run(dir string, argv ...string) string {
	s.bed.T.Helper()
	var stderr strings.Builder
	cmd := s.command(dir, argv...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.bed.T.Fatalf("%q: %v\n%s%s", argv, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func goBuilding(verb string, args ...string) []string {
	return slices.Concat([]string{"go", verb}, bed.BuildFlags(), args)
}

// publish tags the working tree in a git repository of its own, and has the go
// command fetch it from there. It returns a shell that can get that version, and
// whatever is in the module cache, but nothing from the network.
//
// The build cache is keyed by directory, so dependencies have to stay in the user's
// module cache. The fetch uses another, to keep the user's git clones out of it,
// and the version is taken out of the user's when the test ends.
func publish(b *bed.Bed, version string) shell {
	repository, fetched := b.T.TempDir(), b.T.TempDir()
	sh := shell{b, []string{"GOPROXY=off", "GOSUMDB=off", "GOPRIVATE=", "GONOPROXY=none", "GOWORK=off", "GOTOOLCHAIN=local"}}
	if out, err := sh.command(checkout, "go", "mod", "graph").CombinedOutput(); err != nil {
		b.T.Fatalf("the module cache is incomplete: run \"go mod download\"\n%s", out)
	}
	git := sh.with("GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=3", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_CONFIG_KEY_1=user.name", "GIT_CONFIG_VALUE_1=test", "GIT_CONFIG_KEY_2=user.email", "GIT_CONFIG_VALUE_2=test@example.com")
	git.run(repository, "git", "init", "--quiet")
	git.run(checkout, "git", "--git-dir", filepath.Join(repository, ".git"), "--work-tree", ".", "add", ".")
	git.run(repository, "git", "commit", "--quiet", "--message", "Publish")
	git.run(repository, "git", "tag", version)
	git.with("GOPRIVATE="+module, "GONOPROXY="+module, "GOMODCACHE="+fetched).run(fetched, "go", "mod", "download", "-modcacherw", module+"@"+version)

	cache := sh.run(checkout, "go", "env", "GOMODCACHE")
	leftovers, _ := filepath.Glob(filepath.Join(cache, module+"@"+versionPrefix+"*"))
	for _, dir := range leftovers { // of runs that were killed
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Hour {
			b.Must(evict(cache, dir[strings.LastIndex(dir, "@")+1:]))
		}
	}
	b.T.Cleanup(func() { b.Must(evict(cache, version)) })
	return sh.with("GOPROXY=file://"+fetched+"/cache/download,file://"+cache+"/cache/download", "GOVCS=*:off")
}

// evict removes one version of gopf from a module cache.
func evict(cache, version string) error {
	source, downloads := filepath.Join(cache, module+"@"+version), filepath.Join(cache, "cache", "download", module, "@v")
	_ = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o755)
		}
		return err // RemoveAll reports it
	})
	files, err := filepath.Glob(filepath.Join(downloads, version+".*"))
	for _, path := range append(files, source) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	list := filepath.Join(downloads, "list")
	if versions, absent := os.ReadFile(list); absent == nil {
		err = errors.Join(err, os.WriteFile(list, []byte(strings.ReplaceAll(string(versions), version+"\n", "")), 0o666))
	}
	return err
}

func TestFromOutsideTheCheckout(t *testing.T) {
	b := bed.New(t)
	version := fmt.Sprint(versionPrefix, time.Now().UnixNano())
	env := publish(b, version).env
	t.Run("README", func(t *testing.T) { runReadmeOperator(shell{bed.New(t), env}, version) })
	t.Run("tutorial", func(t *testing.T) { installAndStartProjects(shell{bed.New(t), env}, version) })
}

func installAndStartProjects(sh shell, version string) {
	b, home := sh.bed, sh.bed.T.TempDir()
	sh.with("GOBIN="+home).run(home, goBuilding("install", module+"/cmd/gopf@"+version)...)
	gopf := filepath.Join(home, "gopf")
	sh.run(home, gopf, "new", "published")
	used := sh.run(filepath.Join(home, "published"), "go", "list", "-deps", "-test", "-f", "{{.Module}}")
	b.Contains(used, "\n"+module+" "+version+"\n")
	followTutorial(sh, gopf)
}

func runReadmeOperator(sh shell, version string) {
	b := sh.bed
	readme, err := os.ReadFile(filepath.Join(checkout, "README.md"))
	b.Must(err)
	block := regexp.MustCompile("(?s)```go\r?\n(.*?)```").FindSubmatch(readme)
	if block == nil {
		b.T.Fatal("README.md has no Go block")
	}
	dir := b.T.TempDir()
	b.Must(os.WriteFile(filepath.Join(dir, "main.go"), block[1], 0o600))
	sh.run(dir, "go", "mod", "init", "example.com/outside")
	sh.run(dir, "go", "get", module+"@"+version)
	sh.run(dir, "go", "get", ".")
	b.Equal("gopf in use", sh.run(dir, "go", "list", "-m", module), module+" "+version)
	sh.run(dir, goBuilding("run", ".", "--help")...) // the waits below are too short for compiling

	cmd := sh.with("KUBECONFIG="+bed.Sandbox.Kubeconfig).command(dir, goBuilding("run", ".", "--install-crds", "--namespace", b.Namespace)...)
	cmd.Stdout, cmd.Stderr = b.Log, b.Log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // go run passes no signal on
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	b.Must(cmd.Start())
	b.T.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	b.AwaitLog("Operator started")
	databases := b.Objects("example.com/v1", "Database")
	databases.Create("orders", "spec: {size: 1G}")
	databases.Await("orders", "status.provision.size", "1G")
	b.Objects("v1", "ConfigMap").Await("orders-config", "data.size", "1G")
	databases.Delete("orders")
	databases.AwaitGone("orders")
}
