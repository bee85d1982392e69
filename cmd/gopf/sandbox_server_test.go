//go:build unix && !quick

package main

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
)

func TestSandboxServesUntilInterrupted(t *testing.T) {
	t.Parallel()
	p := newSandboxProcess(t, "--crd", writeFile(t, widgetCRD))
	path, err := exec.Command("/bin/sh", "-c", p.startAndReadLine()+`printf %s "$KUBECONFIG"`).Output()
	must(t, err)
	if !strings.HasPrefix(string(path), p.temp) {
		t.Fatalf("the line sets KUBECONFIG to %q, outside %q", path, p.temp)
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", string(path))
	must(t, err)
	client := discovery.NewDiscoveryClientForConfigOrDie(cfg)
	_, err = client.ServerResourcesForGroupVersion("example.com/v1")
	must(t, err)

	p.stop(syscall.SIGINT, 0)
	if _, err := client.ServerVersion(); err == nil {
		t.Error("the server still answers")
	}
}

func TestSandboxRunsCommand(t *testing.T) {
	t.Parallel()
	const script = `trap 'exit 7' TERM; grep -c 'server: https://127.0.0.1' "$KUBECONFIG" | tr -d '\n'; echo " $0"; while kill -0 $PPID; do sleep 0.1; done`
	p := newSandboxProcess(t, "--", "/bin/sh", "-c", script, "--crd $(as text)")
	if got, want := p.startAndReadLine(), "1 --crd $(as text)\n"; got != want {
		t.Errorf("the command printed %q, want %q", got, want)
	}
	p.stop(syscall.SIGTERM, 7)
}
