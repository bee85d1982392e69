//go:build !basic

package adapters

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/adapter/helm"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/status"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func helmProgram(b *bed.Bed) string { return b.Installed("helm") }

// helmCLI runs helm as a person would.
func helmCLI(b *bed.Bed, args ...string) string {
	b.T.Helper()
	if args[0] != "list" {
		args = append(args, "--disable-openapi-validation") // it saves a download
	}
	command := exec.Command(helmProgram(b), append(args, "--kubeconfig", b.Sandbox.Kubeconfig, "--namespace", b.Namespace)...)
	command.Env = append(os.Environ(), "KUBECACHEDIR="+b.T.TempDir())
	out, err := command.CombinedOutput()
	if err != nil {
		b.T.Fatalf("helm %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// sdkProject writes files, and returns the path of the watches.yaml among them.
func sdkProject(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "watches.yaml")
}

// sdkExample installs an example's CRD, and runs it with the gopf command.
func sdkExample(b *bed.Bed, adapter string, args ...string) {
	b.T.Helper()
	dir := filepath.Join("..", "..", "examples", "hooks", adapter)
	text, err := os.ReadFile(filepath.Join(dir, "crd.yaml"))
	b.Must(err)
	var crd apiextensionsv1.CustomResourceDefinition
	b.Must(yaml.UnmarshalStrict(text, &crd))
	b.Install(&crd)
	spawnAsInAPod(b, append([]string{
		"run", adapter, "--watches-file", filepath.Join(dir, "watches.yaml"), "--rbac", filepath.Join(dir, "rbac.yaml"),
		"--kubeconfig", b.Sandbox.Kubeconfig, "--namespace", b.Namespace,
		"--health-probe-bind-address=0", "--metrics-bind-address=0", // in a Pod, the SDK's ports would open
	}, args...)...)
}

// spawnAsInAPod runs gopf where only the temporary directory can be written, and Ansible has its defaults.
func spawnAsInAPod(b *bed.Bed, args ...string) {
	b.T.Helper()
	b.Spawn(b.Installed("bwrap"), append([]string{
		"--die-with-parent", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--bind", os.TempDir(), os.TempDir(),
		"--setenv", "HOME", "/nonexistent", "--unsetenv", "ANSIBLE_PIPELINING", gopf(b),
	}, args...)...)
}

func sdkSample(b *bed.Bed, adapter string) string {
	b.T.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "examples", "hooks", adapter, "sample.yaml"))
	b.Must(err)
	return string(text)
}

// sdkCondition is "Status Reason message" of a condition, or "".
func sdkCondition(objects bed.Objects, name, conditionType string) string {
	fields, _ := objects.Get(name).Object["status"].(map[string]any)
	c, _ := status.Fields(fields).Condition(conditionType)
	return strings.TrimSpace(string(c.Status) + " " + c.Reason + " " + c.Message)
}

func awaitSDKCondition(b *bed.Bed, objects bed.Objects, name, conditionType, prefix string) (found string) {
	b.T.Helper()
	b.Eventually(name+" to have "+conditionType+" "+prefix, func() bool {
		found = sdkCondition(objects, name, conditionType)
		return strings.HasPrefix(found, prefix)
	})
	return found
}

func startHelm(b *bed.Bed, watches string, options helm.Options) *bed.Run {
	b.T.Helper()
	if options.Program == "" {
		options.Program = helmProgram(b)
	}
	return b.Start(func(op *runtime.Operator) { b.Must(helm.Register(op, watches, options)) })
}

// widgetChart is a project whose Widgets are releases of a chart with one template.
func widgetChart(t *testing.T, template string) string {
	return sdkProject(t, map[string]string{
		"watches.yaml":             "\ufeff# charts\r\n---\r\n- group: example.com\r\n  version: v1\r\n  kind: Widget\r\n  chart: chart\r\n---\r\n",
		"chart/Chart.yaml":         "{apiVersion: v2, name: widget, version: 1.0.0}",
		"chart/templates/all.yaml": template,
	})
}

const oneConfigMap = `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data: {size: {{ .Values.size | quote }} }
`

