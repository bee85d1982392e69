package commands

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/internal/kube/builtin"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// zoo is an operator with one of everything that adds to manifests.
func zoo(t *testing.T, group string) program {
	return inProcess(t, group, func(op *runtime.Operator) {
		mice := handler.For[bed.Widget](op, group+"/v1", "Mouse", handler.DefineCRD(
			handler.Plural("mice"), handler.ShortNames("ms"), handler.Categories("pets"), handler.Column("Size", "spec.size"), handler.StorageVersion()))
		older := handler.For[bed.Widget](op, group+"/v1beta1", "Mouse", handler.DefineCRD())
		same := func(from, to *bed.Widget) error { *to = *from; return nil }
		handler.Convert(mice, older, same)
		handler.Convert(older, mice, same)
		mice.OnCreate("feed", nothing, handler.Owns("v1", "ConfigMap"), handler.Owns("v1", "Service", handler.AnyNamespace()))
		mice.Validate("weigh", func(context.Context, *handler.Review[bed.Widget]) error { return nil })
		mice.Mutate("groom", func(context.Context, *handler.Review[bed.Widget]) error { return nil })
		handler.For[bed.Widget](op, group+"/v1", "Cage", handler.DefineCRD(handler.ClusterScoped())).OnDelete("clean", nothing)
		handler.For[corev1.Secret](op, "v1", "Secret").OnEvent("note", nothing)
		handler.For[bed.Widget](op, "example.com/v1", "Planet")
		operator.Of(op).MetricsFilter = func(*rest.Config, *http.Client) (metricsserver.Filter, error) { return nil, nil }
	},
		runtime.WithClusterResource("example.com/v1", "Planet", "planets"),
		runtime.WithPermissions(rule("", "nodes", "list"), rule("", "pods/log", "get"), rule("", "configmaps", "get", "update")),
		runtime.WithClusterPermissions(rule("batch", "*", "list"), rule("batch", "jobs", "list"), rbacv1.PolicyRule{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}),
	)
}

func grants(p printed) (lines []string) {
	for _, role := range p.roles() {
		for _, r := range role.Rules {
			lines = append(lines, squeezed(fmt.Sprintf("%s: %s %s", role.Namespace,
				strings.Join(slices.Concat(r.Resources, r.ResourceNames, r.NonResourceURLs), " "), strings.Join(r.Verbs, ","))))
		}
	}
	return lines
}

func TestManifestsGrantTheLeast(t *testing.T) {
	b := bed.New(t)
	text := zoo(t, "least.example.com").ok(t, "manifests", "-n", "home", "--serve", "shop")
	b.Equal("a second printing", zoo(t, "least.example.com").ok(t, "manifests", "-n", "home", "--serve", "shop"), text)
	b.Equal("rules", strings.Join(grants(parse(b, text)), "\n"), `: nodes list
: services create,delete,get,list,patch,watch
: mutatingwebhookconfigurations least.example.com get,update
: validatingwebhookconfigurations least.example.com get,update
: customresourcedefinitions mice.least.example.com get,update
: tokenreviews create
: subjectaccessreviews create
: * list
: planets get
: cages get,list,patch,update,watch
: cages/status patch,update
: mice/finalizers update
: /metrics get
default: events create,patch
home: secrets least.example.com-webhooks get,update
home: leases create
home: leases least.example.com get,update
shop: configmaps create,delete,get,list,patch,update,watch
shop: events create,patch
shop: pods/log get
shop: secrets get,list,patch,watch
shop: mice get,list,patch,update,watch
shop: mice/status patch,update`)

	plain := inProcess(t, bed.Name, func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) }, runtime.WithNamespaces("a", "b"))
	lacks(t, plain.ok(t, "manifests"), "ClusterRole")
	b.Contains(plain.ok(t, "manifests", "--serve", "team-*"), "kind: ClusterRole", "- --namespace=team-*")
}

func TestCheckNamesEachMissingRule(t *testing.T) {
	b := bed.New(t)
	program, home := zoo(t, "each.example.com"), b.NewNamespace("home")
	deployed := parse(b, program.ok(t, "manifests", "-n", home, "--serve", b.Namespace))
	deployed.apply()
	check := []string{"check", "--deployed-in", home, "-n", b.Namespace}
	program.await(b, "No problems found", check...)
	deployed.missEachRule(program, check...)
}

