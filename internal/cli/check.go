package cli

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/internal/deploy/check"
	"github.com/gopf-dev/gopf/internal/deploy/manifests"
)

var checkCommand = command{name: "check", summary: "Compare the cluster with what the operator needs, and print each fix.", define: defineCheck}

func defineCheck(in *invocation) func(context.Context, []string) error {
	connect := in.connectFlags()
	in.scopeFlag()
	home, checkHome := in.deployedInFlag("check as the ServiceAccount that manifests puts in this `namespace` (default: as you)")
	return func(ctx context.Context, _ []string) error {
		if err := checkHome(); err != nil {
			return err
		}
		config, _, err := connect(ctx)
		if err != nil {
			return err
		}
		problems, who, err := in.check(ctx, config, *home)
		for _, warning := range in.operator.Registry.Warnings() {
			problems = append(problems, check.Problem{What: warning.What, Fix: warning.Fix, Warning: true})
		}
		if err = errors.Join(err, in.printProblems(problems)); err != nil {
			return err
		}
		return in.print("No problems found. Permissions were checked for %s.\n", who)
	}
}

func (in *invocation) deployedInFlag(usage string) (home *string, check func() error) {
	home = in.flags.String("deployed-in", "", usage)
	return home, func() error {
		if err := manifests.ValidateNamespace(*home); err != nil && in.flags.Changed("deployed-in") {
			return usageError{err}
		}
		return nil
	}
}

// check acts as the operator that is deployed in home or, if that is empty, as the user.
func (in *invocation) check(ctx context.Context, config *rest.Config, home string) (problems []check.Problem, who string, err error) {
	o, who := in.operator, "you"
	if home != "" {
		o, who = o.AsDeployed(home), manifests.User(o.Name, home)
		if config, err = actAs(ctx, config, who); err != nil {
			return nil, who, err
		}
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err == nil {
		problems, err = o.Check(ctx, config, httpClient)
	}
	return problems, who, err
}

// actAs impersonates a user, unless config is that user's own, as in the operator's Pod.
func actAs(ctx context.Context, config *rest.Config, user string) (*rest.Config, error) {
	if current, err := check.User(ctx, config); err != nil || current == user {
		return config, err
	}
	config = rest.CopyConfig(config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	if _, err := check.User(ctx, config); err != nil {
		return nil, fmt.Errorf("cannot act as %s: ask for the right to impersonate it, or check with its own credentials: %w", user, err)
	}
	return config, nil
}

// printProblems fails if there is anything worse than a warning.
func (in *invocation) printProblems(problems []check.Problem) error {
	count := 0
	for _, problem := range problems {
		label := "Warning"
		if !problem.Warning {
			label = "Problem"
			count++
		}
		if err := in.print("%s: %s\n    Fix: %s\n", label, problem.What, problem.Fix); err != nil {
			return err
		}
	}
	if count > 0 {
		return fmt.Errorf("problems found: %d", count)
	}
	return nil
}
