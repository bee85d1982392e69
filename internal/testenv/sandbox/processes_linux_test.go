//go:build !quick

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// processesIn returns the /proc entries of the processes that work in or below dir,
// as all of a sandbox's do.
func processesIn(dir string) (procs []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, err := os.Readlink(link); err == nil && strings.HasPrefix(cwd+"/", dir+"/") {
			procs = append(procs, filepath.Dir(link))
		}
	}
	return procs
}

func checkNothingLeft(temp string) error {
	files, err := os.ReadDir(temp)
	if procs := processesIn(temp); len(files)+len(procs) > 0 {
		return fmt.Errorf("left behind: files %v, processes %v", files, procs)
	}
	return err
}

// assetsWith returns a directory with the real etcd and a script for kube-apiserver.
func assetsWith(t *testing.T, apiServer string) string {
	t.Helper()
	found, err := findBinaries(t.Context(), Options{Progress: t.Output()})
	must(t, err)
	dir := t.TempDir()
	must(t, os.Symlink(found.etcd, filepath.Join(dir, etcdName)))
	writeScript(t, dir, apiServerName, apiServer)
	return dir
}

const neverReady = "touch waiting; exec sleep 600"

func awaitNeverReady(ctx context.Context, temp string) error {
	return await(ctx, func(context.Context) error {
		dirs, err := os.ReadDir(temp)
		if len(dirs) == 0 {
			return errors.Join(err, errors.New("no sandbox yet"))
		}
		_, err = os.Stat(filepath.Join(temp, dirs[0].Name(), "waiting"))
		return err
	})
}

func TestSocketsAreOnLoopback(t *testing.T) {
	t.Parallel()
	ours := map[string]bool{}
	for _, proc := range processesIn(shared(t).workspace.dir) {
		fds, _ := filepath.Glob(proc + "/fd/*")
		for _, fd := range fds {
			target, _ := os.Readlink(fd)
			ours[target] = true
		}
	}
	const loopback, none, listening = "0100007F:", "00000000:0000", "0A"
	listeners := 0
	for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
		data, _ := os.ReadFile("/proc/net/" + table) // IPv6 may be off
		seen := map[string]bool{}
		for line := range strings.Lines(string(data)) {
			fields := strings.Fields(line)
			local, remote, state, inode := fields[1], fields[2], fields[3], fields[9]
			if !ours["socket:["+inode+"]"] || seen[inode] {
				continue
			}
			seen[inode] = true
			if state == listening {
				listeners++
			}
			if !strings.HasPrefix(local, loopback) || remote != none && !strings.HasPrefix(remote, loopback) {
				t.Errorf("a %s socket goes from %s to %s", table, local, remote)
			}
		}
	}
	if listeners != 3 {
		t.Errorf("found %d listeners, want two of etcd and one of the API server", listeners)
	}
}

func TestFailedStartLeavesNothing(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", assetsWith(t, "echo 'unknown flag' >&2; exit 1"))
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	_, err := Start(t.Context(), Options{})
	wantError(t, err, "start kube-apiserver", "unknown flag")
	must(t, checkNothingLeft(temp))
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	t.Setenv("KUBEBUILDER_ASSETS", assetsWith(t, neverReady))
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() { cancel(awaitNeverReady(ctx, temp)) }()
	if _, err := Start(ctx, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	must(t, checkNothingLeft(temp))
}

func TestOwnersDeathLeavesNothing(t *testing.T) {
	t.Parallel()
	const panics = syscall.Signal(0)
	for _, death := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, panics} {
		t.Run(death.String(), func(t *testing.T) {
			t.Parallel()
			temp := filepath.Join(t.TempDir(), `it's a=$(b) "c" *`)
			must(t, os.Mkdir(temp, 0o700))
			owner := exec.CommandContext(t.Context(), os.Args[0])
			owner.Env = append(os.Environ(), ownerVariable+"=1", "TMPDIR="+temp, "KUBEBUILDER_ASSETS="+assetsWith(t, neverReady))
			owner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			stdin, err := owner.StdinPipe()
			must(t, err)
			must(t, owner.Start())
			must(t, awaitNeverReady(t.Context(), temp))
			if len(processesIn(temp)) == 0 {
				t.Fatal("the sandbox's processes were not found while it ran")
			}

			if death == panics {
				must(t, stdin.Close())
			} else {
				must(t, syscall.Kill(-owner.Process.Pid, death)) // its whole group, as a shell would
			}
			if owner.Wait() == nil {
				t.Error("the owner ended normally")
			}
			must(t, await(t.Context(), func(context.Context) error { return checkNothingLeft(temp) }))
		})
	}
}