func TestHelmExampleFromInstallToUninstall(t *testing.T) {
	b := bed.New(t)
	sdkExample(b, "helm", "--program", helmProgram(b), "--leader-elect", "--leader-election-id=site-operator", "--leader-election-namespace", b.Namespace,
		"--leader-elect-lease-duration=5m", "--reconcile-period=0s", "--enable-http2")
	sites, maps, services := b.Objects("example.com/v1", "Site"), b.Objects("v1", "ConfigMap"), b.Objects("v1", "Service")
	site := sites.Create("shop", sdkSample(b, "helm"))
	awaitSDKCondition(b, sites, "shop", "Deployed", "True InstallSuccessful shop listens on port 80.")
	b.Equal("the page", maps.Field("shop-page", "data"), `{"footer":"Served by gopf","title":"Open on Sundays"}`)
	b.Contains(maps.Field("shop-page", "metadata"), string(site.GetUID()), `"controller":true`, `"helm.sdk.operatorframework.io/chart":"site"`)
	b.Contains(b.Objects("v1", "Secret").Field("sh.helm.release.v1.shop.v1", "metadata.annotations"), "Site.example.com", b.Namespace+"/shop")
	b.Contains(sites.Field("shop", "status.deployedRelease.manifest"), "name: shop-page")
	b.AwaitEvent("shop", "OverrideValuesInUse")
	b.Equal("the SDK's Lease", b.Objects("coordination.k8s.io/v1", "Lease").Field("site-operator", "kind"), "Lease")

	// Drift is repaired without a revision, and what others added stays.
	maps.Patch("shop-page", `{data: {title: defaced, extra: theirs}}`)
	maps.Await("shop-page", "data", `{"extra":"theirs","footer":"Served by gopf","title":"Open on Sundays"}`)
	services.Delete("shop")
	services.Await("shop", "spec.selector.site", "shop")
	b.Contains(helmCLI(b, "list", "--output=json"), `"name":"shop"`, `"revision":"1"`, `"status":"deployed"`)

	sites.Patch("shop", `{spec: {page: {title: "{{ .Release.Name }}, $(id) \x85é", footer: ignored}}}`)
	awaitSDKCondition(b, sites, "shop", "Deployed", "True UpgradeSuccessful")
	b.Equal("the title", maps.Field("shop-page", "data.title"), "{{ .Release.Name }}, $(id) \u0085é")
	b.Equal("the footer", maps.Field("shop-page", "data.footer"), "Served by gopf")

	sites.Delete("shop")
	sites.AwaitGone("shop")
	b.Equal("releases", strings.TrimSpace(helmCLI(b, "list", "--short")), "")
	b.Equal("the Service", services.Field("shop", "kind"), "")
}

func TestHelmUndoesFailuresAndRecovers(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		b.Must(helm.Register(op, widgetChart(t, oneConfigMap+`---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }} }
spec: {clusterIP: None, ports: [{port: {{ .Values.count }} }]}
`), helm.Options{Program: helmProgram(b)}))
	})
	maps := b.Objects("v1", "ConfigMap")
	b.Widgets.Create("w", `{spec: {size: a, count: 99999}}`)
	b.Contains(awaitSDKCondition(b, b.Widgets, "w", "ReleaseFailed", "True InstallError"), "between 1 and 65535")
	maps.AwaitGone("w")

	b.Widgets.Patch("w", `{spec: {count: 80}}`)
	b.Widgets.AwaitReady("w", "True")
	b.Equal("ReleaseFailed", sdkCondition(b.Widgets, "w", "ReleaseFailed"), "")

	b.Widgets.Patch("w", `{spec: {size: b, count: 99999}}`)
	message := awaitSDKCondition(b, b.Widgets, "w", "ReleaseFailed", "True UpgradeError")
	b.Equal("a failed rollback in "+message, strings.Contains(message, "rolling back"), false)
	maps.Await("w", "data.size", "a")

	b.Widgets.Patch("w", `{spec: {count: 81}}`)
	b.Widgets.AwaitReady("w", "True")
	b.Equal("size", maps.Field("w", "data.size"), "b")
}

