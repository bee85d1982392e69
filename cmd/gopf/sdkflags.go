package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/runtime"
)

// sdkFlags are the flags of both the helm and the ansible adapter.
type sdkFlags struct {
	watches, program string
	roles            []string
	period, timeout  time.Duration
	concurrency      int
}

func defineSDKFlags(flags *pflag.FlagSet, program, period string) *sdkFlags {
	f := &sdkFlags{}
	flags.StringVar(&f.watches, "watches", "watches.yaml", "the watches `file`")
	flags.StringArrayVar(&f.roles, "rbac", nil, "a `file` of Roles or ClusterRoles, whose rules manifests grants and check tests")
	flags.StringVar(&f.program, "program", program, "the `path` or name of the program to call")
	flags.DurationVar(&f.period, "reconcile-period", 0, "the period of watches that set none (default "+period+")")
	flags.DurationVar(&f.timeout, "run-timeout", 0, "how long one run of the program may take (default 10m)")
	flags.IntVar(&f.concurrency, "max-concurrent-reconciles", 0, "objects of a kind that are synced at once (default: the number of CPUs, at least 4)")
	return f
}

// configure gives the operator its namespaces and permissions.
func (f *sdkFlags) configure(op *runtime.Operator) error {
	if namespaces := os.Getenv("WATCH_NAMESPACE"); namespaces != "" {
		op.Configure(runtime.WithNamespaces(namespaces))
	}
	for _, path := range f.roles {
		rules, err := readRules(path)
		if err != nil {
			return fmt.Errorf("--rbac %s: %w", path, err)
		}
		op.Configure(runtime.WithPermissions(rules...))
	}
	return nil
}

func readRules(path string) (rules []rbacv1.PolicyRule, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	objects, err := yamldoc.Objects(text)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		if o.GetKind() != "Role" && o.GetKind() != "ClusterRole" {
			return nil, fmt.Errorf("it has a %s: give a file with only Roles and ClusterRoles", o.GetKind())
		}
		var role rbacv1.Role
		if err := k8sruntime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Object, &role, true); err != nil {
			return nil, fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
		rules = append(rules, role.Rules...)
	}
	return rules, nil
}
