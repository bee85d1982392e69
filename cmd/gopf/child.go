package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// runChild runs argv on our standard streams with env added, passes on the signal
// that ends ctx, and waits. A failure of the command is returned as its exitCode.
func runChild(ctx context.Context, argv []string, env ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), env...)
	cmd.Cancel = func() error {
		stop, ok := errors.AsType[signalError](context.Cause(ctx))
		if !ok {
			stop.signal = syscall.SIGTERM
		}
		// Ctrl-C has reached the child already, and many programs take a
		// second one as an order to skip their clean-up.
		if stop.signal == syscall.SIGINT && inForeground() {
			return nil
		}
		return cmd.Process.Signal(stop.signal)
	}
	err := cmd.Run()
	state := cmd.ProcessState
	if state == nil {
		return err
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitCode(signalExitBase + int(status.Signal()))
	}
	if !state.Success() {
		return exitCode(state.ExitCode())
	}
	return nil
}