func TestHelmTakesOverOnlyItsOwnChartAndThenRests(t *testing.T) {
	b := bed.New(t)
	watches := widgetChart(t, oneConfigMap+`---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels:
  annotations: {helm.sh/resource-policy: keep}
stringData: {password: swordfish}
---
apiVersion: v1
kind: LimitRange
metadata: {name: {{ .Release.Name }} }
spec: {limits: [{type: Container, max: {cpu: 0.5}}]}
---
apiVersion: example.com/v1
kind: Gadget
metadata: {name: {{ .Release.Name }} }
spec: {parts: [{size: 1}]}
`)
	other := sdkProject(t, map[string]string{"Chart.yaml": "{apiVersion: v2, name: other, version: 1.0.0}", "templates/all.yaml": oneConfigMap})
	for name, chart := range map[string]string{"ours": filepath.Join(filepath.Dir(watches), "chart"), "gone": filepath.Join(filepath.Dir(watches), "chart"), "theirs": filepath.Dir(other)} {
		helmCLI(b, "install", name, chart, "--set=size=1200000") // an integer, as the SDK gives it
	}
	const inherited = `{metadata: {finalizers: [helm.sdk.operatorframework.io/uninstall-release]}, spec: {size: 1200000}}`
	ours := b.Widgets.Create("ours", inherited)
	b.Widgets.Create("gone", inherited)
	b.Widgets.Delete("gone")
	b.Widgets.Create("theirs", `{spec: {size: b}}`)
	maps, secrets, gadgets := b.Objects("v1", "ConfigMap"), b.Objects("v1", "Secret"), b.Objects("example.com/v1", "Gadget")
	before := maps.Get("ours").GetUID()
	startHelm(b, watches, helm.Options{})

	b.Widgets.AwaitGone("gone")
	b.Equal("the uninstalled ConfigMap", maps.Field("gone", "kind"), "")
	b.Contains(awaitSDKCondition(b, b.Widgets, "theirs", "Irreconcilable", "True ReconcileError"), "belongs to the chart other")
	b.Widgets.Delete("theirs")
	b.Widgets.AwaitGone("theirs")
	b.Equal("the other chart's size", maps.Field("theirs", "data.size"), "1200000")

	b.Widgets.AwaitReady("ours", "True")
	b.Equal("finalizers", b.Widgets.Get("ours").GetFinalizers(), []string{bed.Name + "/finalizer"})
	b.Equal("the ConfigMap's UID", maps.Get("ours").GetUID(), before)
	b.Contains(maps.Field("ours", "metadata.ownerReferences"), string(ours.GetUID()))
	b.Equal("the kept Secret's owners", secrets.Field("ours", "metadata.ownerReferences"), "")
	b.Equal("a password in status", strings.Contains(b.Widgets.Field("ours", "status"), "swordfish"), false)
	gadgets.Patch("ours", `{spec: {parts: [{size: 2}], color: red}}`)
	gadgets.Await("ours", "spec", `{"color":"red","parts":[{"size":1}]}`)

	b.Widgets.Settle("ours")
	count := func() (writes, passes int) {
		for _, request := range b.Proxy.Requests() {
			if strings.Contains(request.Path, "ours") && request.IsWrite() {
				writes++
			} else if strings.HasSuffix(request.Path, "/limitranges/ours") {
				passes++
			}
		}
		return writes, passes
	}
	writes, passes := count()
	b.Advance(2 * time.Minute)
	b.Eventually("the periodic pass", func() bool { _, now := count(); return now > passes })
	b.Widgets.Settle("ours")
	writesNow, _ := count()
	b.Equal("writes after an idle pass", writesNow, writes)
	b.Equal("a second revision", secrets.Field("sh.helm.release.v1.ours.v2", "kind"), "")

	maps.Patch("ours", `{metadata: {finalizers: [example.com/hold]}}`)
	b.Widgets.Patch("ours", `{metadata: {annotations: {helm.sdk.operatorframework.io/uninstall-wait: "true"}}}`)
	b.Widgets.Delete("ours")
	b.Eventually("the wait", func() bool { return strings.Contains(b.Widgets.Ready("ours"), "ConfigMap ours is not gone yet") })
	maps.Patch("ours", `{metadata: {finalizers: null}}`)
	b.Widgets.AwaitGone("ours")
	b.Equal("the kept Secret", secrets.Field("ours", "kind"), "Secret")
	b.Equal("releases", strings.TrimSpace(helmCLI(b, "list", "--short")), "theirs")
}

