package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gopf-dev/gopf/internal/cli/preview"
	"github.com/gopf-dev/gopf/internal/cli/progress"
	"github.com/gopf-dev/gopf/internal/deploy/check"
)

var planCommand = command{
	name: "plan", arguments: "[KIND | KIND/NAME]", define: definePlan, callsHandlers: true,
	summary: "Show what this build would do to the cluster, and change nothing.",
}

// errChanges ends a plan that is more than nothing.
var errChanges = errors.New("the plan has changes")

func definePlan(in *invocation) func(context.Context, []string) error {
	connect := in.connectFlags()
	in.scopeFlag()
	checkCRDFlags := in.crdFlags("plan for run --install-crds, which keeps the fields that have values (default: for applying the manifests)")
	home, checkHome := in.deployedInFlag("name the permissions that the ServiceAccount in this `namespace` lacks")
	call := in.flags.Bool("call", false, "also run the start-up and sync handlers and Observe; writes to the cluster are dry runs, calls to anything else are real")
	inFull := in.flags.BoolP("verbose", "v", false, "name every object")
	format := in.flags.StringP("output", "o", "text", "text or json")
	return func(ctx context.Context, args []string) error {
		kind, name, err := splitSelection(args)
		if *format != "text" && *format != "json" {
			err = usageError{fmt.Errorf("%q is not an output format: use text or json", *format)}
		}
		if err = errors.Join(err, checkCRDFlags(), checkHome()); err != nil {
			return err
		}
		ctrllog.SetLogger(logr.Discard())
		config, _, err := connect(ctx)
		if err != nil {
			return err
		}
		s, err := in.newSession(config, "")
		if err != nil {
			return err
		}
		options := preview.Options{Operator: in.operator, Config: config, Cluster: s.cluster, Kinds: in.kinds(), Name: name, Call: *call, Progress: progress.New(in.stderr)}
		if len(args) > 0 {
			if options.Only, err = s.findKind(ctx, kind); err != nil {
				return err
			}
		}
		if *home != "" {
			problems, _, err := in.check(ctx, config, *home)
			if err != nil {
				return err
			}
			options.Denied = slices.DeleteFunc(problems, func(p check.Problem) bool { return !p.Denied })
		}
		made, err := preview.Make(ctx, options)
		if made == nil {
			return err
		}
		if err = errors.Join(err, in.printPlan(made, *format, *inFull)); err == nil && made.Changes {
			return errChanges
		}
		return err
	}
}

func (in *invocation) printPlan(made *preview.Plan, format string, inFull bool) error {
	if format == "text" {
		return in.print("%s", made.Text(inFull))
	}
	encoder := json.NewEncoder(in.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(made)
}