func TestDeploymentIsHardened(t *testing.T) {
	b := bed.New(t)
	const image = `example.com/a:b#{"c":$(D)}`
	program := zoo(t, "hard.example.com")
	deployed := parse(b, program.ok(t, "manifests", "--image", image))
	deployed.apply()
	d := deployed.deployment()
	program.await(b, "No problems found", "check", "--deployed-in", d.Namespace)
	container := d.Spec.Template.Spec.Containers[0]
	b.Equal("deployment", []any{d.Namespace, *d.Spec.Replicas, container.Image, *container.SecurityContext.ReadOnlyRootFilesystem},
		[]any{"hard-example-com-system", int32(2), image, true})
	b.Contains(strings.Join(container.Args, " "), "--leader-elect", "--health-address=:8081")
	b.Equal("probes", container.LivenessProbe.HTTPGet.Path+container.ReadinessProbe.HTTPGet.Path, "/healthz/readyz")
	for _, service := range all[corev1.Service](deployed, "Service") {
		b.Equal("selector", service.Spec.Selector, d.Spec.Template.Labels)
		b.Equal("port", service.Spec.Ports[0].TargetPort.IntVal, container.Ports[2].ContainerPort)
	}

	strict := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "strict-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	b.Must(b.Client.Create(b.Ctx, strict))
	b.Must(b.Client.Create(b.Ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: strict.Name, Name: d.Name}}))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: strict.Name, Name: "operator"}, Spec: d.Spec.Template.Spec}
	b.Must(b.Client.Create(b.Ctx, pod.DeepCopy(), client.DryRunAll))
	pod.Spec.SecurityContext = nil
	b.Contains(fmt.Sprint(b.Client.Create(b.Ctx, pod, client.DryRunAll)), "violates PodSecurity")
}

func TestOnlyCRDs(t *testing.T) {
	b := bed.New(t)
	printed := parse(b, zoo(t, "only.example.com").ok(t, "manifests", "--only-crds", "-n", "home"))
	crds := all[apiextensionsv1.CustomResourceDefinition](printed, "CustomResourceDefinition")
	b.Equal("counts", []int{len(printed.objects), len(crds)}, []int{2, 2})
	cage, mouse := crds[0].Spec, crds[1].Spec
	b.Equal("scopes", []any{cage.Scope, mouse.Scope}, []any{apiextensionsv1.ClusterScoped, apiextensionsv1.NamespaceScoped})
	b.Equal("names", []any{mouse.Names.Plural, mouse.Names.ShortNames, mouse.Names.Categories}, []any{"mice", []string{"ms"}, []string{"pets"}})
	b.Equal("storage", []bool{mouse.Versions[0].Storage, mouse.Versions[1].Storage}, []bool{true, false})
	b.Contains(fmt.Sprint(mouse.Versions[0].AdditionalPrinterColumns), ".spec.size")
	b.Equal("conversion", mouse.Conversion.Webhook.ClientConfig.Service.Namespace, "home")
}

func TestBuiltInsAreKnownWithoutACluster(t *testing.T) {
	b := bed.New(t)
	_, lists, _ := discovery.NewDiscoveryClientForConfigOrDie(bed.Sandbox.Config).ServerGroupsAndResources() // other tests' groups may fail
	o, checked := operator.Of(runtime.New(bed.Name)), 0
	for _, list := range lists {
		for _, r := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind)
			if !kube.IsBuiltIn(kind.Group) || strings.Contains(r.Name, "/") {
				continue
			}
			checked++
			hasStatus := slices.ContainsFunc(list.APIResources, func(other metav1.APIResource) bool { return other.Name == r.Name+"/status" })
			if o.Plural(kind) != r.Name || o.IsClusterScoped(schema.GroupResource{Group: kind.Group, Resource: r.Name}) == r.Namespaced || hasStatus && builtin.LacksStatus(kind) {
				t.Errorf("%s is %q, namespaced: %v, with status: %v", kind, r.Name, r.Namespaced, hasStatus)
			}
		}
	}
	b.Equal("enough kinds were checked", checked > 50, true)
}

