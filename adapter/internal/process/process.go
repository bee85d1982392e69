// Package process runs other people's programs within limits of time and output.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
)

const (
	// DefaultMaxOutput is the MaxOutput of a Command that names none.
	DefaultMaxOutput = 16 << 20

	// grace is how long a program has to act on SIGTERM, and how long its
	// children may hold its pipes once it has ended.
	grace = 3 * time.Second
)

// Command is a program to run with empty stdin, in a process group of its own.
// No member of that group outlives the run.
type Command struct {
	// Program is a path, or a name to look up in PATH.
	Program string
	// Args follow the program's name. No shell reads them.
	Args []string
	// Dir is the working directory; empty means ours.
	Dir string
	// Env holds KEY=value entries that are laid over our own environment.
	Env []string
	// Withhold lists prefixes of the variables that the program does not inherit.
	Withhold []string
	// Timeout ends a run that takes longer, unless it is zero.
	Timeout time.Duration
	// MaxOutput ends a run that writes more bytes to stdout, or to stderr.
	MaxOutput int
	// Log gets each line that is not captured. The zero value drops them.
	Log logr.Logger
	// Fix says how to install the program, should it be missing.
	Fix string
}

// ExitError reports a program that ended by itself without success.
type ExitError struct {
	// Code is the exit code, or -1 after a signal.
	Code int
	// Stderr is the end of what the program wrote there.
	Stderr string

	message string
}

// Error names the program, how it ended, and its last words.
func (e *ExitError) Error() string {
	if e.Stderr == "" {
		return e.message
	}
	return e.message + ": " + e.Stderr
}

// Find returns the path of a program, or an error that names it and ends with fix.
func Find(program, fix string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("cannot find the program %s: %s (%w)", program,
			cmp.Or(fix, "install it, or add its directory to PATH"), err)
	}
	return filepath.Abs(path) // it may run in another directory
}

// Run runs the program and logs both of its streams.
// If ctx ends first, the error wraps the cause of that.
func (c Command) Run(ctx context.Context) error {
	stdout := &lines{log: c.Log, stream: "stdout"}
	defer stdout.flush()
	return c.run(ctx, stdout)
}

// Output is like Run, but returns stdout, even beside an error, and logs only stderr.
func (c Command) Output(ctx context.Context) ([]byte, error) {
	var stdout capture
	err := c.run(ctx, &stdout)
	return stdout, err
}

func (c Command) run(ctx context.Context, stdout io.Writer) error {
	path, err := Find(c.Program, c.Fix)
	if err != nil {
		return err
	}
	most := cmp.Or(c.MaxOutput, DefaultMaxOutput)
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("it ran for longer than the limit of %s", c.Timeout))
		defer cancel()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var last tail
	logged := &lines{log: c.Log, stream: "stderr"}
	defer logged.flush()
	flooded := func(stream string) func() {
		return func() { stop(fmt.Errorf("it wrote more than the limit of %d bytes to %s", most, stream)) }
	}
	out := &limited{to: stdout, room: most, exceeded: flooded("stdout")}
	errs := &limited{to: io.MultiWriter(&last, logged), room: most, exceeded: flooded("stderr")}

	cmd, err := c.start(ctx, path, out, errs)
	if err == nil {
		err = cmd.Wait()
		killGroup(cmd.Process)
	}
	var exit *exec.ExitError
	switch {
	case out.room < 0 || errs.room < 0, err != nil && ctx.Err() != nil:
		return fmt.Errorf("%s was stopped: %w", c.Program, context.Cause(ctx))
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.As(err, &exit):
		return &ExitError{Code: exit.ExitCode(), Stderr: last.String(), message: fmt.Sprintf("%s failed with %s", c.Program, exit)}
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot start %s: install the interpreter named on its #! line, and save it without CRLF line ends (%w)", c.Program, err)
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("cannot start %s: a script must begin with #!, with no byte order mark before it (%w)", c.Program, err)
	}
	return fmt.Errorf("cannot run %s: %w", c.Program, err)
}

func (c Command) start(ctx context.Context, path string, stdout, stderr io.Writer) (*exec.Cmd, error) {
	for try := 1; ; try++ {
		cmd := exec.CommandContext(ctx, path, c.Args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Dir, stdout, stderr, grace
		cmd.Env = append(slices.DeleteFunc(cmd.Environ(), c.withholds), c.Env...)
		ownGroup(cmd)
		// A program that was just written stays busy while any fork of ours holds its descriptor.
		if err := cmd.Start(); !errors.Is(err, syscall.ETXTBSY) || try == 20 {
			return cmd, err
		}
		time.Sleep(time.Duration(try) * 10 * time.Millisecond)
	}
}

func (c Command) withholds(entry string) bool {
	return slices.ContainsFunc(c.Withhold, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}

// ReadFile reads a file that a program wrote, and refuses one of more than most bytes.
func ReadFile(path string, most int) ([]byte, error) {
	// Opening a pipe left in its place would block for ever.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(most)+1))
	if len(data) > most {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, most)
	}
	return data, err
}
