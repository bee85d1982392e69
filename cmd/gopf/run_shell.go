package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/adapter/shell"
	"github.com/gopf-dev/gopf/internal/kube/connect"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
)

func init() {
	adapters["shell"] = adapter{summary: "Run shell-operator hooks", define: defineShell, toolkit: toolkit{metrics: ":9115", respell: respellStart, flags: shellFlags}}
}

// ownNamespaceFlag is --namespace as shell-operator means it.
const ownNamespaceFlag = "own-namespace"

var shellFlags = slices.Concat(
	[]toolkitFlag{
		sameAs("hooks-dir", "hooks"),
		setting(ownNamespaceFlag+" SHELL_OPERATOR_NAMESPACE", "the namespace that the operator is deployed in, for webhooks; after start, also --namespace",
			func(t *translation) *string { return &t.Webhooks.Namespace }),
		{name: "tmp-dir SHELL_OPERATOR_TMP_DIR", usage: "sets TMPDIR", set: func(_ *translation, dir string) error {
			return errors.Join(os.MkdirAll(dir, 0o700), os.Setenv("TMPDIR", dir))
		}},
		{name: "listen-address SHELL_OPERATOR_LISTEN_ADDRESS", usage: "the host of --metrics-address", set: func(t *translation, host string) error {
			t.MetricsAddress = net.JoinHostPort(host, "9115")
			return nil
		}},
		{name: "listen-port SHELL_OPERATOR_LISTEN_PORT", usage: "the port of --metrics-address", set: func(t *translation, port string) error {
			host, _, _ := net.SplitHostPort(t.MetricsAddress) // it may be empty
			t.MetricsAddress = net.JoinHostPort(host, port)
			return nil
		}},
		{name: "kube-config KUBE_CONFIG", usage: "sets KUBECONFIG", set: func(_ *translation, path string) error { return os.Setenv("KUBECONFIG", path) }},
		{name: "kube-context KUBE_CONTEXT", usage: "the same as --context", set: func(t *translation, name string) error {
			target, err := connect.Find("", name)
			t.Config = target.Config
			return err
		}},
		{name: "kube-server KUBE_SERVER", usage: "the address of an API server that needs no credentials", set: func(t *translation, address string) error {
			t.Config = &rest.Config{Host: address}
			return nil
		}},
		{name: "log-level LOG_LEVEL", usage: "debug logs more", set: setLogLevel},
		{name: "log-type LOG_TYPE", usage: "json or text", set: setLogFormat},
		{name: "log-no-time", isSwitch: true, usage: "gopf's log has one layout"},
		{name: "log-proxy-hook-json", isSwitch: true, usage: "hooks' output is logged as text"},
		{name: "debug-keep-tmp-files", isSwitch: true, usage: "a run's files are always removed"},
		{name: "debug-kubernetes-api", isSwitch: true, usage: "give -v 8 to see requests"},
	},
	noEffect("there is no debug endpoint", "debug-unix-socket", "debug-http-addr"),
	noEffect("gopf's own metrics begin with gopf_", "prometheus-metrics-prefix"),
	noEffect("the API server's own fairness paces requests", "kube-client-qps", "kube-client-burst", "object-patcher-kube-client-qps", "object-patcher-kube-client-burst"),
	noEffect("an operation of the patch file has 30 seconds", "object-patcher-kube-client-timeout"),
	noEffect("webhooks use the Services and certificates that come with the output of the manifests command", webhookFlagNames()...),
)

func webhookFlagNames() []string {
	names := []string{"validating-webhook-configuration-name"}
	for _, kind := range []string{"validating", "conversion"} {
		for _, part := range []string{"service-name", "server-cert", "server-key", "ca", "client-ca", "listen-port", "listen-address"} {
			names = append(names, kind+"-webhook-"+part)
		}
	}
	return names
}

// respellStart reads shell-operator's command, start, as run. The hooks are then where
// that program looks for them, and --namespace does not narrow what is served.
func respellStart(flags *pflag.FlagSet, args []string) []string {
	own, others := splitArgs(flags, args)
	dir := os.Getenv("SHELL_OPERATOR_HOOKS_DIR")
	if len(others) > 0 && others[0] == "start" {
		dir, others = cmp.Or(dir, "hooks"), others[1:]
		for i, arg := range others {
			if arg == "--namespace" || strings.HasPrefix(arg, "--namespace=") {
				others[i] = "--" + ownNamespaceFlag + strings.TrimPrefix(arg, "--namespace")
			}
		}
	}
	if dir != "" && !slices.ContainsFunc(own, func(arg string) bool { return strings.HasPrefix(arg, "--hooks") }) {
		others = append(others, "--hooks-dir="+dir)
	}
	return append(others, own...)
}

func defineShell(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	var options shell.Options
	dir := flags.String("hooks", "", "the directory of the hooks")
	flags.DurationVar(&options.Timeout, "hook-timeout", 0, "how long one run of a hook may take (default: no limit)")
	flags.DurationVar(&options.RetryDelay, "hook-retry-delay", 0, "the delay after a hook's first failure (default 5s)")
	policy := flags.String("validating-webhook-failure-policy", os.Getenv("VALIDATING_WEBHOOK_FAILURE_POLICY"), "Fail or Ignore, for the validating bindings that name no failurePolicy")
	return func(ctx context.Context, in adapterInput) (err error) {
		switch {
		case *dir == "":
			return usageError{errors.New("name the directory of the hooks with --hooks")}
		case !slices.Contains([]string{"", "Fail", "Ignore"}, *policy):
			return usageError{fmt.Errorf("%q is not a failure policy: write Fail or Ignore", *policy)}
		}
		if !in.offline() {
			if options.Cluster, err = in.cluster(); err != nil {
				return err
			}
		}
		err = shell.Register(ctx, in.op, *dir, options)
		o := operator.Of(in.op)
		for i, w := range o.Registry.RawWebhooks {
			if w.Cause == registry.Validate && w.Spec.FailurePolicy == nil && *policy != "" {
				o.Registry.RawWebhooks[i].Spec.FailurePolicy = new(registrationv1.FailurePolicyType(*policy))
			}
		}
		return err
	}
}
