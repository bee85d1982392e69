package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/cli"
	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
)

var runCommand = command{
	name:    "run",
	usage:   "ADAPTER [adapter flags] [command] [flags]",
	summary: "Run an operator that was written for another toolkit",
	run:     runAdapter,
}

// An adapter makes an operator out of another toolkit's files.
type adapter struct {
	summary string
	// define declares the adapter's flags. register is called once they are parsed,
	// and returns a usageError for a mistake in them.
	define func(flags *pflag.FlagSet) (register func(ctx context.Context, in adapterInput) error)
	// toolkit is the command line of the toolkit's own program.
	toolkit toolkit
}

// adapters is filled by the init function of each run_NAME.go.
var adapters = map[string]adapter{}

// adapterInput is what an adapter registers with.
type adapterInput struct {
	op *runtime.Operator
	// args are the operator's command and flags.
	args []string
}

// offline reports whether the command must work without a cluster.
func (in adapterInput) offline() bool { return len(in.args) > 0 && in.args[0] == "manifests" }

// cluster finds the cluster that the operator's command will use.
func (in adapterInput) cluster() (*rest.Config, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	kubeconfig, contextName := flags.String("kubeconfig", "", ""), flags.String("context", "", "")
	own, _ := splitArgs(flags, in.args)
	if err := parseFlags(flags, own); err != nil {
		return nil, err
	}
	if given := operator.Of(in.op).Config; given != nil && *kubeconfig+*contextName == "" {
		return given, nil
	}
	target, err := connect.Find(*kubeconfig, *contextName)
	return target.Config, err
}

func runAdapter(ctx context.Context, flags *pflag.FlagSet, args []string) error {
	names := slices.Sorted(maps.Keys(adapters))
	if len(args) == 0 {
		return usageError{fmt.Errorf("name an adapter: %s", strings.Join(names, ", "))}
	}
	if isHelp(args[0]) {
		fmt.Print("Usage:\n  gopf run ADAPTER [adapter flags] [command] [flags]\n\nAdapters:\n")
		for _, name := range names {
			fmt.Printf("  %-16s%s\n", name, adapters[name].summary)
		}
		return nil
	}
	chosen, known := adapters[args[0]]
	if !known {
		return usageError{fmt.Errorf("%q is not an adapter: name one of %s", args[0], strings.Join(names, ", "))}
	}
	flags.SetOutput(io.Discard)
	in, register, err := chosen.parse(flags, "gopf-"+args[0], args[1:], os.Stderr)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(in.args, isHelp) || len(in.args) > 0 && in.args[0] == "help" {
		fmt.Printf("%s.\n\nAdapter flags:\n%s\n", chosen.summary, flags.FlagUsages())
	} else if err := register(ctx, in); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	if code := cli.Main(ctx, operator.Of(in.op), "gopf run "+args[0], in.args, os.Stdout, os.Stderr); code != 0 {
		return exitCode(code)
	}
	return nil
}

// parse makes an operator that has the settings in args, and nothing registered yet.
func (a adapter) parse(flags *pflag.FlagSet, defaultName string, args []string, notes io.Writer) (in adapterInput, register func(context.Context, adapterInput) error, err error) {
	name := flags.String("name", defaultName, "the operator's name, which keys its finalizer, ledger and lease")
	register = a.define(flags)
	a.toolkit.define(flags)
	if a.toolkit.respell != nil {
		args = a.toolkit.respell(flags, args)
	}
	own, others := splitArgs(flags, args)
	if err := parseFlags(flags, own); err != nil {
		return in, nil, err
	}
	in = adapterInput{runtime.New(*name), others}
	return in, register, a.toolkit.apply(flags, operator.Of(in.op), notes)
}

func isHelp(arg string) bool { return arg == "--help" || arg == "-h" }

// splitArgs separates the flags that are declared in flags, with their values,
// from all other arguments.
func splitArgs(flags *pflag.FlagSet, args []string) (own, others []string) {
	for i := 0; i < len(args); i++ {
		var flag *pflag.Flag
		var hasValue bool
		switch arg := args[i]; {
		case arg == "--":
			return own, append(others, args[i:]...)
		case strings.HasPrefix(arg, "--"):
			var name string
			name, _, hasValue = strings.Cut(arg[2:], "=")
			flag = flags.Lookup(name)
		case len(arg) > 1 && arg[0] == '-':
			flag, hasValue = flags.ShorthandLookup(arg[1:2]), len(arg) > 2
		}
		switch {
		case flag == nil:
			others = append(others, args[i])
		case hasValue || flag.NoOptDefVal != "" || i+1 == len(args):
			own = append(own, args[i])
		default:
			own = append(own, args[i], args[i+1])
			i++
		}
	}
	return own, others
}
