package cli

import (
	"context"

	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/logging"
)

var runCommand = command{name: "run", summary: "Run the operator. This is the default command.", define: defineRun}

func defineRun(in *invocation) func(context.Context, []string) error {
	o := in.operator
	findCluster := in.clusterFlags()
	in.scopeFlag()
	in.flags.IntVar(&o.Workers, "workers", o.Workers, "how many objects are handled at once")
	in.flags.DurationVar(&o.Grace, "grace-period", o.Grace, "how long running handlers may go on after SIGTERM")
	verbosity := in.flags.CountP("verbose", "v", "log more: -v for every call, -vv for the libraries too")
	format := in.flags.String("log-format", "auto", "text or json; auto is text on a terminal")
	in.webhookFlags()
	return func(ctx context.Context, _ []string) error {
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
		if _, err := findCluster(); err != nil {
			return err
		}
		return o.Run(ctx)
	}
}
