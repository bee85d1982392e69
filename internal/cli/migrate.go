package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/gopf-dev/gopf/internal/cli/migrate"
	"github.com/gopf-dev/gopf/internal/cli/progress"
)

var migrateCommand = command{
	name: "migrate", arguments: "KIND", define: defineMigrate,
	summary: "Move a kind's objects to its storage version, so that older versions can be retired.",
}

func defineMigrate(in *invocation) func(context.Context, []string) error {
	connect := in.connectFlags()
	return func(ctx context.Context, args []string) error {
		if len(args) != 1 || strings.Contains(args[0], "/") {
			return usageError{errors.New("name one kind and no object, as in: migrate KIND")}
		}
		config, _, err := connect(ctx)
		if err != nil {
			return err
		}
		s, err := in.newSession(config, "")
		if err != nil {
			return err
		}
		kind, err := s.findKind(ctx, args[0])
		if err != nil {
			return err
		}
		done, err := migrate.Migration{Operator: in.operator, Config: config, Cluster: s.cluster, Progress: progress.New(in.stderr)}.Run(ctx, kind.GVK)
		switch {
		case err != nil:
			return err
		case len(done.Retired) == 0:
			return in.print("Every %s is stored in %s already.\n", kind.GVK.Kind, done.Storage)
		}
		return in.print("Every %s is now stored in %s, so a build can drop %s. Objects: %d\n", kind.GVK.Kind, done.Storage, strings.Join(done.Retired, " and "), done.Objects)
	}
}
