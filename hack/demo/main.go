// Demo is what "make demo" runs: examples/database, as a real process, on a sandbox.
// It shows each step, and fails if anything is not as it should be.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

func main() {
	ctrllog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo failed:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe demo passed.")
}

func run(ctx context.Context) (err error) {
	heading("Build examples/database and start a sandbox")
	dir, err := os.MkdirTemp("", "gopf-demo")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	program := filepath.Join(dir, "database")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", program, "./examples/database").CombinedOutput(); err != nil {
		return fmt.Errorf("build the example: %w\n%s", err, out)
	}
	// Without a garbage collector, only the delete handler can remove the ConfigMap.
	box, err := sandbox.Start(ctx, sandbox.Options{Progress: os.Stdout, NoControllerManager: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, box.Stop()) }()

	operator := exec.Command(program, "--kubeconfig", box.Kubeconfig, "--install-crds", "--log-format", "text")
	operator.Stdout, operator.Stderr = os.Stdout, os.Stdout
	if err := operator.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, operator.Process.Signal(syscall.SIGTERM), operator.Wait()) }()
	admin, err := client.New(box.Config, client.Options{})
	if err != nil {
		return err
	}
	return tour{admin}.take(ctx)
}

func heading(text string) { fmt.Printf("\n=== %s\n", text) }
