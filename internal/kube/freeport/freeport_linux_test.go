package freeport_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/gopf-dev/gopf/internal/kube/freeport"
)

// listenOnce returns the port that a listener got.
func listenOnce(t *testing.T, port int) int {
	t.Helper()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestAReservedPortGoesOnlyToAServerThatNamesIt(t *testing.T) {
	// Linux draws from about 7,000 ports, so ports that were merely free would come up again.
	reserved := map[int]bool{}
	for range 200 {
		port, release, err := freeport.Reserve(t.Context(), "127.0.0.1")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(release)
		if reserved[port] {
			t.Fatalf("port %d was reserved twice", port)
		}
		reserved[port] = true
	}
	for range 300 {
		if port := listenOnce(t, 0); reserved[port] {
			t.Fatalf("reserved port %d went to a listener that asked for any", port)
		}
	}
	for port := range reserved {
		listenOnce(t, port)
	}
}
