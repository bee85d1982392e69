package main

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/helm"
)

func init() {
	adapters["helm"] = adapter{summary: "Run the charts of an Operator SDK Helm operator", define: defineHelm, toolkit: toolkit{
		health: ":8081", metrics: ":8080",
		flags: slices.Concat(sdkToolkitFlags, []toolkitFlag{{name: "suppress-override-values", isSwitch: true, usage: "Events never show the values"}}),
	}}
}

func defineHelm(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	shared := defineSDKFlags(flags, "helm", "1m")
	return func(_ context.Context, in adapterInput) error {
		if err := shared.configure(in.op); err != nil {
			return err
		}
		return helm.Register(in.op, shared.watches, helm.Options{
			Program: shared.program, Period: shared.period, Timeout: shared.timeout, Concurrency: shared.concurrency,
		})
	}
}
