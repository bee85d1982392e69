//go:build unix

package sandbox

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func makeFIFO(path string) error {
	return os.NewSyscallError("mkfifo", unix.Mkfifo(path, 0o600))
}

// holdFIFO becomes a writer of the FIFO. It keeps a bare descriptor, because the
// garbage collector would close an os.File once the Sandbox is unreachable.
func holdFIFO(path string) (release func(), err error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return func() { _ = unix.Close(fd) }, nil
}

// detach keeps signals meant for our terminal or process group away from cmd.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
}

// writeExecutable holds off forks while it writes. A child that inherited the
// open file would make running it fail with "text file busy".
func writeExecutable(path string, data []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, data, 0o700)
}

// tryLock takes an exclusive lock that lasts until f is closed.
func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}
