package process

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"syscall"
)

const (
	podAPIHost, podAPIPort = "127.0.0.1", "6443"
	apiSocket, probeSocket = "api", "probes"
)

// runInPodNetwork serves the pod's end of the sockets, and runs the bubblewrap in its
// arguments. When its input ends, it sends the container SIGTERM.
func runInPodNetwork(probedPort string) {
	api, apiErr := net.Listen("tcp", net.JoinHostPort(podAPIHost, podAPIPort))
	probes, probesErr := net.Listen("unix", probeSocket)
	info, infoWriter, pipeErr := os.Pipe()
	cmd := exec.Command(os.Args[1], append([]string{"--info-fd", "3"}, os.Args[2:]...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{infoWriter}
	var container struct {
		PID int `json:"child-pid"`
	}
	if err := errors.Join(apiErr, probesErr, pipeErr, cmd.Start(), infoWriter.Close(), json.NewDecoder(info).Decode(&container)); err != nil {
		log.Fatal(err)
	}
	go forward(api, "unix", apiSocket)
	go forward(probes, "tcp", "127.0.0.1:"+probedPort)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(container.PID, syscall.SIGTERM)
	}()
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
}

func forward(from net.Listener, network, address string) {
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	for {
		in, err := from.Accept()
		if err != nil {
			return
		}
		out, err := net.Dial(network, address)
		if err != nil {
			_ = in.Close()
			continue
		}
		go relay(in, out)
		go relay(out, in)
	}
}
