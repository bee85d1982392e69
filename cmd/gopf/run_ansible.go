package main

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/ansible"
)

func init() {
	adapters["ansible"] = adapter{summary: "Run the roles and playbooks of an Operator SDK Ansible operator", define: defineAnsible, toolkit: toolkit{
		health: ":6789", metrics: ":8443",
		flags: slices.Concat(sdkToolkitFlags, []toolkitFlag{
			variableFlag("ansible-verbosity", "ANSIBLE_VERBOSITY"),
			variableFlag("ansible-roles-path", "ANSIBLE_ROLES_PATH"),
			variableFlag("ansible-collections-path", "ANSIBLE_COLLECTIONS_PATH"),
			{name: "graceful-shutdown-timeout", usage: "the same as --grace-period", set: func(t *translation, value string) (err error) {
				if t.Grace, err = time.ParseDuration(value); t.Grace < 0 {
					t.Grace = never
				}
				return err
			}},
			{name: "ansible-log-events", usage: "set ANSIBLE_DEBUG_LOGS=true, or give -v, for Ansible's output"},
			{name: "proxy-port", usage: "each run has a proxy of its own, which KUBECONFIG leads to"},
			{name: "leader-elect-resource-lock", usage: "the lock is always a Lease"},
			{name: "leader-elect-renew-deadline", usage: "it follows from --leader-elect-lease-duration"},
		}),
	}}
}

// variableFlag makes a flag that reaches Ansible through the environment.
func variableFlag(name, variable string) toolkitFlag {
	return toolkitFlag{name: name, usage: "sets " + variable, set: func(_ *translation, value string) error { return os.Setenv(variable, value) }}
}

func defineAnsible(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	shared := defineSDKFlags(flags, "ansible-playbook", "10h")
	args := flags.String("ansible-args", "", "further `arguments` of ansible-playbook, quoted as in a shell")
	owners := flags.Bool("inject-owner-ref", true, "give an owner to the objects that roles create")
	return func(_ context.Context, in adapterInput) error {
		if err := shared.configure(in.op); err != nil {
			return err
		}
		return ansible.Register(in.op, shared.watches, ansible.Options{
			Program: shared.program, Period: shared.period, Timeout: shared.timeout, Concurrency: shared.concurrency,
			Args: *args, NoOwners: !*owners,
		})
	}
}
