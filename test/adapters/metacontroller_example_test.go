//go:build !basic

package adapters

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMetacontrollerExample(t *testing.T) {
	b := bed.New(t)
	file := func(name string) string { return filepath.Join("../../examples/hooks/metacontroller", name) }
	read := func(name string) []byte {
		data, err := os.ReadFile(file(name))
		b.Must(err)
		return data
	}
	command := func(succeeds bool, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(b.Ctx, gopf(b), append([]string{"run", "metacontroller", "-f", file("controller.yaml")}, args...)...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(t.TempDir(), "absent"))
		out, err := cmd.CombinedOutput()
		b.Equal("success of "+string(out), err == nil, succeeds)
		return string(out)
	}
	kubeconfig := "--kubeconfig=" + b.Sandbox.Kubeconfig
	b.Contains(command(true, "--help"), "--resolve", "--name ", "--leader-elect", "manifests")
	b.Contains(command(false, "manifests"), "the kind of menus", "add the CRD's file")
	// Not menus, which an earlier round of the test may have installed.
	absent := metaFile(b, metaComposite(`parentResource: {apiVersion: example.com/v1, resource: unicorns}`, metaSync))
	b.Contains(command(false, "-f", absent, kubeconfig), "the kind of unicorns", "install its CRD")
	b.Contains(command(true, "--name", "menus", "--related", "jobs.batch", "manifests", "-f", file("crd.yaml")), "name: menus", "menus/status", "configmaps", "jobs")

	var crd apiextensionsv1.CustomResourceDefinition
	b.Must(yaml.UnmarshalStrict(read("crd.yaml"), &crd))
	b.Install(&crd)
	b.Contains(command(true, "check", kubeconfig), "No problems found")
	b.Spawn("python3", file("hook.py"), "0")
	var listening []string
	b.Eventually("the hook to listen", func() bool {
		listening = regexp.MustCompile(`Listening on (\S+)\n`).FindStringSubmatch(b.Log.String())
		return listening != nil
	})
	operator := b.Spawn(gopf(b), "run", "metacontroller", "-f", file("controller.yaml"), "--resolve", "menu-hook.kitchen="+listening[1], "-n", b.Namespace)

	menus, maps := b.Objects("example.com/v1", "Menu"), b.Objects("v1", "ConfigMap")
	menus.Create("lunch", string(read("sample.yaml")))
	menus.Await("lunch", "status.dishes", "2")
	menus.Patch("lunch", `spec: {prices: {soup: 7, pie: null}}`)
	maps.Await("lunch-soup", "data.price", "7")
	maps.AwaitGone("lunch-pie")
	b.Contains(command(true, "explain", "menus/lunch", "-n", b.Namespace, kubeconfig), "compositecontroller-menus")
	menus.Delete("lunch")
	menus.AwaitGone("lunch")
	b.Equal("child left", maps.Get("lunch-soup") != nil, false)
	b.Must(operator.Process.Signal(syscall.SIGTERM))
	b.Must(operator.Wait())
}
