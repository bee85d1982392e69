package commands

import (
	"context"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestExplainNamesTheReplica(t *testing.T) {
	b := bed.New(t)
	const name = "sharded.example.com"
	register := func(op *runtime.Operator) { bed.Widgets(op).OnCreate("make", nothing) }
	explain := func() string { return inProcess(t, name, register).ok(t, "explain", "widget/w", "-n", b.Namespace) }
	b.Widgets.Create("w", "spec: {}")
	lacks(t, explain(), "Replica")
	op := runtime.New(name, runtime.WithSharding(), runtime.WithLeaderElection(b.Namespace))
	register(op)
	b.Launch(op)
	b.Widgets.AwaitReady("w", "True")
	_, identity, _ := strings.Cut(b.Log.String(), "identity=")
	b.Contains(explain(), `Replica:   "`+strings.Fields(identity)[0]+`"`, "of the Lease "+b.Namespace+"/"+name)

	families, err := metrics.Registry.Gather()
	b.Must(err)
	most := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if strings.Contains(m.String(), name) {
				most[family.GetName()] = max(most[family.GetName()], m.GetGauge().GetValue(), m.GetCounter().GetValue())
			}
		}
	}
	b.Equal("shares held", most["gopf_shares"], 256.0)
	b.Equal("hand-overs are counted", most["gopf_share_handovers_total"] >= 256, true)
}

func TestExplainSaysThatANamespaceIsNotSelected(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("w", "spec: {}")
	explain := func(selector string) string {
		return inProcess(t, bed.Name, makesWidgets, runtime.WithNamespaceSelector(selector)).ok(t, "explain", "widget/w", "-n", b.Namespace)
	}
	b.Contains(explain("team=a"), `does not match the namespace selector "team=a"`)
	lacks(t, explain("!team"), "selector")
}

func TestManifestsForShardsAndANamespaceSelector(t *testing.T) {
	b := bed.New(t)
	program := inProcess(t, bed.Name, func(op *runtime.Operator) {
		bed.Widgets(op).OnCreate("make", nothing)
		bed.Widgets(op).Validate("check", func(context.Context, *handler.Review[bed.Widget]) error { return nil })
	})
	text := program.ok(t, "manifests", "--image", "operator", "-n", "home", "--shard", "--replicas", "5", "--namespace-selector", "tier in (gold)")
	b.Contains(squeezed(text), "replicas: 5", "- --shard", "- --namespace-selector=tier in (gold)", "namespaceSelector: matchExpressions: - key: tier")
	lacks(t, text, "--leader-elect")
	b.Contains(strings.Join(grants(parse(b, text)), "\n"), "home: leases "+bed.Name+" get,patch,update", ": namespaces list,watch")
	b.Contains(program.fails(t, 2, "manifests", "--replicas", "0"), "at least 1")
	b.Contains(program.fails(t, 1, "manifests", "--namespace-selector", "a in"), "is not a label selector")
}
