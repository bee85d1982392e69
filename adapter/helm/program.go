package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
)

const installHint = "install Helm from https://helm.sh or conda-forge's kubernetes-helm, and put it in PATH"

// program is the helm program.
type program struct {
	path    string
	timeout time.Duration
	isV3    atomic.Bool
}

func (p *program) identify(ctx context.Context) error {
	out, err := process.Command{Program: p.path, Args: []string{"version", "--short"}, Timeout: time.Minute, Fix: installHint}.Output(ctx)
	if err != nil {
		return err
	}
	var major, minor int
	if _, err := fmt.Sscanf(string(out), "v%d.%d", &major, &minor); err != nil || major < 3 || major == 3 && minor < 13 {
		return fmt.Errorf("%s gives its version as %.40q, but 3.13 or later is needed: %s", p.path, out, installHint)
	}
	p.isV3.Store(major == 3)
	return nil
}

// writeFlags are for the commands that change objects. Helm 4 is kept from
// server-side apply, whose conflicts with drift would block upgrades.
func (p *program) writeFlags(force bool) []string {
	if p.isV3.Load() {
		return []string{"--force=" + strconv.FormatBool(force)}
	}
	return []string{"--server-side=false", "--force-replace=" + strconv.FormatBool(force)}
}

// Left in our environment, these would lead helm to another store, or add to its output.
var pinnedEnv = []string{"HELM_DRIVER=secret", "HELM_DEBUG=false"}

// run runs a helm command on the release. With values, it is given the chart too.
func (p *pass) run(ctx context.Context, values map[string]any, command string, args ...string) ([]byte, error) {
	options := kubeproxy.Options{Config: p.Config(), Namespace: p.namespace, Amend: func(o *unstructured.Unstructured, _ bool) { p.claim(o) }}
	if command == "uninstall" { // no flag keeps Helm 4 from applying its delete hooks server-side
		options.Observe = p.claimApplied
	}
	proxy, err := kubeproxy.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	helm := p.watch.helm
	// Without the flag, helm would give a hook five minutes.
	args = slices.Concat([]string{command, p.name}, args, []string{"--namespace=" + p.namespace, "--timeout=" + cmp.Or(helm.timeout, sdk.Never).String()})
	if values != nil {
		flags, err := valueFlags(proxy.Dir, values)
		if err != nil {
			return nil, err
		}
		chart, err := p.watch.chartFor(proxy.Dir, p.absent)
		if err != nil {
			return nil, err
		}
		args = slices.Concat(args, flags, []string{"--output=json", chart})
	}
	out, err := process.Command{
		Program: helm.path, Args: args, Dir: p.watch.projectDir(), Withhold: kubeproxy.Overrides(),
		Env:     slices.Concat(proxy.Env(), pinnedEnv, []string{"TMPDIR=" + proxy.Dir}),
		Timeout: helm.timeout, MaxOutput: maxRelease, Log: p.Log.V(1), Fix: installHint,
	}.Output(ctx)
	return out, withoutWarnings(err)
}

// render runs install or upgrade, and returns the release that came of it.
func (p *pass) render(ctx context.Context, command string, args ...string) (*release, error) {
	out, err := p.run(ctx, p.values, command, args...)
	if absent := absentDependencies(err); absent != nil && p.absent == nil {
		p.absent = absent
		out, err = p.run(ctx, p.values, command, args...)
	}
	if err != nil {
		return nil, err
	}
	var made release
	if err := json.Unmarshal(out, &made); err != nil || made.Version == 0 {
		return nil, fmt.Errorf("helm %s printed %d bytes that are not a release in JSON: check that %s is Helm itself", command, len(out), p.watch.helm.path)
	}
	return &made, nil
}

// withoutWarnings leaves only the error of what helm has written to stderr.
func withoutWarnings(err error) error {
	if exit, exited := errors.AsType[*process.ExitError](err); exited {
		exit.Stderr = exit.Stderr[strings.Index(exit.Stderr, "\nError: ")+1:]
	}
	return err
}
