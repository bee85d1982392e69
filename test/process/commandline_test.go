package process

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func save(b *bed.Bed, text string) string {
	path := filepath.Join(b.T.TempDir(), "kube config")
	b.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// kubeconfig saves the sandbox's config with a change.
func kubeconfig(b *bed.Bed, change func(*rest.Config)) string {
	config, path := rest.CopyConfig(bed.Sandbox.Config), save(b, "")
	change(config)
	b.Must(sandbox.WriteKubeconfig(config, path))
	return path
}

func TestMistakesGetOnePlainLine(t *testing.T) {
	b := bed.New(t)
	taken, err := net.Listen("tcp", anyPort)
	b.Must(err)
	t.Cleanup(func() { _ = taken.Close() })
	// Nothing listens on the port of this connection's near end, or can come to.
	occupant, err := net.Dial("tcp", taken.Addr().String())
	b.Must(err)
	t.Cleanup(func() { _ = occupant.Close() })
	unreachable := kubeconfig(b, func(c *rest.Config) { c.Host = "https://" + occupant.LocalAddr().String() })
	expired := kubeconfig(b, func(c *rest.Config) { c.CertData, c.KeyData, c.BearerToken = nil, nil, "expired" })
	untrusted := kubeconfig(b, func(c *rest.Config) { c.CAData = b.Proxy.Config().CAData })

	for name, tc := range map[string]struct {
		env  string
		args []string
		code int
		want string
	}{
		"no kubeconfig":      {"KUBECONFIG=", nil, 1, "found no kubeconfig: pass --kubeconfig"},
		"absent in variable": {"KUBECONFIG=absent", nil, 1, `"absent" is missing or names no cluster`},
		"absent in flag":     {"", []string{"--kubeconfig", "absent"}, 1, `"absent" does not exist`},
		"broken kubeconfig":  {"", []string{"--kubeconfig", save(b, "clusters:\n  - a: b: c\n")}, 1, "cannot use the kubeconfig"},
		"unknown context":    {"", []string{"--context", "nowhere"}, 1, "nowhere"},
		"unreachable":        {"", []string{"--kubeconfig", unreachable}, 1, "check that the cluster is running"},
		"rejected":           {"", []string{"--kubeconfig", expired}, 1, "rejects the credentials"},
		"untrusted":          {"", []string{"--kubeconfig", untrusted}, 1, "is not trusted"},
		"unknown flag":       {"", []string{"--wrkers=2"}, 2, "unknown flag: --wrkers"},
		"unknown command":    {"", []string{"walk"}, 2, `unknown command "walk"`},
		"log format":         {"", []string{"--log-format", "xml"}, 2, "use auto, text or json"},
		"workers":            {"", []string{"run", "--workers", "0"}, 1, "give at least 1"},
		"bare port":          {"", []string{"--metrics-address", "8080"}, 1, "write it like :8080"},
		"port in use":        {"", []string{"--health-address", taken.Addr().String()}, 1, "choose another --health-address"},
		"short lease":        {"", []string{"--leader-elect-lease-duration", "1s"}, 1, "give at least 5s"},
		"lease namespace":    {"", []string{"--leader-elect-namespace", "a/b"}, 1, "is not a namespace name"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := command(b, "operator "+bed.Name+" only", tc.args...)
			if tc.env != "" {
				p.Env = append(p.Env, tc.env)
			}
			err := p.Run()
			if out := p.log.String(); p.ProcessState.ExitCode() != tc.code || !strings.Contains(out, tc.want) || strings.Count(out, "\n") != 1 {
				t.Errorf("got %v and %q; want code %d and one line with %q", err, out, tc.code, tc.want)
			}
		})
	}
}

func TestVerbosity(t *testing.T) {
	for flags, level := range map[string]int{"": 0, "-v": 1, "-v --workers 2": 1, "-v 2": 2, "-v=2": 2, "-v2": 2, "--v=1": 1, "-vv": 2} {
		t.Run(flags, func(t *testing.T) {
			b := bed.New(t)
			b.Widgets.Create("a", "spec: {}")
			p := replica(b, "only", strings.Fields(flags)...).start().awaitLog("Handler succeeded")
			b.Equal("levels logged", []bool{p.logged("Level one"), p.logged("Level two")}, []bool{level >= 1, level >= 2})
		})
	}
}

func TestTwoOperatorsSideBySide(t *testing.T) {
	b := bed.New(t)
	other, unserved := b.Widgets.In(b.NewNamespace("other")), b.Widgets.In(b.NewNamespace("unserved"))
	for _, widgets := range []bed.Objects{unserved, b.Widgets, other} {
		widgets.Create("a", "spec: {}")
	}
	one := command(b, "operator one.example.com 1st", "-n", b.Namespace, "-n", other.Namespace).start()
	two := command(b, "operator two.example.com 2nd", "run", "--namespace", b.Namespace, "--log-format", "text").start()
	b.Widgets.Await("a", "status.one", "1st")
	b.Widgets.Await("a", "status.two", "2nd")
	other.Await("a", "status.one", "1st")
	for _, p := range []*process{one, two} {
		b.Must(p.Process.Signal(syscall.SIGTERM))
		b.Must(p.Wait())
	}
	b.Equal("status outside the namespaces", unserved.Field("a", "status")+other.Field("a", "status.two"), "")

	b.Contains(two.log.String(), " INFO  Making a ", "handler=two")
	b.Contains(one.log.String(), fmt.Sprintf(`"msg":"Making a","kind":"Widget","namespace":%q,"name":"a","handler":"one","attempt":1`, b.Namespace))
	for line := range strings.Lines(one.log.String()) {
		b.Equal("JSON: "+line, json.Valid([]byte(line)), true)
	}
}

func TestKubeconfigFromWindowsNamesTheLeasesNamespace(t *testing.T) {
	b := bed.New(t)
	config, err := clientcmd.LoadFromFile(bed.Sandbox.Kubeconfig)
	b.Must(err)
	config.Contexts["chosen"] = config.Contexts[config.CurrentContext].DeepCopy()
	config.Contexts["chosen"].Namespace = b.Namespace
	text, err := clientcmd.Write(*config)
	b.Must(err)
	path := save(b, "\ufeff"+strings.ReplaceAll("# saved by hand\n"+string(text), "\n", "\r\n"))
	replica(b, "only", "--kubeconfig", path, "--context", "chosen", "--leader-elect").start().awaitLog("Leading")
	b.Contains(b.Log.String(), fmt.Sprintf(`"identity":%q`, holder(b)))
}
