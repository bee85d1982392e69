package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
)

func TestTheFlagsOfExistingDeploymentsAreRead(t *testing.T) {
	for _, c := range []struct{ adapter, env, args, want, note string }{
		{adapter: "helm", env: "KUBERNETES_SERVICE_HOST=127.0.0.1 OPERATOR_NAME=old", args: "--watches w", want: "watches=w"},
		{adapter: "helm", env: "KUBERNETES_SERVICE_HOST=127.0.0.1 OPERATOR_NAME=old", args: "run --watches-file=w --leader-elect", want: "watches=w lease=old health=:8081 metrics=:8080 rest=[run --leader-elect]"},
		{
			adapter: "helm", args: "--enable-leader-election --leader-election-id a --leader-election-namespace=b --metrics-addr=:1 --metrics-secure --zap-log-level=2 --enable-http2",
			want: "elect=true lease=a leaseNamespace=b metrics=:1 tls=true verbose=true", note: "--enable-http2 has no effect",
		},
		{
			adapter: "ansible", args: "--health-probe-bind-address=:1 --metrics-bind-address=:2 --metrics-require-rbac --graceful-shutdown-timeout=1m --proxy-port=9 --ansible-roles-path=/r",
			want: "health=:1 metrics=:2 guarded=true grace=1m0s roles=/r", note: "--proxy-port has no effect",
		},
		{adapter: "ansible", args: "--zap-log-level=loud", want: `--zap-log-level "loud": write debug, info, error or a number`},
		{
			adapter: "metacontroller", args: "-zap-log-level=4 --discovery-interval 20s -leader-election -workers=3",
			want: "elect=true lease=metacontroller verbose=true rest=[--workers=3]", note: "--discovery-interval has no effect",
		},
		{adapter: "shell", env: "SHELL_OPERATOR_HOOKS_DIR=/hooks LOG_LEVEL=debug", args: "--hooks=h --namespace=n", want: "hooks=h rest=[--namespace=n]"},
		{
			adapter: "shell", env: "SHELL_OPERATOR_HOOKS_DIR=/hooks LOG_LEVEL=debug SHELL_OPERATOR_LISTEN_PORT=9", args: "start --namespace n --listen-address=127.0.0.1 --kube-client-qps=9",
			want: "hooks=/hooks metrics=127.0.0.1:9 home=n verbose=true", note: "--kube-client-qps has no effect",
		},
		{adapter: "shell", args: "start", want: "hooks=hooks"},
	} {
		t.Run(c.adapter+" "+c.args, func(t *testing.T) {
			for setting := range strings.FieldsSeq("KUBERNETES_SERVICE_HOST= ANSIBLE_ROLES_PATH= LOG_LEVEL= " + c.env) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			var notes strings.Builder
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			in, _, err := adapters[c.adapter].parse(flags, "test", strings.Fields(c.args), &notes)
			got := fmt.Sprint(err)
			if err == nil {
				got = describeSettings(flags, in)
			}
			if got != c.want || !strings.Contains(notes.String(), c.note) || c.note == "" && notes.Len() > 0 {
				t.Errorf("got %q and the notes %q, want %q and %q", got, &notes, c.want, c.note)
			}
		})
	}
}

// describeSettings lists those that are not the default.
func describeSettings(flags *pflag.FlagSet, in adapterInput) string {
	var settings []string
	flags.Visit(func(f *pflag.Flag) {
		if f.Name == "watches" || f.Name == "hooks" {
			settings = append(settings, f.Name+"="+f.Value.String())
		}
	})
	o := operator.Of(in.op)
	for _, s := range [][2]any{
		{"elect", o.LeaderElect}, {"lease", o.LeaseName}, {"leaseNamespace", o.LeaseNamespace}, {"health", o.HealthAddress}, {"metrics", o.MetricsAddress},
		{"tls", o.MetricsTLS}, {"guarded", o.MetricsFilter != nil}, {"home", o.Webhooks.Namespace}, {"verbose", o.Log.V(1).Enabled()},
		{"grace", o.Grace}, {"roles", os.Getenv("ANSIBLE_ROLES_PATH")}, {"rest", in.args},
	} {
		if text := fmt.Sprint(s[1]); text != "" && text != "false" && text != "20s" && text != "[]" {
			settings = append(settings, fmt.Sprint(s[0], "=", text))
		}
	}
	return strings.Join(settings, " ")
}

func TestAMistakeInARoleNamesItsLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "role.yaml")
	for text, want := range map[string]string{
		"kind: Role\nrules:\n- verb: [get]":               ": line 3: rules[0].verb: it is misspelled",
		"kind: List\nitems:\n- kind: Role\n  rules: [{}]": ": line 4: rules[0]: a rule has no Verbs",
		"#\nkind: Secret":                                 ": line 2: kind: it has a Secret",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := readRules(path); err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAPeriodOfZeroMeansNone(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	shared := defineSDKFlags(flags, "helm", "1m")
	if err := errors.Join(flags.Parse([]string{"--reconcile-period=0s"}), shared.configure(runtime.New("test"))); err != nil || shared.period != never {
		t.Errorf("got %v, %v", shared.period, err)
	}
}
