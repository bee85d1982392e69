//go:build !unix

package process

import (
	"os"
	"os/exec"
)

// Without process groups, cancelling kills the program alone, as os/exec does by default.
func ownGroup(*exec.Cmd) {}

func killGroup(*os.Process) {}
