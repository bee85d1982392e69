//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	ossignal "os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const widgetCRD = "\ufeff# Widgets\r\n---\r\n" + `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
`

// A sandboxProcess is "gopf sandbox" with a temporary directory of its own, whose
// name needs quoting, and with no terminal.
type sandboxProcess struct {
	*exec.Cmd
	t    *testing.T
	temp string
}

func newSandboxProcess(t *testing.T, args ...string) sandboxProcess {
	t.Helper()
	p := sandboxProcess{gopf(t, append([]string{"sandbox"}, args...)...), t, filepath.Join(t.TempDir(), "it's $HOME")}
	must(t, os.Mkdir(p.temp, 0o700))
	p.Env = append(p.Env, "TMPDIR="+p.temp, "KUBECONFIG="+os.DevNull)
	p.Stderr = os.Stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return p
}

func (p sandboxProcess) startAndReadLine() string {
	p.t.Helper()
	stdout, err := p.StdoutPipe()
	must(p.t, err)
	must(p.t, p.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	must(p.t, err)
	return line
}

func (p sandboxProcess) stop(signal syscall.Signal, wantCode int) {
	p.t.Helper()
	must(p.t, p.Process.Signal(signal))
	if err := p.Wait(); p.ProcessState.ExitCode() != wantCode {
		p.t.Errorf("gopf ended with %v, want code %d", err, wantCode)
	}
	if left, err := os.ReadDir(p.temp); err != nil || len(left) > 0 {
		p.t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestSandboxStopsWhileStarting(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			p := newSandboxProcess(t)
			p.Env = append(p.Env, "KUBEBUILDER_ASSETS="+neverReadyAssets(t))
			if signal == syscall.SIGHUP {
				// Under nohup, gopf would inherit an ignored SIGHUP unless we handle it.
				_, restore := ossignal.NotifyContext(t.Context(), signal)
				defer restore()
			}
			must(t, p.Start())
			must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
				logs, err := filepath.Glob(filepath.Join(p.temp, "*", "etcd.log"))
				return len(logs) > 0, err
			}))
			p.stop(signal, signalExitBase+int(signal))
		})
	}
}

func neverReadyAssets(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	syscall.ForkLock.RLock() // a fork now would keep the scripts open for writing
	defer syscall.ForkLock.RUnlock()
	for _, name := range []string{"etcd", "kube-apiserver"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n[ \"$2\" = --version ] || exec sleep 600\n"), 0o700))
	}
	return dir
}

func TestChildKilledBySignalGivesShellsCode(t *testing.T) {
	t.Parallel()
	err := runChild(t.Context(), []string{"/bin/sh", "-c", "kill -KILL $$"})
	if code, _ := errors.AsType[exitCode](err); code != 137 {
		t.Errorf("got %v, want exit status 137", err)
	}
}
