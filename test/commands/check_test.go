package commands

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestCheckNamesMissingAndMisnamedKinds(t *testing.T) {
	b := bed.New(t)
	output := inProcess(t, bed.Name, func(op *runtime.Operator) {
		handler.For[bed.Widget](op, "absent.example.com/v1", "Own", handler.DefineCRD()).OnCreate("make", nothing, handler.Owns("absent.example.com/v1", "Child", handler.AwaitReady()))
		handler.For[bed.Widget](op, "example.com/v1", "Planet").OnCreate("make", nothing)
		handler.For[bed.Widget](op, "example.com/v1", "Gadget").OnCreate("make", nothing)
	})
	text, code := output.await(b, "Gadget in example.com/v1 has no status subresource", "check")
	b.Equal("exit code", code, 1)
	b.Contains(squeezed(text),
		"does not serve Own in absent.example.com/v1 Fix: apply the output of the manifests command, or use run --install-crds",
		`handler "make": Owns Child with AwaitReady, which create handlers ignore Fix: declare these children in a sync handler`,
		"does not serve Child in absent.example.com/v1 Fix: install its CRD",
		`runtime.WithClusterResource("example.com/v1", "Planet", "planets")`, "problems found: 2")
}

func TestAnOldServerIsWarnedOfAndServed(t *testing.T) {
	b := bed.New(t)
	var release atomic.Value
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/version" {
			_, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, release.Load())
			return
		}
		forward.ServeHTTP(w, r)
	})
	register := func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) }
	for version, old := range map[string]bool{
		"v1.28.15": true, "v1.9.0": true, "v1.27.3-eks-a5565ad": true,
		"v1.29.0-gke.1381000": false, "v1.100.1+k3s1": false, "v0.0.0-master+$Format:%H$": false, "": false,
	} {
		release.Store(version)
		text := inProcess(t, bed.Name, register, runtime.WithConfig(b.Proxy.Config())).ok(t, "check")
		b.Equal("a warning of "+version, strings.Contains(text, "Kubernetes "+version+", and gopf supports 1.29 and later"), old)
	}
	release.Store("v1.28.15")
	b.Start(register)
	b.AwaitLog("gopf supports 1.29 and later")
	b.Widgets.Create("w", "spec: {}")
	b.Widgets.AwaitReady("w", "True")
}

func TestCheckNamesPrunedResults(t *testing.T) {
	b := bed.New(t)
	b.Install(bed.CRD("Narrow", `{type: object, properties: {kept: {type: string}}}`),
		bed.CRD("Spare", `{type: object, properties: {kept: {type: string}, gopf: {type: object, additionalProperties: {type: string}}}}`))
	check := func(kind string, opts ...handler.Option) program {
		return inProcess(t, bed.Name, func(op *runtime.Operator) {
			objects := handler.For[bed.Widget](op, "example.com/v1", kind)
			objects.OnCreate("kept", nothing)
			objects.OnCreate("other", nothing, opts...)
		})
	}
	text, code := check("Narrow").await(b, "would prune any result at status.other\n", "check")
	b.Contains(text, "would prune status.gopf", "status.Ledger")
	b.Equal("exit code for warnings", code, 0)
	text, code = check("Spare", handler.ResultAt("status.lost")).await(b, "would prune the result of other at status.lost", "check")
	b.Equal("exit code", code, 1)
	lacks(t, text, "Warning")
}

type lamp struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Bulbs []struct {
			Watts int `json:"watts"`
		} `json:"bulbs"`
	} `json:"spec"`
}

type newerLamp struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Color string `json:"color"`
		Bulbs []struct {
			Watts  int `json:"watts"`
			Lumens int `json:"lumens"`
		} `json:"bulbs"`
	} `json:"spec"`
}

func lamps[T any](apiVersion string, opts ...handler.CRDOption) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		handler.For[T](op, apiVersion, "Lamp", handler.DefineCRD(opts...)).OnCreate("light", nothing)
		operator.Of(op).Deployment.InstallCRDs = true
	}
}

func TestCheckNamesAnOutdatedCRD(t *testing.T) {
	b := bed.New(t)
	const apiVersion = "outdated.example.com/v1"
	b.Start(lamps[lamp](apiVersion)).AwaitReady().Stop()
	newer := inProcess(t, bed.Name, func(op *runtime.Operator) { handler.For[newerLamp](op, apiVersion, "Lamp", handler.DefineCRD()) })
	newer.await(b, "would prune spec.bulbs[].lumens, spec.color\n", "check")
	b.Start(lamps[newerLamp](apiVersion)).AwaitReady().Stop()
	b.Eventually("a clean check", func() bool {
		text, _, _ := newer("check")
		return text == "No problems found. Permissions were checked for you.\n"
	})
}