func TestHelmGoesOnAfterACrashInMidInstall(t *testing.T) {
	b := bed.New(t)
	watches := widgetChart(t, oneConfigMap)
	helmCLI(b, "install", "w", filepath.Join(filepath.Dir(watches), "chart"), "--set=size=a")
	b.Objects("v1", "Secret").Patch("sh.helm.release.v1.w.v1", `{metadata: {labels: {status: pending-install}}}`)
	maps := b.Objects("v1", "ConfigMap")
	before := maps.Get("w").GetUID()
	startHelm(b, watches, helm.Options{})
	b.Widgets.Create("w", `{spec: {size: b}}`)
	b.Widgets.AwaitReady("w", "True")
	b.Equal("size", maps.Field("w", "data.size"), "b")
	b.Equal("the ConfigMap's UID", maps.Get("w").GetUID(), before)
}

func TestHelmThatMisbehavesFailsTheCall(t *testing.T) {
	// Only the helm that hangs gets a limit which a busy machine could pass.
	for timeout, wanted := range map[time.Duration]map[string]string{
		100 * time.Millisecond: {"hangs": "limit of 100ms"},
		time.Hour:              {"babbles": "not a release", "crashes": "oops", strings.Repeat("x", 54): "cannot name a release"},
	} {
		t.Run(timeout.String(), func(t *testing.T) {
			b := bed.New(t)
			program := filepath.Join(filepath.Dir(sdkProject(t, map[string]string{"helm": `#!/bin/sh
case $2 in --short) echo v4.0.0 ;; hangs) sleep 600 ;; babbles) echo hello ;; crashes) echo oops >&2; exit 3 ;; esac
`})), "helm")
			startHelm(b, widgetChart(t, oneConfigMap), helm.Options{Program: program, Timeout: timeout})
			for name := range wanted {
				b.Widgets.Create(name, `{spec: {}}`)
			}
			for name, message := range wanted {
				b.AwaitEvent(name, message)
			}
		})
	}
}

