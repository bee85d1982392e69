package ansible

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gopf-dev/gopf/adapter/internal/kubeproxy"
	"github.com/gopf-dev/gopf/adapter/internal/process"
	"github.com/gopf-dev/gopf/adapter/internal/sdk"
	"github.com/gopf-dev/gopf/handler"
)

//go:embed report.py
var reportPlugin []byte

const (
	// Modules are copied to remote_tmp, by default in the home directory, which a Pod cannot write.
	inventory    = `localhost ansible_connection=local ansible_python_interpreter="{{ ansible_playbook_python }}" ansible_remote_tmp="{{ lookup('env', 'TMPDIR') }}"` + "\n"
	maxReport    = 1 << 20
	maxVerbosity = 7
)

// report is what report.py writes.
type report struct {
	OK           int64    `json:"ok"`
	Changed      int64    `json:"changed"`
	Skipped      int64    `json:"skipped"`
	Failures     int64    `json:"failures"`
	Messages     []string `json:"messages"`
	RequeueAfter string   `json:"requeueAfter"`
}

// play runs ansible-playbook once. The report is nil if the run did not get to its end.
func (w *watch) play(ctx context.Context, r *sdk.Request, c *content, seen *dependents) (*report, error) {
	verbosity := cmp.Or(r.Object.GetAnnotations()[prefix+"verbosity"], strconv.Itoa(w.verbosity))
	if level, err := strconv.Atoi(verbosity); err != nil || level < 0 || level > maxVerbosity {
		return nil, handler.Permanent(fmt.Errorf("the verbosity is %q: set the annotation %sverbosity to a number from 0 to 7", verbosity, prefix))
	}
	if _, isSet := r.Object.GetAnnotations()[prefix+"max-runner-artifacts"]; isSet {
		r.Eventf(corev1.EventTypeWarning, "AnnotationUnsupported", "The annotation %smax-runner-artifacts is not supported, as no artifacts are kept: remove it", prefix)
	}
	vars, omitted := w.variables(seen.owner, c)
	if len(omitted) > 0 {
		r.Eventf(corev1.EventTypeWarning, "KeysOmitted", "Ansible would act on these keys, so they are left out of the variables: %s. Rename them, or set markUnsafe: false in the watch",
			strings.Join(omitted, ", "))
	}
	proxy, err := kubeproxy.Start(ctx, kubeproxy.Options{Config: r.Config(), Namespace: r.Object.GetNamespace(), Amend: seen.claim, Observe: seen.observe})
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	args, err := writeInputs(proxy.Dir, c, vars)
	if err != nil {
		return nil, err
	}
	reportFile := filepath.Join(proxy.Dir, "report.json")
	log := r.Log.V(1)
	if shown, _ := strconv.ParseBool(os.Getenv("ANSIBLE_DEBUG_LOGS")); shown {
		log = r.Log
	}
	err = process.Command{
		Program: w.options.Program, Args: append(args, w.args...), Fix: installHint, Withhold: kubeproxy.Overrides(),
		Timeout: w.options.Timeout, Log: log, MaxOutput: math.MaxInt, // none of it is kept
		Env: append(w.env(proxy, c), "GOPF_ANSIBLE_REPORT="+reportFile, "ANSIBLE_VERBOSITY="+verbosity),
	}.Run(ctx)
	return readReport(reportFile, err)
}

// writeInputs puts a run's files in dir, and returns the arguments that name them.
func writeInputs(dir string, c *content, vars map[string]any) ([]string, error) {
	encoded, err := json.Marshal(vars)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{"vars.json": encoded, "hosts.ini": []byte(inventory), "gopf_report.py": reportPlugin}
	playbook := c.Playbook
	if playbook == "" {
		playbook = filepath.Join(dir, "playbook.json")
		if files["playbook.json"], err = json.Marshal([]map[string]any{{"hosts": "localhost", "roles": []string{c.Role}}}); err != nil {
			return nil, err
		}
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			return nil, err
		}
	}
	args := []string{playbook, "--extra-vars=@" + filepath.Join(dir, "vars.json")}
	if os.Getenv("ANSIBLE_INVENTORY") == "" {
		args = append(args, "--inventory="+filepath.Join(dir, "hosts.ini"))
	}
	return args, nil
}

func (w *watch) env(proxy *kubeproxy.Proxy, c *content) []string {
	home, _ := os.UserHomeDir() // without one, that directory is merely not found
	roles := slices.Concat(w.roleDirs, []string{filepath.Join(home, ".ansible", "roles"), "/usr/share/ansible/roles", "/etc/ansible/roles"})
	if filepath.IsAbs(c.Role) {
		roles = append([]string{filepath.Dir(c.Role)}, roles...)
	}
	callbacks := append([]string{proxy.Dir}, filepath.SplitList(os.Getenv("ANSIBLE_CALLBACK_PLUGINS"))...)
	return append(proxy.Env(),
		"K8S_AUTH_KUBECONFIG="+proxy.Kubeconfig,
		"TMPDIR="+proxy.Dir, // Python's client caches there, by address
		"ANSIBLE_ROLES_PATH="+strings.Join(roles, string(filepath.ListSeparator)),
		"ANSIBLE_CALLBACK_PLUGINS="+strings.Join(callbacks, string(filepath.ListSeparator)),
		"ANSIBLE_LOCAL_TEMP="+filepath.Join(proxy.Dir, "tmp"), "ANSIBLE_NOCOLOR=1",
	)
}

func readReport(path string, runErr error) (*report, error) {
	if _, exited := errors.AsType[*process.ExitError](runErr); runErr != nil && !exited {
		return nil, runErr
	}
	var outcome report
	text, err := process.ReadFile(path, maxReport)
	if err == nil {
		err = json.Unmarshal(text, &outcome)
	}
	switch {
	case err != nil && runErr != nil:
		return nil, runErr
	case err != nil:
		return nil, fmt.Errorf("ansible-playbook ended without a readable outcome, so it did not finish a playbook: %w", err)
	case len(outcome.Messages) > 0:
		return &outcome, errors.New(strings.Join(outcome.Messages, "\n"))
	}
	return &outcome, runErr
}
