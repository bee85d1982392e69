package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/process"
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
	args = slices.Concat([]string{command, p.name}, args, []string{"--namespace=" + p.namespace})
	if values != nil {
		flags, err := p.writeValues(proxy.Dir, values)
		if err != nil {
			return nil, err
		}
		args = slices.Concat(args, flags, []string{"--output=json", p.watch.Chart})
	}
	return process.Command{
		Program: p.watch.helm.path, Args: args, Dir: proxy.Dir, Withhold: kubeproxy.Overrides(),
		Env:     slices.Concat(proxy.Env(), pinnedEnv, []string{"TMPDIR=" + proxy.Dir}),
		Timeout: p.watch.helm.timeout, MaxOutput: maxRelease, Log: p.Log.V(1), Fix: installHint,
	}.Output(ctx)
}

// render runs install or upgrade, and returns the release that came of it.
func (p *pass) render(ctx context.Context, command string, args ...string) (*release, error) {
	out, err := p.run(ctx, p.values, command, args...)
	if err != nil {
		return nil, err
	}
	var made release
	if err := json.Unmarshal(out, &made); err != nil || made.Version == 0 {
		return nil, fmt.Errorf("helm %s printed %d bytes that are not a release in JSON: check that %s is Helm itself", command, len(out), p.watch.helm.path)
	}
	return &made, nil
}

// Helm reads values as YAML, which forbids or folds these where JSON leaves them bare.
var unfitForYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// writeValues puts the values and overrides in files, and returns the flags that name them.
func (p *pass) writeValues(dir string, values map[string]any) ([]string, error) {
	text, err := json.Marshal(values)
	if err != nil {
		return nil, err
	}
	files := map[string]string{
		"values.yaml": unfitForYAML.ReplaceAllStringFunc(string(text), func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) }) + "\n",
	}
	flags := []string{"--values=values.yaml"}
	for i, key := range p.watch.overrideKeys() {
		name := fmt.Sprintf("override-%d", i)
		files[name] = p.watch.OverrideValues[key]
		flags = append(flags, "--set-file="+key+"="+name)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	return flags, nil
}