func TestRunLogsProblemsAndGoesOn(t *testing.T) {
	b := bed.New(t)
	b.Start(func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", b.Calls.Note("make"))
		handler.For[bed.Widget](op, "absent.example.com/v1", "Ghost")
	})
	b.AwaitLog("does not serve Ghost")
	b.AwaitLog("install its CRD")
	b.Widgets.Create("w", "{}")
	b.Calls.Await("make", 1)
}

func TestInstallKeepsStoredVersionsAndConversion(t *testing.T) {
	b := bed.New(t)
	const name = "lamps.install.example.com"
	first := b.Start(lamps[lamp]("install.example.com/v1")).AwaitReady()
	old := b.Objects("install.example.com/v1", "Lamp")
	old.Create("desk", "{}")
	old.AwaitReady("desk", "True")
	first.Stop()

	b.Start(lamps[newerLamp]("install.example.com/v2")).AwaitReady().Stop()
	crds := b.Objects("apiextensions.k8s.io/v1", "CustomResourceDefinition").In("")
	b.Equal("stored versions", crds.Field(name, "status.storedVersions"), `["v1","v2"]`)
	b.Equal("the old object", old.Ready("desk"), b.Objects("install.example.com/v2", "Lamp").Ready("desk"))

	// With no object left in the old version, the server has no cause to call this.
	old.Delete("desk")
	crds.Patch(name, fmt.Sprintf(`{metadata: {labels: {team: a}}, spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
		clientConfig: {url: "%s/convert", caBundle: %s}}}}}`, strings.TrimSuffix(bed.Sandbox.Config.Host, "/"), base64.StdEncoding.EncodeToString(bed.Sandbox.Config.CAData)))
	conversion := crds.Field(name, "spec.conversion")
	b.Start(lamps[newerLamp]("install.example.com/v2", handler.ShortNames("lmp"))).AwaitReady().Stop()
	b.Equal("short names", crds.Field(name, "spec.names.shortNames"), `["lmp"]`)
	b.Equal("conversion", crds.Field(name, "spec.conversion"), conversion)
	b.Equal("label", crds.Field(name, "metadata.labels.team"), "a")
}

func TestInstallSaysWhyItFailed(t *testing.T) {
	b := bed.New(t)
	b.Start(lamps[lamp]("clash.example.com/v1")).AwaitReady().Stop()
	b.Contains(fmt.Sprint(b.Start(lamps[lamp]("clash.example.com/v1", handler.Plural("lights"))).Wait()), "names clash")

	nobody, err := bed.Sandbox.AddUser("nobody")
	b.Must(err)
	b.UseIdentity(nobody)
	b.Contains(fmt.Sprint(b.Start(lamps[lamp]("denied.example.com/v1")).Wait()), "install CRD lamps.denied.example.com", "grant get, create and update")
}

func TestCommandsAskTheClusterForNamesAndScopes(t *testing.T) {
	b := bed.New(t)
	crd := bed.CRD("Cactus", bed.Anything)
	crd.Name, crd.Spec.Names.Plural, crd.Spec.Names.ShortNames = "cacti.example.com", "cacti", []string{"cc"}
	b.Install(crd)
	b.Objects("example.com/v1", "Cactus").Create("saguaro", "{}")
	garden := inProcess(t, "garden.example.com", func(op *runtime.Operator) {
		handler.For[bed.Widget](op, "example.com/v1", "Cactus").OnCreate("water", nothing)
		bed.Widgets(op)
	}, runtime.WithNamespaces(b.Namespace), runtime.WithPermissions(rule("example.com", "planets", "get"), rule("absent.example.com", "things", "get")),
		runtime.WithClusterResource("example.com/v1", "Widget", "widgets"))
	for _, kind := range []string{"cacti", "cc"} {
		b.Contains(garden.ok(t, "explain", kind+"/saguaro", "-n", b.Namespace), "Cactus "+b.Namespace+"/saguaro")
	}

	home := b.NewNamespace("home")
	parse(b, garden.ok(t, "manifests", "-n", home)).apply()
	text, _ := garden.await(b, "problems found: 3\n", "check", "--deployed-in", home)
	b.Contains(text, `runtime.WithResource("example.com/v1", "Cactus", "cacti")`, `runtime.WithClusterResource("example.com/v1", "Planet", "planets")`,
		`runtime.WithResource("example.com/v1", "Widget", "widgets")`, `"resources":["cacti"]`, `"resources":["cacti/status"]`,
		`ClusterRole: {"verbs":["get"],"apiGroups":["example.com"],"resources":["planets"]}`)
}