func TestHelmUninstallsInAForegroundDeletion(t *testing.T) {
	b := bed.New(t)
	elsewhere := b.NewNamespace("elsewhere")
	watches := widgetChart(t, oneConfigMap+`---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}, namespace: `+elsewhere+`}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-farewell, annotations: {helm.sh/hook: pre-delete}}
`)
	maps, secrets := b.Objects("v1", "ConfigMap"), b.Objects("v1", "Secret")
	// The SDK's operator makes the object the owner of the release's records.
	helmCLI(b, "install", "inherited", filepath.Join(filepath.Dir(watches), "chart"), "--set=size=a")
	owner := b.Widgets.Create("inherited", `{spec: {size: a}}`)
	secrets.Patch("sh.helm.release.v1.inherited.v1", `{metadata: {ownerReferences: [
  {apiVersion: example.com/v1, kind: Widget, name: inherited, uid: `+string(owner.GetUID())+`, controller: true}]}}`)
	b.Widgets.Create("fresh", `{spec: {size: a}}`)
	run, names := startHelm(b, watches, helm.Options{}), []string{"inherited", "fresh"}
	for _, name := range names {
		b.Widgets.AwaitReady(name, "True")
	}
	run.Stop() // so that the garbage collector comes first

	// The held ConfigMap keeps one deletion in the foreground throughout.
	maps.Patch("fresh", `{metadata: {finalizers: [example.com/hold]}}`)
	for _, name := range names {
		b.Must(b.Client.Delete(b.Ctx, b.Widgets.Get(name), client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
	b.Widgets.Await("inherited", "metadata.finalizers", `["`+bed.Name+`/finalizer"]`)
	b.Eventually("the collection", func() bool { return maps.Get("fresh").GetDeletionTimestamp() != nil })
	startHelm(b, watches, helm.Options{})
	b.Widgets.AwaitGone("inherited")
	b.Widgets.Await("fresh", "metadata.finalizers", `["foregroundDeletion"]`)
	for _, name := range names {
		b.Equal(name+"'s ConfigMap in another namespace", maps.In(elsewhere).Field(name, "kind"), "")
		b.Equal(name+"'s record", secrets.Field("sh.helm.release.v1."+name+".v1", "kind"), "")
	}
	b.Contains(maps.Field("fresh-farewell", "metadata.annotations"), "operator-sdk/primary-resource")
	maps.AwaitGone("inherited-farewell") // it could have an owner
}

func TestHelmNamesAMissingProgram(t *testing.T) {
	b := bed.New(t)
	err := startHelm(b, widgetChart(t, oneConfigMap), helm.Options{Program: "no-such-helm"}).Wait()
	b.Contains(fmt.Sprint(err), "no-such-helm", "install Helm")
}

func TestHelmLeavesWhatIsMarkedKeepLater(t *testing.T) {
	b := bed.New(t)
	watches, maps := widgetChart(t, `
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  annotations: {helm.sh/resource-policy: {{ .Values.size | quote }} }
`), b.Objects("v1", "ConfigMap")
	run := startHelm(b, watches, helm.Options{})
	for _, name := range []string{"upgraded", "deleted"} {
		b.Widgets.Create(name, `{spec: {size: none}}`)
		b.Widgets.AwaitReady(name, "True")
		b.Equal("owners", len(maps.Get(name).GetOwnerReferences()), 1)
	}
	b.Widgets.Patch("upgraded", `{spec: {size: keep}}`)
	b.Eventually("the reference to go", func() bool { return len(maps.Get("upgraded").GetOwnerReferences()) == 0 })
	b.Widgets.Settle("upgraded")
	b.Widgets.Settle("deleted")

	run.Stop()
	helmCLI(b, "upgrade", "deleted", filepath.Join(filepath.Dir(watches), "chart"), "--set=size=keep")
	b.Widgets.Delete("deleted")
	startHelm(b, watches, helm.Options{})
	b.Widgets.AwaitGone("deleted")
	b.Equal("the kept ConfigMap", maps.Field("deleted", "kind"), "ConfigMap")
	b.Equal("its owners", maps.Field("deleted", "metadata.ownerReferences"), "")
}

func TestHelmKeepsRecordsThatItCannotReplace(t *testing.T) {
	b := bed.New(t)
	watches, secrets := widgetChart(t, oneConfigMap+`{{ if eq .Values.size "bad" }}{{ fail "no such size" }}{{ end }}`), b.Objects("v1", "Secret")
	for _, name := range []string{"unfinished", "theirs"} {
		helmCLI(b, "install", name, filepath.Join(filepath.Dir(watches), "chart"), "--set=size=a")
	}
	secrets.Patch("sh.helm.release.v1.unfinished.v1", `{metadata: {labels: {status: pending-install}}}`)
	owner := b.Objects("example.com/v1", "Gadget").Create("theirs", `{}`)
	secrets.Patch("sh.helm.release.v1.theirs.v1", `{metadata: {ownerReferences: [
  {apiVersion: example.com/v1, kind: Gadget, name: theirs, uid: `+string(owner.GetUID())+`, controller: true}]}}`)
	startHelm(b, watches, helm.Options{})
	b.Widgets.Create("unfinished", `{spec: {size: bad}}`)
	b.Widgets.Create("theirs", `{spec: {size: b}}`)
	b.Contains(awaitSDKCondition(b, b.Widgets, "unfinished", "ReleaseFailed", "True InstallError"), "no such size")
	b.Equal("the record", secrets.Field("sh.helm.release.v1.unfinished.v1", "kind"), "Secret")
	b.Contains(awaitSDKCondition(b, b.Widgets, "theirs", "Irreconcilable", "True"), "belongs to Gadget.example.com theirs")

	secrets.Patch("sh.helm.release.v1.theirs.v1", `{metadata: {ownerReferences: null, annotations: {operator-sdk/primary-resource-type: Site.example.com}}}`)
	b.Widgets.Patch("theirs", `{spec: {size: c}}`)
	b.AwaitEvent("theirs", "belongs to Site.example.com")
}

func TestHelmKeepsARefusedSecretOutOfMessages(t *testing.T) {
	b := bed.New(t)
	watches := widgetChart(t, `
apiVersion: v1
kind: Secret
metadata: {name: s}
data: {key: aHVzaA==, size: {{ .Values.size }} }
`)
	helmCLI(b, "install", "w", filepath.Join(filepath.Dir(watches), "chart"), "--set=size=YQ==")
	b.Widgets.Create("w", `{spec: {size: not-base64}}`)
	startHelm(b, watches, helm.Options{})
	message := awaitSDKCondition(b, b.Widgets, "w", "ReleaseFailed", "True UpgradeError")
	b.Contains(message, "not a valid Secret")
	b.Equal("a value in the message or the log", strings.Contains(message+b.Log.String(), "aHVzaA"), false)
}

func TestHelmReadsAManifestThatRepeatsAKey(t *testing.T) {
	b := bed.New(t)
	startHelm(b, widgetChart(t, "# only a comment\n---"+oneConfigMap+"data: {size: last}\n"), helm.Options{})
	maps := b.Objects("v1", "ConfigMap")
	b.Widgets.Create("w", `{spec: {size: first}}`)
	b.Widgets.AwaitReady("w", "True")
	b.Contains(b.Widgets.Field("w", "status.deployedRelease.manifest"), "size: last")
	maps.Patch("w", `{data: {size: defaced}}`)
	maps.Await("w", "data.size", "last")
	b.Widgets.Delete("w")
	b.Widgets.AwaitGone("w")
}

// The chart is one that only Helm's library takes as it is.
func TestHelmRendersAsTheSDKDoes(t *testing.T) {
	b := bed.New(t)
	const watch = "- {group: example.com, kind: Widget, selector: {matchLabels: {tier: 1}}, overrideValues: {metrics.enabled: true, size: 2, hosts: '{a,b}'}, "
	watches := sdkProject(t, map[string]string{
		"watches.yaml": watch + "version: v1, chart: charts/c}\n" + watch + "version: v1beta1, chart: ./charts/c}",
		"charts/c/Chart.yaml": `{apiVersion: v2, name: c, version: 1.0.0, appVersion: 1.10, dependencies: [
  {name: absent, version: 1.0.0, condition: absent.enabled}, {name: present, version: 1.0.0, condition: present.enabled}]}`,
		"charts/c/values.yaml":                       "{absent: {enabled: false}, present: {enabled: false}}",
		"charts/c/charts/present/Chart.yaml":         "{apiVersion: v2, name: present, version: 1.0.0}",
		"charts/c/charts/present/templates/all.yaml": `{{ fail "it is switched off" }}`,
		"charts/c/values.schema.json":                `{"properties": {"port": {"$ref": "file://./charts/c/defs.json#/definitions/port"}}}`,
		"charts/c/defs.json":                         `{"definitions": {"port": {"type": "integer", "maximum": 65535}}}`,
		"charts/c/templates/all.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data:
  numbers: {{ .Values.num }} {{ printf "%d" .Values.port }} {{ gt .Values.replicas 1 }} {{ .Values.half }} {{ .Values.odd | toString | replace ":" "=" }}
  others: {{ kindOf .Values.metrics.enabled }} {{ kindOf .Values.size }} {{ len .Values.hosts }} {{ .Chart.AppVersion }}
`,
	})
	here, err := os.Getwd()
	b.Must(err)
	relative, err := filepath.Rel(here, helmProgram(b))
	b.Must(err)
	startHelm(b, watches, helm.Options{Program: relative})
	const tier = `metadata: {labels: {tier: "1"}}`
	b.Widgets.Create("unselected", `{}`)
	b.Widgets.Create("w", `{`+tier+`, spec: {num: 1200000, port: 8080, replicas: 2, half: 0.5, metrics: none,
  odd: {"a.b,c=[0]\\": [[4000000001], {x: -1200000, z: "7"}]}}}`)
	b.Widgets.Create("bad", `{`+tier+`, spec: {port: 70000}}`)
	maps := b.Objects("v1", "ConfigMap")
	awaitSDKCondition(b, b.Widgets, "w", "Deployed", "True")
	b.Equal("the numbers", maps.Field("w", "data.numbers"), `1200000 8080 true 0.5 map[a.b,c=[0]\=[[4000000001] map[x=-1200000 z=7]]]`)
	b.Equal("the other values", maps.Field("w", "data.others"), "string string 2 1.1")
	message := awaitSDKCondition(b, b.Widgets, "bad", "ReleaseFailed", "True InstallError")
	b.Contains(message, "port", "535")
	b.Equal("helm's warnings in "+message, strings.Contains(message, "symbolic link"), false)
	b.Equal("the unselected object's status", b.Widgets.Field("unselected", "status"), "")
}
