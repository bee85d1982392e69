package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/metacontroller"
)

func init() {
	adapters["metacontroller"] = adapter{summary: "Call the webhooks of Metacontroller's manifests", define: defineMetacontroller, toolkit: toolkit{
		health: ":8081", metrics: ":9999", respell: withTwoDashes,
		flags: slices.Concat(managerFlags,
			[]toolkitFlag{
				onSwitch("leader-election", "the same as --leader-elect, with the Lease metacontroller", func(t *translation) { t.LeaderElect, t.LeaseName = true, "metacontroller" }),
				leaseFlag("leader-election-id"),
				setting("debug-addr", "the same as --metrics-address", func(t *translation) *string { return &t.MetricsAddress }),
				{name: "logtostderr", isSwitch: true, usage: "the log always goes there"},
			},
			noEffect("the lock is always a Lease", "leader-election-resource-lock"),
			noEffect("kinds are looked up when they are needed", "discovery-interval"),
			noEffect("caches need no flush; set a controller's resyncPeriodSeconds for another period than 30 minutes", "cache-flush-interval"),
			noEffect("the API server's own fairness paces requests", "client-go-qps", "client-go-burst"),
			noEffect("Events are rationed at Metacontroller's default rate", "events-qps", "events-burst"),
			noEffect("children are applied server-side where the server allows it, under the operator's name", "apply-strategy", "apply-strategy-ssa-field-manager"),
		),
	}}
}

// withTwoDashes respells long flags that have one, which Go's flag package allows.
func withTwoDashes(flags *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		name, hasDash := strings.CutPrefix(name, "-")
		if hasDash && (flags.Lookup(name) != nil || slices.Contains([]string{"workers", "metrics-address", "pprof-address", "kubeconfig"}, name)) {
			args[i] = "-" + arg
		}
	}
	return args
}

func defineMetacontroller(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	var options metacontroller.Options
	flags.StringArrayVarP(&options.Files, "filename", "f", nil, "`file` with controllers, or with the CRDs that they name; repeatable")
	flags.StringToStringVar(&options.Resolve, "resolve", nil, "send the calls for a host elsewhere, as `HOST=ADDR:PORT`; repeatable")
	flags.StringSliceVar(&options.Related, "related", nil, "`resources` that customize hooks ask for, such as secrets,deployments.apps, for manifests and check")
	flags.StringVar(&options.Selector, "target-label-selector", "", "run only the controllers that have these `labels`")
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
