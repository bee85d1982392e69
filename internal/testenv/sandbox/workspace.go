package sandbox

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var (
	//go:embed launch.sh
	launchScript []byte
	//go:embed janitor.sh
	janitorScript string
)

// A workspace is the temporary directory of one sandbox, and ties that
// directory and the servers to the life of this process.
//
// No signal handler or deferred call runs after SIGKILL, so the kernel does the
// job through two FIFOs. This process is the only writer of "lifeline": when it
// closes, each server's launcher kills its server. The servers are the only
// writers of "running": when that closes too, the janitor removes the directory.
type workspace struct {
	dir     string
	janitor *exec.Cmd
	// cutLifeline kills the servers without waiting. It may be called twice.
	cutLifeline func()
}

func newWorkspace() (_ *workspace, err error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(temp, "gopf-sandbox-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	w := &workspace{dir: dir}
	for _, sub := range []string{"bin", "launch", "certs"} {
		if err := os.Mkdir(w.path(sub), 0o700); err != nil {
			return nil, err
		}
	}
	for _, fifo := range []string{"lifeline", "running"} {
		if err := makeFIFO(w.path(fifo)); err != nil {
			return nil, err
		}
	}
	release, err := holdFIFO(w.path("lifeline"))
	if err != nil {
		return nil, err
	}
	w.cutLifeline = sync.OnceFunc(release)
	w.janitor = exec.Command("/bin/sh", "-c", janitorScript, "gopf-janitor", dir)
	detach(w.janitor)
	if err := w.janitor.Start(); err != nil {
		w.cutLifeline()
		return nil, err
	}
	return w, nil
}

func (w *workspace) path(elem ...string) string {
	return filepath.Join(w.dir, filepath.Join(elem...))
}

// launcher returns a program that runs binary for as long as the workspace lives.
func (w *workspace) launcher(name, binary string) (string, error) {
	if err := os.Symlink(binary, w.path("bin", name)); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	script := w.path("launch", name)
	return script, writeExecutable(script, launchScript)
}

// startError explains why the named server did not start, with the end of its log.
func (w *workspace) startError(name string, cause error) error {
	const keep = 10
	log, _ := os.ReadFile(w.path(name + ".log")) // without a log, cause is all there is
	text := strings.TrimSpace(string(log))
	if text == "" {
		return fmt.Errorf("start %s: %w", name, cause)
	}
	if strings.Contains(text, "address already in use") {
		cause = errPortTaken
	}
	lines := strings.Split(text, "\n")
	lines = lines[max(0, len(lines)-keep):]
	return fmt.Errorf("start %s: %w; its log ends:\n  %s", name, cause, strings.Join(lines, "\n  "))
}

// close kills the servers and returns once they and the directory are gone.
func (w *workspace) close() error {
	w.cutLifeline()
	_ = w.janitor.Wait() // if it failed, so will the next line, with a better message
	return os.RemoveAll(w.dir)
}
