//go:build unix

package process

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// ownGroup makes cmd lead a process group, which is asked to end when cmd is cancelled.
func ownGroup(cmd *exec.Cmd) {
	// A session has no terminal, so a program that prompts on /dev/tty fails instead of hanging.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error {
		err := syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		if errors.Is(err, syscall.ESRCH) {
			return os.ErrProcessDone
		}
		return err
	}
}

func killGroup(leader *os.Process) {
	if syscall.Kill(-leader.Pid, syscall.SIGKILL) == nil { // as a rule the group is empty by now
		go reap(leader.Pid)
	}
}

// reap waits for the members of a group that have become our children. The first process
// of a container inherits every orphan, and their remains would use up its process ids.
func reap(group int) {
	for {
		if _, err := syscall.Wait4(-group, nil, 0, nil); err != nil && !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
