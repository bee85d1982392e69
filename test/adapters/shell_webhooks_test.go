//go:build !basic

package adapters

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

// shellTry creates an object in a dry run, and returns it with the error as text.
func shellTry(b *bed.Bed, objects bed.Objects, name string, labels map[string]string) (*unstructured.Unstructured, string) {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(objects.Kind)
	o.SetNamespace(objects.Namespace)
	o.SetName(name)
	o.SetLabels(labels)
	return o, fmt.Sprint(b.Client.Create(b.Ctx, o, client.DryRunAll))
}

func TestShellAdmission(t *testing.T) {
	b := newShellBed(t)
	const rules = `timeoutSeconds: 30, rules: [{apiGroups: [example.com], apiVersions: ["*"], resources: [widgets, gadgets], operations: [CREATE]}]`
	b.hook("validate", "kubernetesValidating: [{name: v.example.com, includeSnapshotsFrom: [banned], "+rules+`}]
kubernetes: [{name: banned, kind: cm, executeHookOnEvent: [], executeHookOnSynchronization: false}]`,
		`case $(jq -r '.[0].review.request.name' "$BINDING_CONTEXT_PATH") in crash) echo private >&2; exit 1;; mute) exit;; esac
jq '.[0] | .review.request.name as $name | {allowed: (.snapshots.banned | all(.object.metadata.name != $name)), message: "\(.type) bans \($name)"}' \
  "$BINDING_CONTEXT_PATH" >"$VALIDATING_RESPONSE_PATH"`)
	b.hook("mutate", "kubernetesMutating: [{name: m.example.com, "+rules+"}]",
		`jq '{allowed: true, status: {code: 200}, uid: "u", patch: ([{op: "add", path: "/spec", value: {size: .[0].type}}] | @base64)}' "$BINDING_CONTEXT_PATH" >"$ADMISSION_RESPONSE_PATH"`)
	b.Objects("v1", "ConfigMap").Create("bad", "{}")
	b.start()
	b.Eventually("both webhooks", func() bool {
		_, refusal := shellTry(b.Bed, b.Objects("example.com/v1", "Gadget"), "bad", nil)
		mutated, _ := shellTry(b.Bed, b.Widgets, "good", nil)
		return strings.Contains(refusal, "Validating bans bad") && fmt.Sprint(mutated.Object["spec"]) == "map[size:Mutating]"
	})
	for _, name := range []string{"crash", "mute"} {
		_, refusal := shellTry(b.Bed, b.Widgets, name, nil)
		b.Equal(name+" is refused with no detail", strings.HasSuffix(refusal, "denied the request: Hook failed"), true)
	}
	b.Contains(b.Log.String(), "private", "wrote 0 answers")
	_, refusal := shellTry(b.Bed, b.Widgets.In(b.NewNamespace("unserved")), "bad", nil)
	b.Equal("the error in a namespace that is not served", refusal, "<nil>")
}

func TestShellConversionChainsHooks(t *testing.T) {
	b := newShellBed(t)
	crd := bed.CRD("ShellReel", bed.Anything)
	for _, name := range []string{"v2", "v3", "v4"} {
		crd.Spec.Versions = append(crd.Spec.Versions, apiextensionsv1.CustomResourceDefinitionVersion{Name: name, Served: true, Schema: crd.Spec.Versions[0].Schema})
	}
	b.Install(crd)
	for name, pair := range map[string]string{"a": "fromVersion: v1, toVersion: v2", "b": "fromVersion: example.com/v2, toVersion: example.com/v3"} {
		b.hook(name, "kubernetesCustomResourceConversion: [{name: "+name+", crdName: shellreels.example.com, conversions: [{"+pair+"}]}]",
			`jq '.[0] | . as $c | .review.request | if .objects[0].metadata.name == "odd" then {failedMessage: "too odd"} else
  {convertedObjects: [.objects[] | .apiVersion = $c.review.request.desiredAPIVersion | .spec.trail += " \($c.binding):\($c.toVersion)"]} end' \
  "$BINDING_CONTEXT_PATH" >"$CONVERSION_RESPONSE_PATH"`)
	}
	b.Objects("example.com/v1", "ShellReel").Create("r", "{spec: {trail: start}}")
	b.Objects("example.com/v1", "ShellReel").Create("odd", "{}")
	b.start()
	read := func(version, name string) string {
		o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/" + version, "kind": "ShellReel"}}
		err := b.Client.Get(b.Ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, o)
		return fmt.Sprint(o.Object["spec"], err)
	}
	b.Eventually("the conversion", func() bool { return strings.Contains(read("v3", "r"), "start a:v2 b:example.com/v3") })
	b.Contains(read("v2", "odd"), "too odd")
	b.Contains(read("v4", "r"), "no hook converts")
	// The garbage collector would go on listing a kind that nothing converts.
	b.Objects("example.com/v1", "ShellReel").Delete("r")
	b.Objects("example.com/v1", "ShellReel").Delete("odd")
}

func TestShellExample(t *testing.T) {
	b := bed.New(t)
	const example = "../../examples/hooks/shell"
	offline := exec.CommandContext(b.Ctx, gopf(b), "run", "shell", "--hooks", example, "--validating-webhook-failure-policy=Ignore", "manifests", "--image", "example.com/hooks:1")
	offline.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	manifests, err := offline.CombinedOutput()
	b.Contains(fmt.Sprint(string(manifests), err), "- configmaps", "name: refuse-empty.example.com", "name: gopf-shell-admission", "failurePolicy: Ignore")

	operator := b.Spawn(gopf(b), "run", "shell", "--hooks", example, "--namespace", b.Namespace)
	sample, err := os.ReadFile(example + "/sample.yaml")
	b.Must(err)
	maps := b.Objects("v1", "ConfigMap")
	b.Eventually("the refusal", func() bool {
		_, refusal := shellTry(b, maps, "empty", map[string]string{"example.com/counted": "true"})
		return strings.Contains(refusal, "needs at least one key")
	})
	maps.Create("colors", string(sample))
	const keys = `metadata.annotations["example.com/keys"]`
	maps.Await("colors", keys, "2")
	maps.Patch("colors", "{data: {rose: red}}")
	maps.Await("colors", keys, "3")
	b.Must(operator.Process.Signal(syscall.SIGTERM))
	b.Must(operator.Wait())
}
