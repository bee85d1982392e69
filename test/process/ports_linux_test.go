package process

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

// listeners counts the TCP sockets that a process listens on.
func listeners(p *process) (count int) {
	const stateColumn, inodeColumn, listening = 3, 9, "0A"
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Process.Pid))
	p.bed.Must(err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // it may have been closed since
		open[target] = true
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", p.Process.Pid, table)) // there may be no IPv6
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if socket := "socket:[" + fields[inodeColumn] + "]"; fields[stateColumn] == listening && open[socket] {
				delete(open, socket) // a table that changes while it is read may repeat a line
				count++
			}
		}
	}
	return count
}

func TestPortsOpenOnlyWhenAskedFor(t *testing.T) {
	b := bed.New(t)
	b.Equal("ports by default", listeners(replica(b, "plain").start().awaitLog("Operator started")), 0)

	p := replica(b, "serving", "--health-address", anyPort, "--metrics-address", anyPort, "--pprof-address", anyPort).start()
	awaitReply(b, "health", "/readyz", "200 ok")
	awaitReply(b, "metrics", "/metrics", "200 ", "\ngopf_objects{")
	awaitReply(b, "pprof", "/debug/pprof/goroutine?debug=1", "200 goroutine profile")
	b.Equal("profiles on the metrics port", get(b, "metrics", "/debug/pprof/")[:3], "404")
	b.Eventually("three ports", func() bool { return listeners(p) == 3 })
}
