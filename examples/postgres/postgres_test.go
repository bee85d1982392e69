//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// startPostgres runs a server on loopback until the test ends, and returns a superuser's pool.
func startPostgres(t *testing.T) *pgxpool.Pool {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	install := exec.Command("../../.ci/install-program", "postgres")
	install.Stderr = os.Stderr
	bin, err := install.Output()
	must(err)
	dir, err := os.MkdirTemp("", "postgres") // another user cannot enter t.TempDir
	must(err)
	t.Cleanup(func() { must(os.RemoveAll(dir)) })
	password, passwordFile, data := rand.Text(), filepath.Join(dir, "password"), filepath.Join(dir, "data")
	must(os.WriteFile(passwordFile, []byte(password), 0o600))
	account, err := accountFor(dir, passwordFile)
	must(err)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(strings.TrimSpace(string(bin)), name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if out, err := command("initdb", "-D", data, "-U", "admin", "--pwfile", passwordFile, "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}

	// A port that was free may be taken before the server binds it.
	for range 5 {
		port, err := freePort()
		must(err)
		server, log := command("postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"), &strings.Builder{}
		server.Stderr = log
		must(server.Start())
		running, exited := context.WithTimeout(context.Background(), time.Minute)
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			defer exited()
			_ = server.Wait() // its log says why
		}()
		pool, err := pgxpool.New(t.Context(), fmt.Sprintf("host=127.0.0.1 port=%s user=admin password=%s dbname=postgres sslmode=disable pool_max_conns=8", port, password))
		must(err)
		stop := func() {
			pool.Close()
			_ = server.Process.Signal(syscall.SIGQUIT) // it may have exited
			<-ended
		}
		for running.Err() == nil {
			if pool.Ping(running) == nil {
				t.Cleanup(stop)
				return pool
			}
			time.Sleep(20 * time.Millisecond)
		}
		stop()
		t.Log(log)
	}
	t.Fatal("PostgreSQL did not start")
	return nil
}

// accountFor gives files to the user that runs the server, which refuses to be root.
func accountFor(files ...string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // it is a number on Unix
	gid, _ := strconv.Atoi(nobody.Gid)
	for _, file := range files {
		err = errors.Join(err, os.Chown(file, uid, gid))
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}
