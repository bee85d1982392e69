package bed

import (
	"os"
	"os/exec"
	"strings"
	"sync"
)

// installations holds a func() ([]byte, error) for each program's name.
var installations sync.Map

// Installed has .ci/install-program provide a program, and returns the path that it prints.
func (b *Bed) Installed(program string) string {
	b.T.Helper()
	cmd := exec.Command("../../.ci/install-program", program)
	cmd.Stderr = os.Stderr
	install, _ := installations.LoadOrStore(program, sync.OnceValues(cmd.Output))
	path, err := install.(func() ([]byte, error))()
	if err != nil {
		b.T.Fatalf("%s is missing (%v): run .ci/install-program %[1]s to see why", program, err)
	}
	return strings.TrimSpace(string(path))
}
