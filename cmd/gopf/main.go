// Gopf is the command-line tool for developing operators with gopf.
//
// Usage:
//
//	gopf <command> [arguments]
//
// Run "gopf help" for the commands, and "gopf <command> --help" for their flags.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/pflag"
)

// A command is one subcommand. Each has a file of its own.
type command struct {
	name    string
	usage   string // the arguments, as shown after the name
	summary string
	// run declares its flags and calls parseFlags. ctx ends on a stop signal.
	run func(ctx context.Context, flags *pflag.FlagSet, args []string) error
}

var commands = []command{
	runCommand,
	newCommand,
	imageCommand,
	sandboxCommand,
	schemaCommand,
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

// An exitCode ends the program with that code and no message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// A signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return e.signal.String() }

// signalExitBase plus a signal's number is how shells report death by that signal.
const signalExitBase = 128

func main() {
	os.Exit(run(signalContext(), os.Args[1:]))
}

func run(ctx context.Context, args []string) int {
	if len(args) == 0 {
		printCommands(os.Stderr)
		return 2
	}
	if slices.Contains([]string{"help", "--help", "-h"}, args[0]) {
		if len(args) == 1 {
			printCommands(os.Stdout)
			return 0
		}
		args = []string{args[1], "--help"}
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		fmt.Fprintf(os.Stderr, "gopf: unknown command %q; run \"gopf help\" for the list\n", args[0])
		return 2
	}
	return commands[i].execute(ctx, args[1:])
}

func (c command) execute(ctx context.Context, args []string) int {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.Usage = func() {
		fmt.Printf("%s.\n\nUsage:\n  gopf %s %s\n\nFlags:\n%s", c.summary, c.name, c.usage, flags.FlagUsages())
	}
	err := c.run(ctx, flags, args)
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if stop, ok := errors.AsType[signalError](err); ok {
		return signalExitBase + int(stop.signal)
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(os.Stderr, "gopf %s: %v\nUsage: gopf %s %s\n", c.name, err, c.name, c.usage)
		return 2
	}
	fmt.Fprintf(os.Stderr, "gopf %s: %v\n", c.name, err)
	return 1
}

func parseFlags(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		return usageError{err}
	}
	return err
}

func printCommands(w io.Writer) {
	_, _ = fmt.Fprint(w, "Usage:\n  gopf <command> [arguments]\n\nCommands:\n")
	for _, c := range commands {
		_, _ = fmt.Fprintf(w, "  %-14s%s\n", c.name, c.summary)
	}
}

// signalContext ends on the first stop signal, with a signalError as its cause.
// A second signal kills the program.
func signalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		received, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(signalError{received})
	}()
	return ctx
}
