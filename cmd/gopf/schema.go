package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/internal/deploy/schematool"
	"github.com/gopf-dev/gopf/internal/deploy/schematool/upstream"
)

var schemaCommand = command{
	name:    schematool.Command,
	usage:   "< REQUESTS",
	summary: "Default and validate objects for an operator's plan command, which runs this itself",
	run: func(ctx context.Context, flags *pflag.FlagSet, args []string) error {
		if err := parseFlags(flags, args); err != nil {
			return err
		}
		if flags.NArg() > 0 {
			return usageError{errors.New("it takes no argument")}
		}
		defer context.AfterFunc(ctx, func() { _ = os.Stdin.Close() })()
		return upstream.Serve(ctx, os.Stdin, os.Stdout)
	},
}