func TestMistakesAreNamed(t *testing.T) {
	b := bed.New(t)
	type Bad struct {
		metav1.ObjectMeta `json:"metadata"`
		Size              int `json:"size" min:"few"`
	}
	mistaken := inProcess(t, bed.Name, func(op *runtime.Operator) {
		handler.For[Bad](op, "example.com/v1", "Bad", handler.DefineCRD())
		handler.For[bed.Widget](op, "example.com/v1", "Twice", handler.DefineCRD(), handler.DefineCRD())
		handler.For[bed.Widget](op, "example.com/v1", "Odd", handler.DefineCRD(handler.Plural("odds")))
		handler.For[bed.Widget](op, "example.com/v2", "Odd", handler.DefineCRD(handler.Plural("evens")))
	}, runtime.WithPermissions(rbacv1.PolicyRule{Resources: []string{"pods"}, Verbs: []string{"get"}}), runtime.WithResource("example.com/v1", "Mouse", "Mice"))
	b.Contains(mistaken.fails(t, 1, "manifests"), "manifests_test.go:", "Bad.Size", "defined already", `"odds" and "evens"`, "pods has no APIGroups", `"Mice"`)

	good, dir := zoo(t, "good.example.com"), t.TempDir()
	for want, args := range map[string][]string{
		"is not an image":         {"--image", "a\nkind: Secret"},
		"is not a namespace name": {"-n", "Prod"},
		"a bundle needs --image":  {"--olm", dir},
		"add --olm":               {"--version", "1.0.0"},
	} {
		b.Contains(good.fails(t, 2, append([]string{"manifests"}, args...)...), want)
	}
	b.Contains(good.fails(t, 1, "manifests", "--serve", "$(HOME)"), "is not a namespace or a pattern")
	b.Contains(good.fails(t, 1, "manifests", "--olm", dir, "--image", "a", "--version", "one"), "is not a version")
	b.Contains(good.fails(t, 1, "manifests", "--olm", dir, "--image", "a", "--serve", "shop"), "named namespaces")
}

func TestBundlePassesTheValidators(t *testing.T) {
	b := bed.New(t)
	full, bare, validator := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "olmcheck")
	write := func(p program, dir string) {
		p.ok(t, "manifests", "--olm", dir, "--image", "example.com/zoo:v1", "--version", "1.2.3")
	}
	write(zoo(t, "olm.example.com"), full)
	text, err := os.ReadFile(filepath.Join(full, "manifests", "olm-example-com.clusterserviceversion.yaml"))
	b.Must(err)
	b.Contains(string(text), "ValidatingAdmissionWebhook", "MutatingAdmissionWebhook", "ConversionWebhook", "- leases", "- mice/status",
		"--webhook-namespace=$(POD_NAMESPACE)", "fieldPath: metadata.namespace")
	lacks(t, string(text), "<home>", "webhookconfigurations")

	// A bundle is written over an earlier one, whose CRDs are no longer defined.
	write(zoo(t, "olm.example.com"), bare)
	guest := inProcess(t, "olm.example.com", func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) })
	write(guest, bare)

	b.Must(bed.BuildForeign("olmcheck", ".", validator))
	validate := asProcess(b, validator, append(os.Environ(), "GORACE=atexit_sleep_ms=0"))
	t.Log(validate.ok(t, full, bare))
	b.Must(os.Remove(filepath.Join(full, "manifests", "cages.olm.example.com.crd.yaml")))
	b.Contains(validate.fails(t, 1, full), "not found in bundle")

	own := filepath.Join(bare, "bundle.Dockerfile")
	b.Must(os.WriteFile(own, []byte("FROM mine\n"), 0o600))
	b.Contains(guest.fails(t, 1, "manifests", "--olm", bare, "--image", "a"), "was not written by this command")
	text, err = os.ReadFile(own)
	b.Must(err)
	b.Equal("the user's file", string(text), "FROM mine\n")
}
