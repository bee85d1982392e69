package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/metacontroller"
)

func init() {
	adapters["metacontroller"] = adapter{summary: "Call the webhooks of Metacontroller's manifests", define: defineMetacontroller}
}

func defineMetacontroller(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	var options metacontroller.Options
	flags.StringArrayVarP(&options.Files, "filename", "f", nil, "`file` with controllers, or with the CRDs that they name; repeatable")
	flags.StringToStringVar(&options.Resolve, "resolve", nil, "send the calls for a host elsewhere, as `HOST=ADDR:PORT`; repeatable")
	flags.StringSliceVar(&options.Related, "related", nil, "`resources` that customize hooks ask for, such as secrets,deployments.apps, for manifests and check")
	return func(_ context.Context, in adapterInput) error {
		if len(options.Files) == 0 {
			return usageError{errors.New("name the controller's manifest with -f")}
		}
		if !in.offline() {
			options.Cluster = in.cluster
		}
		return metacontroller.Register(in.op, options)
	}
}
