package runtime

import (
	"context"
	"flag"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gopf-dev/gopf/internal/cli"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/internal/registry"
)

// Operator runs the handlers that are registered with it through handler.For.
// Make one with [New].
type Operator struct{ handle }

type handle = operator.Handle

// New makes an Operator. The name is DNS style, of at most 63 characters, such as
// "databases.example.com". It keys the finalizer, the ledger, the lease and the
// field manager, so an operator under a new name starts from nothing.
func New(name string, opts ...Option) *Operator {
	op := &Operator{}
	operator.Init(&op.handle, name)
	op.Configure(opts...)
	return op
}

// Configure applies more options, before the operator runs. With it, a package that
// registers handlers can ask for what they need, such as [WithPermissions].
func (op *Operator) Configure(opts ...Option) {
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&operator.Of(op).Settings)
		}
	}
}

// Run runs the operator until ctx ends, lets running handlers finish, and returns
// nil after a clean stop. It first reports all mistakes in the registrations. It
// reads no flags, handles no signals and never exits the process.
func (op *Operator) Run(ctx context.Context) error { return operator.Of(op).Run(ctx) }

// Main is a whole main function: it reads the command line, runs the operator or
// another command until SIGINT or SIGTERM, and exits. A second signal ends the
// process at once.
func (op *Operator) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, operator.Of(op), filepath.Base(os.Args[0]), os.Args[1:], os.Stdout, os.Stderr))
}

// Flags holds the program's own flags, which [Operator.Main] reads beside those of
// its run and plan commands. Define them before Main, and read them in handlers.
// On the command line they take one dash or two.
func (op *Operator) Flags() *flag.FlagSet { return operator.Of(op).Flags }

// AddTo runs the operator in an existing controller-runtime manager, with that
// manager's connection, scheme, leader election, probes and webhook server.
func (op *Operator) AddTo(mgr manager.Manager) error { return operator.Of(op).AddTo(mgr) }

// OnStartup calls fn in every replica before anything is watched or handled. An
// error is retried with backoff; one from handler.Permanent stops the operator.
func (op *Operator) OnStartup(id string, fn func(context.Context) error) {
	registry.Of(op).AddHook(registry.Caller(), registry.Startup, id, fn)
}

// OnCleanup calls fn once, after the last handler has ended, if the start-up
// handlers succeeded. Clean-up handlers run in reverse order, and share 5 seconds.
func (op *Operator) OnCleanup(id string, fn func(context.Context) error) {
	registry.Of(op).AddHook(registry.Caller(), registry.Cleanup, id, fn)
}

// OnProbe calls fn for each request to /healthz. An error fails the probe, so that
// Kubernetes restarts the operator.
func (op *Operator) OnProbe(id string, fn func(context.Context) error) {
	registry.Of(op).AddHook(registry.Caller(), registry.Probe, id, fn)
}
