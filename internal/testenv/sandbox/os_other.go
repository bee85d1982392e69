//go:build !unix

package sandbox

import (
	"errors"
	"os"
	"os/exec"
)

var errUnsupportedOS = errors.New("the sandbox needs Linux or macOS; on Windows, run it under WSL")

func makeFIFO(string) error                { return errUnsupportedOS }
func holdFIFO(string) (func(), error)      { return nil, errUnsupportedOS }
func detach(*exec.Cmd)                     {}
func writeExecutable(string, []byte) error { return errUnsupportedOS }
func tryLock(*os.File) (bool, error)       { return false, errUnsupportedOS }
