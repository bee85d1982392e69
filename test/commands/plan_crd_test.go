package commands

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/operator"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

type pool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ConnLimit int    `json:"connLimit,omitempty"`
		Owner     string `json:"owner,omitempty"`
		Unused    string `json:"unused,omitempty"`
	} `json:"spec"`
}

type renamedPool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		MaxConns int    `json:"maxConns,omitempty" default:"10"`
		Owner    string `json:"owner,omitempty" rule:"self != 'root'" message:"must not be root"`
		Tier     string `json:"tier,omitempty" default:"basic"`
	} `json:"spec"`
}

func pools[T any](b *bed.Bed, apiVersion string, opts ...handler.CRDOption) func(*runtime.Operator) {
	return func(op *runtime.Operator) {
		handler.For[T](op, apiVersion, "Pool", handler.DefineCRD(opts...)).OnUpdate(noting[T](b, "limit"))
	}
}

func definitions(b *bed.Bed) bed.Objects {
	return b.Objects("apiextensions.k8s.io/v1", "CustomResourceDefinition").In("")
}

// A build renames a field and gives it a default. Its CRD once pruned the field on every object.
func TestARenamedFieldIsForeseenAndKeptUntilPruningIsAllowed(t *testing.T) {
	b := bed.New(t)
	const apiVersion, crd = "rename.example.com/v1", "pools.rename.example.com"
	first, second := pools[pool](b, apiVersion), pools[renamedPool](b, apiVersion)
	build := inProcess(t, bed.Name, second)
	b.Equal("a new CRD", build.plan(b).lines("crd", "created"), []string{crd})
	run := b.Start(installing(first, false)).AwaitReady()
	objects, names := b.Objects(apiVersion, "Pool"), []string{"a", "b", "root"}
	for _, name := range names {
		objects.Create(name, "spec: {connLimit: 50, owner: "+name+"}")
		objects.AwaitReady(name, "True")
	}
	elsewhere := objects.In(b.NewNamespace("unserved"))
	elsewhere.Create("far", "spec: {connLimit: 7}")
	b.Equal("changes of the running build", inProcess(t, bed.Name, first).plan(b).Changes, false)

	text, code := build.await(b, "would prune stored values at spec.connLimit in v1 (4 objects)\n", "check")
	b.Equal("exit code", code, 1)
	b.Contains(text, "Fix: use run --install-crds, which keeps")
	lacks(t, text, "apply the output", "unused")
	made := build.plan(b)
	b.Equal("pruned", made.lines("pruned", ""), names)
	b.Equal("defaulted", made.lines("defaulted", "spec.maxConns = 10"), names)
	b.Equal("invalid", made.lines("invalid", "must not be root"), []string{"root"})
	b.Equal("calls", made.lines("call", "new CRD it has changed at spec.connLimit, spec.maxConns, spec.tier"), []string{"limit a", "limit b", "limit root"})
	b.Contains(build.fails(t, 3, "plan", "-n", b.Namespace), "- versions[v1].spec.connLimit: ", "+ versions[v1].spec.maxConns: ", "outside the served namespaces")

	made = build.plan(b, "--install-crds")
	b.Equal("kept", [][]string{made.lines("pruned", ""), made.lines("kept", "spec.connLimit")}, [][]string{nil, names})
	b.Equal("calls", len(made.lines("call", "at spec.maxConns, spec.tier")), 3)
	run.Stop()
	run = deploy(b, made, objects, names, installing(second, false))
	b.AwaitLog("spec.connLimit in v1 (4 objects)")
	b.Equal("the spec", objects.Field("a", "spec"), `{"connLimit":50,"maxConns":10,"owner":"a","tier":"basic"}`)
	b.Equal("an unserved object's value", elsewhere.Field("far", "spec.connLimit"), "7")
	lacks(t, definitions(b).Field(crd, "spec"), "unused")
	invalid := objects.Get("root")
	invalid.SetName("copy")
	invalid.SetResourceVersion("")
	b.Contains(fmt.Sprint(b.Client.Create(b.Ctx, invalid)), "must not be root")
	b.Equal("changes once deployed", build.plan(b, "--install-crds").Changes, false)
	text, code = build.await(b, "Warning: this build's CRD "+crd, "check")
	b.Equal("exit code of "+text, code, 0)

	// A rollback starts, and keeps the newer fields in turn.
	made = inProcess(t, bed.Name, first).plan(b, "--install-crds")
	run.Stop()
	run = deploy(b, made, objects, names, installing(first, false))
	b.Equal("the spec after a rollback", objects.Field("a", "spec"), `{"connLimit":50,"maxConns":10,"owner":"a","tier":"basic"}`)

	made = build.plan(b, "--install-crds", "--allow-pruning")
	b.Equal("calls", len(made.lines("call", "at spec.connLimit")), 3)
	run.Stop()
	deploy(b, made, objects, names, installing(second, true))
	b.Equal("the pruned spec", objects.Field("a", "spec"), `{"maxConns":10,"owner":"a","tier":"basic"}`)
}

