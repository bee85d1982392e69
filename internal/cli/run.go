package cli

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/operator/logging"
)

var runCommand = command{name: "run", summary: "Run the operator. This is the default command.", define: defineRun, callsHandlers: true}

func defineRun(in *invocation) func(context.Context, []string) error {
	o := in.operator
	findCluster := in.clusterFlags()
	in.scopeFlag()
	in.flags.IntVar(&o.Workers, "workers", o.Workers, "how many objects are handled at once")
	in.flags.DurationVar(&o.Grace, "grace-period", o.Grace, "how long running handlers may go on after SIGTERM")
	verbosity := in.flags.CountP("verbose", "v", "log more: -v or -v 1 for every call, -v 2 and up for the libraries too")
	format := in.flags.String("log-format", "auto", "text or json; auto is text on a terminal")
	checkCRDFlags := in.crdFlags("create or update the operator's own CRDs first, keeping the fields that have values")
	in.servingFlags()
	in.webhookFlags()
	return func(ctx context.Context, _ []string) error {
		if err := checkCRDFlags(); err != nil {
			return err
		}
		if o.Log.GetSink() == nil || in.flags.Changed("log-format") || in.flags.Changed("verbose") {
			var err error
			if o.Log, err = logging.New(in.stderr, *format, *verbosity); err != nil {
				return usageError{err}
			}
		}
		ctrllog.SetLogger(o.Log.V(1))
		klog.SetLogger(o.Log.V(1))
		if err := o.Validate(); err != nil {
			return err
		}
		given := o.Config
		namespace, err := findCluster()
		if err != nil {
			return err
		}
		if o.LeaseNamespace == "" && o.Config != given {
			o.LeaseNamespace = namespace
		}
		return o.Run(ctx)
	}
}

func (in *invocation) crdFlags(installUsage string) (check func() error) {
	d := &in.operator.Deployment
	in.flags.BoolVar(&d.InstallCRDs, "install-crds", d.InstallCRDs, installUsage)
	in.flags.BoolVar(&d.AllowPruning, "allow-pruning", d.AllowPruning, "with --install-crds, drop fields from the schema although objects have values in them")
	return func() error {
		if d.AllowPruning && !d.InstallCRDs {
			return usageError{errors.New("--allow-pruning has no effect without --install-crds: add that, or remove it")}
		}
		return nil
	}
}

func (in *invocation) servingFlags() {
	o, flags := in.operator, in.flags
	flags.BoolVar(&o.LeaderElect, "leader-elect", o.LeaderElect, "call handlers only while holding a Lease, so that several replicas can run")
	flags.BoolVar(&o.Shard, "shard", o.Shard, "have every replica work, each on its share of the objects")
	flags.StringVar(&o.LeaseNamespace, "leader-elect-namespace", o.LeaseNamespace, "namespace of the Lease (default: the Pod's, or the kubeconfig's)")
	flags.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", o.LeaseDuration, "how long a standby waits for a silent leader (default 15s)")
	flags.StringVar(&o.HealthAddress, "health-address", o.HealthAddress, "serve /healthz and /readyz at this `host:port`, such as :8081")
	flags.StringVar(&o.MetricsAddress, "metrics-address", o.MetricsAddress, "serve /metrics at this `host:port`, such as :8080")
	flags.StringVar(&o.PprofAddress, "pprof-address", o.PprofAddress, "serve /debug/pprof/ at this `host:port`, such as 127.0.0.1:6060")
}

var verbosityLevel = regexp.MustCompile(`^(?:-v|--v|--verbose)[ =]?(\d+)$`)

// joinVerbosity respells "-v 2" and kubectl's other forms as "--verbose=2", since
// pflag never gives the next argument to a flag that may stand alone.
func joinVerbosity(args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		if match := verbosityLevel.FindStringSubmatch(strings.Join(args[i:min(i+2, len(args))], " ")); match != nil {
			joined = append(joined, "--verbose="+match[1])
			i++
			continue
		}
		joined = append(joined, verbosityLevel.ReplaceAllString(args[i], "--verbose=$1"))
	}
	return joined
}
