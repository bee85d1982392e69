// Package cli is the command line of every operator.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/operator"
)

// command is one subcommand. define adds its flags and returns its action.
type command struct {
	name, arguments, summary string
	define                   func(*invocation) (action func(ctx context.Context, args []string) error)
	// callsHandlers is set for a command that takes the program's own flags too.
	callsHandlers bool
}

// commands starts with the default one.
var commands = []command{runCommand, manifestsCommand, checkCommand, planCommand, explainCommand, retryCommand, migrateCommand, releaseCommand}

// invocation is one use of the command line.
type invocation struct {
	operator       *operator.Operator
	flags          *pflag.FlagSet
	stdout, stderr io.Writer
}

// usageError is a mistake in the arguments.
type usageError struct{ error }

// Main runs the command that args name, and returns the exit code.
func Main(ctx context.Context, o *operator.Operator, program string, args []string, stdout, stderr io.Writer) int {
	err := dispatch(ctx, &invocation{operator: o, stdout: stdout, stderr: stderr}, program, args)
	if err == nil {
		return 0
	}
	if errors.Is(err, errChanges) {
		return 3
	}
	if _, usage := errors.AsType[usageError](err); usage {
		_, _ = fmt.Fprintf(stderr, "%s: %v (see %s --help)\n", program, err, program)
		return 2
	}
	for line := range strings.Lines(err.Error()) {
		_, _ = fmt.Fprintf(stderr, "%s: %s\n", program, strings.TrimRight(line, "\n"))
	}
	return 1
}

func dispatch(ctx context.Context, in *invocation, program string, args []string) error {
	chosen, args, err := choose(args)
	if err != nil {
		return err
	}
	in.flags = pflag.NewFlagSet(program, pflag.ContinueOnError)
	in.flags.SetOutput(io.Discard)
	action := chosen.define(in)
	if chosen.callsHandlers {
		if err := in.programFlags(); err != nil {
			return err
		}
		args = in.withTwoDashes(args)
	}
	if verbose := in.flags.Lookup("verbose"); verbose != nil && verbose.Value.Type() == "count" {
		args = joinVerbosity(args)
	}
	switch err := in.flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return in.printHelp(program, chosen)
	case err != nil:
		return usageError{err}
	case chosen.arguments == "" && in.flags.NArg() > 0:
		return usageError{fmt.Errorf("unexpected argument %q: a command goes before its flags", in.flags.Arg(0))}
	}
	return action(ctx, in.flags.Args())
}

func choose(args []string) (command, []string, error) {
	switch {
	case len(args) == 0 || strings.HasPrefix(args[0], "-"):
		return commands[0], args, nil
	case args[0] == "help":
		return choose(append(args[1:len(args):len(args)], "--help"))
	}
	for _, c := range commands {
		if c.name == args[0] {
			return c, args[1:], nil
		}
	}
	return command{}, nil, usageError{fmt.Errorf("unknown command %q", args[0])}
}

func (in *invocation) printHelp(program string, chosen command) error {
	var help strings.Builder
	fmt.Fprintf(&help, "Usage: %s [flags]\n\n%s\n\nFlags:\n%s", strings.TrimSpace(program+" "+chosen.name+" "+chosen.arguments), chosen.summary, in.flags.FlagUsages())
	if chosen.name == commands[0].name {
		help.WriteString("\nCommands:\n")
		for _, c := range commands {
			fmt.Fprintf(&help, "  %-10s %s\n", c.name, c.summary)
		}
	}
	_, err := io.WriteString(in.stdout, help.String())
	return err
}

// clusterFlags adds the flags that choose a cluster. The func that it returns sets
// the operator's Config, and gives the namespace that kubectl would use.
func (in *invocation) clusterFlags() (find func() (namespace string, err error)) {
	kubeconfig := in.flags.String("kubeconfig", "", "kubeconfig file (default: KUBECONFIG, ~/.kube/config, then the Pod's service account)")
	contextName := in.flags.String("context", "", "context in the kubeconfig (default: the current one)")
	return func() (string, error) {
		if in.operator.Config != nil && *kubeconfig == "" && *contextName == "" {
			return "default", nil
		}
		target, err := connect.Find(*kubeconfig, *contextName)
		in.operator.Config = target.Config
		return target.Namespace, err
	}
}

// scopeFlag adds --namespace as the namespaces that the operator serves.
func (in *invocation) scopeFlag() {
	in.flags.StringArrayVarP(&in.operator.Namespaces, "namespace", "n", in.operator.Namespaces,
		`namespace or pattern to serve, such as "team-*" or "!kube-*"; repeatable (default: all)`)
	in.namespaceSelectorFlag(&in.operator.NamespaceSelector)
}

func (in *invocation) namespaceSelectorFlag(selector *string) {
	in.flags.StringVar(selector, "namespace-selector", *selector, `serve only the namespaces with these labels, such as "team=a"`)
}
