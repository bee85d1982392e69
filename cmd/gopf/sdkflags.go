package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/gopf-dev/gopf/internal/adapt"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/runtime"
)

// sdkFlags are the flags of both the helm and the ansible adapter.
type sdkFlags struct {
	flags            *pflag.FlagSet
	watches, program string
	roles            []string
	period, timeout  time.Duration
	concurrency      int
}

func defineSDKFlags(flags *pflag.FlagSet, program, period string) *sdkFlags {
	f := &sdkFlags{flags: flags}
	flags.StringVar(&f.watches, "watches", "watches.yaml", "the watches `file`")
	flags.StringArrayVar(&f.roles, "rbac", nil, "a `file` of Roles or ClusterRoles, whose rules manifests grants and check tests")
	flags.StringVar(&f.program, "program", program, "the `path` or name of the program to call")
	flags.DurationVar(&f.period, "reconcile-period", 0, "the period of watches that set none; 0 for none (default "+period+")")
	flags.DurationVar(&f.timeout, "run-timeout", 0, "how long one run of the program may take (default: no limit)")
	flags.IntVar(&f.concurrency, "max-concurrent-reconciles", 0, "objects of a kind that are synced at once (default: the number of CPUs, at least 4)")
	return f
}

// sdkToolkitFlags are those that the SDK's two programs share.
var sdkToolkitFlags = slices.Concat(managerFlags, []toolkitFlag{
	sameAs("watches-file", "watches"),
	leaseFlag("leader-election-id OPERATOR_NAME"),
	onSwitch("enable-leader-election", "the same as --leader-elect", func(t *translation) { t.LeaderElect = true }),
	setting("metrics-addr", "the same as --metrics-address", func(t *translation) *string { return &t.MetricsAddress }),
	setting("metrics-bind-address", "the same as --metrics-address", func(t *translation) *string { return &t.MetricsAddress }),
	onSwitch("metrics-secure", "serve the metrics over TLS", func(t *translation) { t.MetricsTLS = true }),
	onSwitch("metrics-require-rbac", "serve the metrics over TLS, to those whom the cluster allows", func(t *translation) {
		t.MetricsFilter = filters.WithAuthenticationAndAuthorization
	}),
	{name: "enable-http2", isSwitch: true, usage: "the metrics are served over HTTP/1.1"},
})

// never is a period that does not end.
const never = 100 * 365 * 24 * time.Hour

// configure gives the operator its namespaces and permissions.
func (f *sdkFlags) configure(op *runtime.Operator) error {
	if f.period == 0 && f.flags.Changed("reconcile-period") {
		f.period = never
	}
	if namespaces := strings.FieldsFunc(os.Getenv("WATCH_NAMESPACE"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }); len(namespaces) > 0 {
		op.Configure(runtime.WithNamespaces(namespaces...))
	}
	for _, path := range f.roles {
		rules, err := readRules(path)
		if err != nil {
			return fmt.Errorf("--rbac: %w", err)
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
	documents, err := adapt.Documents(path, text)
	if err != nil {
		return nil, err
	}
	return rulesIn(documents)
}

func rulesIn(objects []adapt.Section) (rules []rbacv1.PolicyRule, err error) {
	for _, o := range objects {
		var role rbacv1.ClusterRole
		switch kind := o.Field("kind").Value; kind {
		case "List", "RoleList", "ClusterRoleList":
			if role.Rules, err = rulesIn(o.Field("items").Items()); err != nil {
				return nil, err
			}
		case "Role", "ClusterRole":
			role, err = adapt.Decode[rbacv1.ClusterRole](o.Value)
			for i, rule := range role.Rules {
				err = errors.Join(err, adapt.At(permission.Validate(rule), "rules", i))
			}
		default:
			err = adapt.At(fmt.Errorf("it has a %v: give a file with only Roles and ClusterRoles", cmp.Or[any](kind, "document with no kind")), "kind")
		}
		if err != nil {
			return nil, o.Locate(err)
		}
		rules = append(rules, role.Rules...)
	}
	return rules, nil
}
