package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/adapter/ansible"
)

func init() {
	adapters["ansible"] = adapter{summary: "Run the roles and playbooks of an Operator SDK Ansible operator", define: defineAnsible}
}

func defineAnsible(flags *pflag.FlagSet) func(context.Context, adapterInput) error {
	shared := defineSDKFlags(flags, "ansible-playbook", "10h")
	return func(_ context.Context, in adapterInput) error {
		if err := shared.configure(in.op); err != nil {
			return err
		}
		return ansible.Register(in.op, shared.watches, ansible.Options{
			Program: shared.program, Period: shared.period, Timeout: shared.timeout, Concurrency: shared.concurrency,
		})
	}
}