func TestFieldsAreKeptWhereObjectsCannotBeCounted(t *testing.T) {
	b := bed.New(t)
	const apiVersion = "uncounted.example.com/v1"
	b.Start(installing(pools[pool](b, apiVersion), false)).AwaitReady().Stop()
	b.Objects(apiVersion, "Pool").Create("p", "spec: {connLimit: 5}")
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Path == "/apis/"+apiVersion+"/pools" {
			http.Error(w, "not across the cluster", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	second := pools[renamedPool](b, apiVersion)
	const fields = "spec.connLimit in v1 (objects not counted), spec.unused in v1 (objects not counted)"
	inProcess(t, bed.Name, second, runtime.WithConfig(b.Proxy.Config())).await(b, fields, "check")

	// Nor need a plan read the CRD.
	reader, err := bed.Sandbox.AddUser("pool-reader")
	b.Must(err)
	b.Objects("rbac.authorization.k8s.io/v1", "Role").Create("read", "rules: [{apiGroups: ['*'], resources: [pools], verbs: [list]}]")
	b.Objects("rbac.authorization.k8s.io/v1", "RoleBinding").Create("read", "{roleRef: {kind: Role, name: read}, subjects: [{kind: User, name: pool-reader}]}")
	text, _ := inProcess(t, bed.Name, second, runtime.WithConfig(reader)).await(b, "spec.connLimit in v1 (1 object)", "plan", "-n", b.Namespace)
	b.Contains(text, "spec.maxConns = 10", "how the CRD itself would change")

	b.Start(installing(second, false)).AwaitReady()
	b.AwaitLog(fields)
	b.Objects(apiVersion, "Pool").Await("p", "spec", `{"connLimit":5,"maxConns":10,"tier":"basic"}`)
}

func TestANewVersionWithoutAConversionLosesNoValue(t *testing.T) {
	b := bed.New(t)
	const group = "unconverted.example.com"
	run := b.Start(installing(pools[pool](b, group+"/v1"), false)).AwaitReady()
	b.Objects(group+"/v1", "Pool").Create("p", "spec: {connLimit: 5}")
	b.Objects(group+"/v1", "Pool").AwaitReady("p", "True")
	run.Stop()
	second := pools[renamedPool](b, group+"/v2")
	build := inProcess(t, bed.Name, second)
	b.Contains(build.fails(t, 3, "plan"), "spec.connLimit in v2 (1 object)", "stored in v1, which this build lacks, so the API server would refuse")
	objects := b.Objects(group+"/v2", "Pool")
	deploy(b, build.plan(b, "--install-crds"), objects, []string{"p"}, installing(second, false)).Stop()
	b.Equal("the value", objects.Field("p", "spec.connLimit"), "5")

	// A third version lacks the newer fields, so a move there would lose them.
	objects.In(b.NewNamespace("unserved")).Create("far", "spec: {}")
	b.Start(installing(pools[pool](b, group+"/v3"), true)).AwaitReady().Stop()
	b.Contains(inProcess(t, bed.Name, pools[pool](b, group+"/v3")).fails(t, 1, "migrate", "pool"), "the move would prune spec.maxConns in v3 (1 object)")
}

func TestANewVersionIsPlannedDeployedMigratedAndRetired(t *testing.T) {
	b := bed.New(t)
	const group, crd = "versions.example.com", "pools.versions.example.com"
	first, third := pools[pool](b, group+"/v1"), pools[renamedPool](b, group+"/v2", handler.StorageVersion())
	second := func(op *runtime.Operator) {
		third(op)
		v1, v2 := handler.For[pool](op, group+"/v1", "Pool", handler.DefineCRD()), handler.For[renamedPool](op, group+"/v2", "Pool")
		handler.Convert(v1, v2, func(from *pool, to *renamedPool) error {
			to.Spec.MaxConns, to.Spec.Owner, to.Spec.Tier = from.Spec.ConnLimit, from.Spec.Owner, "basic"
			return nil
		})
		handler.Convert(v2, v1, func(from *renamedPool, to *pool) error {
			to.Spec.ConnLimit, to.Spec.Owner = from.Spec.MaxConns, from.Spec.Owner
			return nil
		})
	}
	run := b.Start(installing(first, false)).AwaitReady()
	old, names := b.Objects(group+"/v1", "Pool"), []string{"limited", "unlimited"}
	old.Create("limited", "spec: {connLimit: 50}")
	old.Create("unlimited", "spec: {owner: ann}")
	old.AwaitReady("limited", "True")
	old.AwaitReady("unlimited", "True")
	elsewhere := b.NewNamespace("unserved")
	apply := func(version, spec string, value int) error {
		return b.Client.Apply(b.Ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": group + "/" + version, "kind": "Pool", "metadata": map[string]any{"namespace": elsewhere, "name": "far"}, "spec": map[string]any{spec: value},
		}}), client.FieldOwner("gitops-"+version), client.ForceOwnership)
	}
	b.Must(apply("v1", "connLimit", 7))

	later := func(op *runtime.Operator) {
		second(op)
		operator.Of(op).Now = func() time.Time { return time.Now().Add(time.Minute) }
	}
	build := inProcess(t, bed.Name, later, runtime.WithConfig(b.Proxy.Config()))
	made := build.plan(b)
	b.Equal("moved", made.lines("mark", "from v1 to v2"), names)
	b.Equal("pruned", made.lines("pruned", ""), []string(nil))
	b.Equal("calls", made.lines("call", "at spec.maxConns"), []string{"limit unlimited"})
	run.Stop()
	objects := b.Objects(group+"/v2", "Pool")
	run = deploy(b, made, objects, names, installing(second, false))
	b.Equal("changes once deployed", build.plan(b).Changes, false)
	b.Contains(inProcess(t, bed.Name, first).fails(t, 3, "plan", "--install-crds"), "stored in v2, which this build lacks and so cannot convert")
	b.Contains(inProcess(t, bed.Name, first).fails(t, 1, "migrate", "pool"), "deploy the build first")

	var refuses atomic.Bool
	refuses.Store(true)
	b.Proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if refuses.Load() && strings.HasSuffix(r.URL.Path, "/pools/far") {
			http.Error(w, "not now", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	})
	b.Contains(build.fails(t, 1, "migrate", "pools"), elsewhere+"/far: ", "1 of 3 objects did not move")
	b.Equal("stored versions", definitions(b).Field(crd, "status.storedVersions"), `["v1","v2"]`)
	refuses.Store(false)
	b.Contains(build.ok(t, "migrate", "pools"), "now stored in v2, so a build can drop v1. Objects: 3")
	b.Contains(build.ok(t, "migrate", "pools"), "stored in v2 already")

	made = inProcess(t, bed.Name, third).plan(b)
	run.Stop()
	deploy(b, made, objects, names, installing(third, false))
	b.Eventually("v1 to be retired", func() bool {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(old.Kind)
		return apierrors.IsNotFound(b.Client.List(context.Background(), list))
	})
	b.Equal("the unserved object", objects.In(elsewhere).Field("far", "spec.maxConns"), "7")
	b.Must(apply("v2", "maxConns", 8))
}
