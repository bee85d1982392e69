//go:build unix

package process

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
)

func script(text string) Command { return Command{Program: "sh", Args: []string{"-c", text}} }

func TestOutputAndLog(t *testing.T) {
	t.Parallel()
	var logged []string
	c := script(`cat; printf '%s' "$WORD"; printf 'one\r\n\ntwo' >&2; exit 3`)
	c.Env = []string{"WORD=$(text)"}
	c.Log = funcr.New(func(_, args string) { logged = append(logged, args[strings.Index(args, `"stderr"`):]) }, funcr.Options{})
	out, err := c.Output(t.Context())
	var exit *ExitError
	if string(out) != "$(text)" || !errors.As(err, &exit) || exit.Code != 3 || !strings.HasSuffix(err.Error(), "two") {
		t.Errorf("got %q, %v", out, err)
	}
	if !slices.Equal(logged, []string{`"stderr"="one"`, `"stderr"="two"`}) {
		t.Errorf("logged %q", logged)
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	t.Parallel()
	file := func(text string) Command {
		path := filepath.Join(t.TempDir(), "hook")
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
		return Command{Program: path}
	}
	for want, c := range map[string]Command{
		"limit of 50ms":         {Program: "sleep", Args: []string{"600"}, Timeout: 50 * time.Millisecond},
		"99999 bytes to stdout": {Program: "cat", Args: []string{"/dev/zero"}, MaxOutput: 99999},
		"3 bytes to stderr":     {Program: "sh", Args: []string{"-c", "echo four >&2"}, MaxOutput: 3},
		"signal: killed":        script("kill -9 $$"),
		"no-such-one: get it":   {Program: "no-such-one", Fix: "get it"},
		"CRLF":                  file("#!/bin/sh\r\ntrue\r\n"),
		"byte order mark":       file("\ufeff#!/bin/sh\ntrue\n"),
	} {
		if err := c.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNoChildOutlivesTheRun(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]string{"cancelled": "wait", "finished": "exit 0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The child ignores SIGTERM, and holds our pipes and a FIFO whose end shows its death.
			c := script(`trap '' TERM; sleep 600 3>fifo & ` + end)
			c.Dir = t.TempDir()
			if err := syscall.Mkfifo(filepath.Join(c.Dir, "fifo"), 0o600); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := make(chan error)
			go func() { done <- c.Run(ctx) }()
			fifo, err := os.Open(filepath.Join(c.Dir, "fifo"))
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = fifo.Close() }()
			var want error
			if name == "cancelled" {
				want = context.Canceled
				cancel()
			}
			if err := <-done; !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			_ = fifo.SetReadDeadline(time.Now().Add(time.Minute))
			if _, err := io.ReadAll(fifo); err != nil {
				t.Errorf("the child lives: %v", err)
			}
		})
	}
}

func TestReadFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "answer")
	if err := errors.Join(os.WriteFile(path, []byte("four"), 0o600), syscall.Mkfifo(path+".fifo", 0o600)); err != nil {
		t.Fatal(err)
	}
	if data, err := ReadFile(path, 4); string(data) != "four" || err != nil {
		t.Errorf("got %q, %v", data, err)
	}
	for _, path := range []string{path, path + ".fifo"} {
		if _, err := ReadFile(path, 3); err == nil {
			t.Errorf("%s was read", path)
		}
	}
}
