// Pool runs a command, usually go test, whose test packages borrow their sandboxes
// from one pool.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/gopf-dev/gopf/internal/testenv/testcluster"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: pool COMMAND [ARGUMENT...]")
	}
	pool, err := testcluster.NewPool()
	if err != nil {
		log.Fatal(err)
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the command gets Ctrl-C too, and we clean up after it
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Env = append(os.Environ(), testcluster.PoolVariable+"="+pool.Address())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := errors.Join(cmd.Run(), pool.Close()); err != nil {
		log.Fatal(err)
	}
}
