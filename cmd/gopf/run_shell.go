package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/shell"
)

func init() {
	adapters["shell"] = adapter{summary: "Run shell-operator hooks", define: defineShell}
}

func defineShell(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	var options shell.Options
	dir := flags.String("hooks", "", "the directory of the hooks")
	flags.DurationVar(&options.Timeout, "hook-timeout", 0, "how long one run of a hook may take (default 10m)")
	flags.DurationVar(&options.RetryDelay, "hook-retry-delay", 0, "the delay after a hook's first failure (default 5s)")
	return func(ctx context.Context, in adapterInput) (err error) {
		if *dir == "" {
			return usageError{errors.New("name the directory of the hooks with --hooks")}
		}
		if !in.offline() {
			if options.Cluster, err = in.cluster(); err != nil {
				return err
			}
		}
		return shell.Register(ctx, in.op, *dir, options)
	}
}
