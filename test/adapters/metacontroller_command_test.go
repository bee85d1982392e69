package adapters

import (
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gopf-dev/gopf/adapter/metacontroller"
	"github.com/gopf-dev/gopf/internal/cli"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMetacontrollerManifests(t *testing.T) {
	b := bed.New(t)
	register := func(manifest string) error {
		return metacontroller.Register(runtime.New("test"), metacontroller.Options{Files: []string{metaFile(b, manifest)}})
	}
	const parent = `parentResource: {apiVersion: v1, resource: endpoints}`
	webhook := func(fields string) string { return metaComposite(parent, `hooks: {sync: {webhook: {`+fields+`}}}`) }
	good := metaComposite(parent, metaSync)
	b.Must(register("\ufeff" + strings.ReplaceAll("# note\n---\n"+good+"---\n{apiVersion: v1, kind: Service}\n---\n", "\n", "\r\n")))

	err := metacontroller.Register(runtime.New("test"), metacontroller.Options{Files: []string{metaFile(b, good)}, Selector: "team=other"})
	b.Contains(fmt.Sprint(err), "no controller in", "team=other")

	history := func(paths, method string) string {
		return metaComposite(`parentResource: {apiVersion: v1, resource: endpoints, revisionHistory: {fieldPaths: [`+paths+`]}}`, metaSync, metaChildren("pods", "method: "+method))
	}
	b.Must(register(history("spec.template", "RollingInPlace")))
	b.Must(register(history("", "InPlace")))

	for want, manifest := range map[string]string{
		"fieldPaths would have no effect":                         history("spec.template", "InPlace"),
		`"spec.", which is no path`:                               history("spec.", "RollingInPlace"),
		"statusChecks would have no effect":                       metaComposite(parent, metaSync, metaChildren("pods", "method: InPlace, "+metaWarm)),
		"conditions has no type":                                  metaComposite(parent, metaSync, metaChildren("pods", "method: RollingInPlace, statusChecks: {conditions: [{}]}")),
		"endpointConfigs[1] would have no effect":                 metaComposite(parent, metaSync, `endpointConfigs: [{host: "example.com:80", basicAuth: {secretRef: {name: a, namespace: b}}}, {host: example.org}]`),
		"no effect over http":                                     webhook(`url: "http://a/", clientTLS: {secretRef: {name: a, namespace: b}}`),
		"service and path would have no effect":                   webhook(`url: "http://a/", path: /sync`),
		"spec.hooks.preUpdateChild":                               metaComposite(parent, `hooks: {preUpdateChild: {}}`),
		"spec.hooks.sync.webhook.URL":                             webhook(`URL: "http://a/"`),
		"neither sync nor finalize":                               metaComposite(parent),
		`method "Sideways"`:                                       metaComposite(parent, metaSync, metaChildren("pods", "method: Sideways")),
		"the kind of pod in v1":                                   metaComposite(parent, metaSync, metaChildren("pod", "")),
		`version "v3"`:                                            metaComposite(parent, `hooks: {sync: {version: v3}}`),
		"needs a url":                                             webhook(`path: /sync`),
		"URL is not valid":                                        webhook(`url: "hook/sync"`),
		"not above zero":                                          webhook(`url: "http://a/", timeout: 0s`),
		"holds no certificate":                                    webhook(`url: "https://a/", caBundle: {inline: abcd}`),
		"authorization.secretRef lacks":                           webhook(`url: "https://a/", authorization: {secretRef: {name: a}}`),
		"is also in":                                              good + good,
		"v1beta1 is not supported":                                strings.Replace(good, "v1alpha1", "v1beta1", 1),
		"line 7: spec.childResources[0].resource: the kind":       metaComposite(parent, metaSync, "childResources: [\n\n\n\n {apiVersion: v1,\n resource: cats}]"),
		"line 3: spec.generateSelector: it must be true or false": metaComposite(parent, metaSync, "\n generateSelector: 1"),
		"no CompositeController":                                  "# nothing\n",
		"annotationSelector of services":                          metaController("DecoratorController", "d", metaSync, `resources: [{apiVersion: v1, resource: services, annotationSelector: {matchExpressions: [{key: a, operator: In}]}}]`),
	} {
		if err := register(manifest); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "controller.yaml") {
			t.Errorf("got %v, want the file and %s", err, want)
		}
	}
}

func TestMetacontrollerFinalizerIsExplainedAndReleased(t *testing.T) {
	b := bed.New(t)
	file := metaFile(b, metaComposite(metaGenerated, metaFinalize))
	command := func(args ...string) string {
		t.Helper()
		args = append([]string{"run", "metacontroller", "-f", file}, args...)
		out, err := exec.CommandContext(b.Ctx, gopf(b), append(args, "-n", b.Namespace, "--kubeconfig="+b.Sandbox.Kubeconfig)...).CombinedOutput()
		b.Equal("the error of "+string(out), err, nil)
		return string(out)
	}
	b.Widgets.Create("stays", `metadata: {finalizers: [gopf-metacontroller/finalizer, metacontroller.io/compositecontroller-other, `+metaFinalizer+`]}`)
	b.Widgets.Create("goes", `metadata: {finalizers: [`+metaFinalizer+`]}`)
	b.Widgets.Delete("goes")
	b.Contains(command("explain", "widget/stays"), metaFinalizer+", which the handler compositecontroller-demo replaces")
	b.Contains(command("explain", "widget/goes"), metaFinalizer+", until the handler compositecontroller-demo removes it")
	b.Contains(command("release", "--yes"), "finalizer "+metaFinalizer)
	b.Widgets.AwaitGone("goes")
	b.Equal("finalizers", b.Widgets.Get("stays").GetFinalizers(), []string{"metacontroller.io/compositecontroller-other"})
}

func TestMetacontrollerIsPlanned(t *testing.T) {
	b := bed.New(t)
	manifest := metaComposite(metaGenerated, metaFinalize, metaChildren("configmaps", "method: InPlace"))
	run := newMetaHook(b, metaBySpec).run(manifest)
	for _, name := range []string{"stays", "goes"} {
		b.Widgets.Create(name, `spec: {names: `+name+`, value: one}`)
		b.Widgets.Await(name, "status.seen", name)
	}
	run.Stop()
	b.Widgets.Delete("goes")
	var calls atomic.Int64
	hook := newMetaHook(b, func(c metaCall) {
		calls.Add(1)
		c.reply(`{status: {seen: stays}, children: %s}`, metaConfigMaps(c.spec("names"), "two"))
	})
	var out strings.Builder
	op := hook.operator(bed.Name, manifest, runtime.WithConfig(b.Sandbox.Config))
	b.Equal("exit code", cli.Main(b.Ctx, operator.Of(op), "operator", []string{"plan", "--call", "-n", b.Namespace}, &out, &out), 3)
	b.Contains(out.String(), `~ data.value: "one" -> "two"`, "not called, since it would clean up for real")
	b.Equal("calls", calls.Load(), int64(1))
	b.Equal("the stored value", b.Objects("v1", "ConfigMap").Field("stays", "data.value"), "one")
}
