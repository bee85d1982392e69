package children

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// drift is a child that is edited by hand, declared anew, or both, in that order.
type drift struct {
	name, first string
	// edits are written "op path value", as in a JSON patch.
	edits []string
	then  string
	// want is what a new child, equal to this one in the end, would be made from. By
	// default it is the last declaration.
	want string
}

func web(fields string) string { return "containers: [{name: web, image: 'web:1', " + fields + "}]" }

const (
	fromSecret = "valueFrom: {secretKeyRef: {name: s, key: k}}"
	sidecar    = "{name: side, image: 'side:1'}"
)

// podDrifts are about a Pod's spec.
var podDrifts = []drift{
	{name: "port renumbered", first: web("ports: [{name: http, containerPort: 80}]"), edits: []string{"replace /containers/0/ports/0/containerPort 81"}},
	{name: "unnamed port renumbered", first: web("ports: [{containerPort: 80}]"), edits: []string{"replace /containers/0/ports/0/containerPort 81"}},
	{name: "protocol changed", first: web("ports: [{containerPort: 53}]"), edits: []string{"replace /containers/0/ports/0/protocol UDP"}},
	{name: "port removed beside another's", first: web("ports: [{containerPort: 80}]"),
		edits: []string{"add /containers/0/ports/- {name: metrics, containerPort: 90}", "remove /containers/0/ports/0"},
		want:  web("ports: [{name: metrics, containerPort: 90}, {containerPort: 80}]")},
	{name: "variable renamed", first: web("env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}]"), edits: []string{"replace /containers/0/env/1/name X"}},
	{name: "variable removed beside another's", first: web("env: [{name: A, value: a}]"),
		edits: []string{"add /containers/0/env/- {name: DEBUG, value: x}", "remove /containers/0/env/0"}, want: web("env: [{name: DEBUG, value: x}, {name: A, value: a}]")},
	{name: "another's variable where none is declared", first: web("env: []"), edits: []string{"add /containers/0/env [{name: A}]"}, want: web("env: [{name: A}]")},
	{name: "arguments where none is declared", first: web("args: []"), edits: []string{"add /containers/0/args [--debug]"}},
	{name: "variable repeated", first: web("env: [{name: A, value: a}]"), edits: []string{"add /containers/0/env/- {name: A, value: other}"}},
	{name: "variables reordered", first: web("env: [{name: A, value: a}, {name: B, value: $(A)}]"), edits: []string{"move /containers/0/env/0 /containers/0/env/1"}},
	{name: "variables declared in another order", first: web("env: [{name: A}, {name: B}]"), then: web("env: [{name: B}, {name: A}]")},
	{name: "value to valueFrom", first: web("env: [{name: A, value: a}]"), edits: []string{"replace /containers/0/env/0 {name: A, " + fromSecret + "}"}},
	{name: "valueFrom to value", first: web("env: [{name: A, " + fromSecret + "}]"), edits: []string{"replace /containers/0/env/0 {name: A, value: a}"}},
	{name: "another valueFrom", first: web("env: [{name: A, " + fromSecret + "}]"), edits: []string{"replace /containers/0/env/0/valueFrom {fieldRef: {fieldPath: metadata.name}}"}},
	{name: "init containers reordered", first: web("") + ", initContainers: [{name: a, image: a}, {name: b, image: b}]", edits: []string{"move /initContainers/0 /initContainers/1"}},
	{name: "container renamed beside a sidecar", first: web("resources: {limits: {cpu: 0.5}}"), edits: []string{"add /containers/- " + sidecar, "replace /containers/0/name main"},
		want: "containers: [" + sidecar + ", {name: web, image: 'web:1', resources: {limits: {cpu: 0.5}}}]"},
	{name: "container removed beside a sidecar", first: web(""), edits: []string{"add /containers/- " + sidecar, "remove /containers/0"},
		want: "containers: [" + sidecar + ", {name: web, image: 'web:1'}]"},
	{name: "mount moved", first: web("volumeMounts: [{name: v, mountPath: /a}]") + ", volumes: [{name: v, emptyDir: {}}]", edits: []string{"replace /containers/0/volumeMounts/0/mountPath /b"}},
	{name: "volume source edited", first: web("volumeMounts: [{name: v, mountPath: /a}]") + ", volumes: [{name: v, configMap: {name: c}}]",
		edits: []string{"replace /volumes/0 {name: v, hostPath: {path: /tmp}}"}},
	{name: "volume source declared anew", first: web("") + ", volumes: [{name: v, configMap: {name: c}}, {name: w}]",
		then: web("") + ", volumes: [{name: v, secret: {secretName: s}}, {name: w, secret: {secretName: s}}]"},
	{name: "volume dropped under a sidecar", first: web("") + ", volumes: [{name: v, emptyDir: {}}]",
		edits: []string{"add /containers/- {name: side, image: 'side:1', volumeMounts: [{name: v, mountPath: /a}]}"}, then: web(""),
		want: "containers: [{name: web, image: 'web:1'}, " + sidecar + "]"},
	{name: "three one-ofs edited beside another's field", first: web("livenessProbe: {httpGet: {port: 80}}, readinessProbe: {exec: {command: [a]}}, lifecycle: {preStop: {sleep: {seconds: 1}}}"),
		edits: []string{"replace /containers/0/livenessProbe {exec: {command: [b]}, periodSeconds: 7}", "replace /containers/0/readinessProbe {tcpSocket: {port: 1}}",
			"replace /containers/0/lifecycle/preStop {exec: {command: [c]}}"},
		want: web("livenessProbe: {httpGet: {port: 80}, periodSeconds: 7}, readinessProbe: {exec: {command: [a]}}, lifecycle: {preStop: {sleep: {seconds: 1}}}")},
	{name: "probe handler declared anew", first: web("livenessProbe: {httpGet: {port: 80}}"), then: web("livenessProbe: {grpc: {port: 80}}")},
	{name: "tuned probe dropped", first: web("livenessProbe: {httpGet: {port: 80}}"), edits: []string{"replace /containers/0/livenessProbe/periodSeconds 7"}, then: web("")},
	{name: "seccomp profile edited", first: web("") + ", securityContext: {seccompProfile: {type: RuntimeDefault}}",
		edits: []string{"replace /securityContext/seccompProfile {type: Localhost, localhostProfile: p}"}},
	{name: "account dropped", first: web("") + ", serviceAccountName: admin", then: web("")},
	{name: "account edited and dropped", first: web("") + ", serviceAccountName: a", edits: []string{"replace /serviceAccountName admin"}, then: web("")},
	{name: "account's alias changed", first: web("") + ", serviceAccount: admin", then: web("") + ", serviceAccount: plain"},
	{name: "account's alias overridden", first: web("") + ", serviceAccount: plain", edits: []string{"replace /serviceAccountName admin"}},
	{name: "another's account", first: web(""), edits: []string{"add /serviceAccountName theirs"}, then: web("args: [a]"), want: web("args: [a]") + ", serviceAccountName: theirs"},
	{name: "image no longer latest", first: "containers: [{name: web, image: 'host:5000/web'}]", then: web("")},
	{name: "image edited to latest", first: web(""), edits: []string{"replace /containers [{name: web, image: 'web:latest'}]"}},
	{name: "another's pull policy", first: web(""), edits: []string{"replace /containers/0/imagePullPolicy Never"},
		then: "containers: [{name: web, image: web}]", want: "containers: [{name: web, image: web, imagePullPolicy: Never}]"},
}

const selected = "selector: {matchLabels: {app: a}}, "

func template(pod string) string {
	return "template: {metadata: {labels: {app: a}}, spec: {" + pod + "}}"
}

// workloads give the way to a Pod's spec, and a manifest around one.
var workloads = []struct{ path, format string }{
	{"/spec/template/spec", "{apiVersion: apps/v1, kind: Deployment, spec: {" + selected + template("%s") + "}}"},
	{"/spec/template/spec", "{apiVersion: apps/v1, kind: StatefulSet, spec: {" + selected + template("%s") + "}}"},
	{"/spec/template/spec", "{apiVersion: apps/v1, kind: DaemonSet, spec: {" + selected + template("%s") + "}}"},
	{"/spec/template/spec", "{apiVersion: apps/v1, kind: ReplicaSet, spec: {" + selected + template("%s") + "}}"},
	{"/spec/jobTemplate/spec/template/spec", "{apiVersion: batch/v1, kind: CronJob, spec: {schedule: '@daily', jobTemplate: {spec: {" + template("restartPolicy: Never, %s") + "}}}}"},
}

func workload(kind, fields string) string {
	return "{apiVersion: apps/v1, kind: " + kind + ", spec: {" + selected + template(web("")) + ", " + fields + "}}"
}

func service(spec string) string { return "{apiVersion: v1, kind: Service, spec: {" + spec + "}}" }

func policy(rules string) string {
	return "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, " + rules + "}}"
}

const httpPort = "ports: [{name: http, port: 80}]"

// specDrifts are about whole manifests, with edits below spec.
var specDrifts = []drift{
	{name: "service port renumbered", first: service(httpPort), edits: []string{"replace /ports/0/port 8080"}},
	{name: "unnamed service port renumbered", first: service("ports: [{port: 80}]"), edits: []string{"replace /ports/0/port 8080"}},
	{name: "service port and target renumbered beside another's", first: service("ports: [{name: http, port: 80, targetPort: 80}]"),
		edits: []string{"add /ports/- {name: metrics, port: 90}", "replace /ports/0 {name: http, port: 81, targetPort: 81}"},
		want:  service("ports: [{name: metrics, port: 90}, {name: http, port: 80, targetPort: 80}]")},
	{name: "service port declared anew", first: service(httpPort), then: service("ports: [{name: http, port: 81}]")},
	{name: "target port dropped", first: service("ports: [{port: 80, targetPort: 90}]"), then: service("ports: [{port: 80}]")},
	{name: "service type edited", first: service("type: ClusterIP, " + httpPort), edits: []string{"replace /type LoadBalancer", "add /loadBalancerSourceRanges [10.0.0.0/8]"}},
	{name: "service edited to an external name", first: service("type: ClusterIP, " + httpPort),
		edits: []string{"replace  {type: ExternalName, externalName: example.com, " + httpPort + "}"}},
	{name: "service type dropped", first: service("type: NodePort, " + httpPort), then: service(httpPort)},
	{name: "service declared an external name", first: service(httpPort), then: service("type: ExternalName, externalName: example.com")},
	{name: "affinity dropped", first: service("sessionAffinity: ClientIP, " + httpPort), then: service(httpPort)},
	{name: "to Recreate", first: workload("Deployment", ""), then: workload("Deployment", "strategy: {type: Recreate}")},
	{name: "to Recreate after tuning", first: workload("Deployment", ""), edits: []string{"replace /strategy/rollingUpdate/maxSurge 3", "replace /replicas 4"},
		then: workload("Deployment", "strategy: {type: Recreate}"), want: workload("Deployment", "replicas: 4, strategy: {type: Recreate}")},
	{name: "Recreate edited", first: workload("Deployment", "strategy: {type: Recreate}"), edits: []string{"replace /strategy/type RollingUpdate"}},
	{name: "Recreate dropped", first: workload("Deployment", "strategy: {type: Recreate}"), then: workload("Deployment", "")},
	{name: "StatefulSet to OnDelete", first: workload("StatefulSet", ""), then: workload("StatefulSet", "updateStrategy: {type: OnDelete}")},
	{name: "DaemonSet to OnDelete", first: workload("DaemonSet", ""), then: workload("DaemonSet", "updateStrategy: {type: OnDelete}")},
	{name: "budget's one-of edited", first: "{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1}}", edits: []string{"replace  {maxUnavailable: 1}"}},
	{name: "empty policy opened", first: policy("ingress: []"), edits: []string{"add /ingress [{}]"}},
	{name: "egress declared", first: policy(""), then: policy("egress: [{}]")},
	{name: "egress dropped", first: policy("egress: [{}]"), then: policy("")},
	{name: "custom one-of edited", first: "{apiVersion: example.com/v1, kind: Route, spec: {host: a}}", edits: []string{"replace  {address: b, note: theirs}"},
		want: "{apiVersion: example.com/v1, kind: Route, spec: {host: a, note: theirs}}"},
	{name: "custom item renamed", first: "{apiVersion: example.com/v1, kind: Route, spec: {rules: [{name: a, to: x}, {name: b, to: z}]}}", edits: []string{"replace /rules/0/name c"}},
}

const routeSpec = `{type: object, x-kubernetes-validations: [{rule: "!(has(self.host) && has(self.address))"}], properties: {
	host: {type: string}, address: {type: string}, note: {type: string},
	rules: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name, zone], items: {type: object, required: [name],
		properties: {name: {type: string}, zone: {type: string, default: any}, to: {type: string}}}}}}`

// trial is one drift in one kind, under one Widget.
type trial struct {
	drift
	parent, base       string
	byApply, whileDown bool
}

// trials has each drift under Declare and Apply, with the operator up and down. The
// kinds of workload take turns.
func trials() (all []trial) {
	for i, d := range slices.Concat(podDrifts, specDrifts) {
		for way := range 4 {
			t := trial{d, fmt.Sprintf("w%d-%d", i, way), "/spec", way%2 == 1, way >= 2}
			if i < len(podDrifts) {
				kind := workloads[len(all)%len(workloads)]
				t.base = kind.path
				for _, text := range []*string{&t.first, &t.then, &t.want} {
					if *text != "" {
						*text = fmt.Sprintf(kind.format, *text)
					}
				}
			}
			all = append(all, t)
		}
	}
	return all
}

// fromSpec is the child whose manifest is in spec.size. It has its parent's name.
func fromSpec(r *bed.Request) []client.Object {
	return []client.Object{named(r.Object.Name, r.Object.Spec.Size)}
}

func named(name, manifest string) *unstructured.Unstructured {
	child := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), child); err != nil {
		panic(err)
	}
	child.SetName(name)
	return child
}

func objectsOf(b *bed.Bed, manifest string) bed.Objects {
	kind := named("", manifest)
	return b.Objects(kind.GetAPIVersion(), kind.GetKind())
}

// ownsAll names the kind of each manifest.
func ownsAll(manifests []string, opts ...handler.ChildOption) (owns []handler.Option) {
	seen := map[string]bool{}
	for _, manifest := range manifests {
		if kind := named("", manifest); !seen[kind.GetKind()] {
			seen[kind.GetKind()], owns = true, append(owns, handler.Owns(kind.GetAPIVersion(), kind.GetKind(), opts...))
		}
	}
	return owns
}

func editByHand(b *bed.Bed, child client.Object, base string, edits ...string) {
	b.T.Helper()
	var patch []string
	for _, edit := range edits {
		words := append(strings.SplitN(edit, " ", 3), "null")
		rest := "value: " + words[2]
		if words[0] == "move" {
			rest = "from: " + base + words[2]
		}
		patch = append(patch, fmt.Sprintf("{op: %s, path: %s, %s}", words[0], base+words[1], rest))
	}
	text, err := yaml.YAMLToJSON([]byte("[" + strings.Join(patch, ",") + "]"))
	b.Must(err)
	b.Must(b.Client.Patch(b.Ctx, child, client.RawPatch(types.JSONPatchType, text), client.FieldOwner("kubectl-edit")))
}

// comparableSpec leaves out the addresses that each Service gets for itself.
func comparableSpec(o *unstructured.Unstructured) jsondoc.Doc {
	return jsondoc.Merge(jsondoc.Child(o.Object, "spec"), jsondoc.Doc{"clusterIP": nil, "clusterIPs": nil})
}

func TestAChildComesToBeAsDeclared(t *testing.T) {
	b, all := bed.New(t), trials()
	b.Install(crdWithSpec("Route", routeSpec))
	var manifests []string
	for _, c := range all {
		manifests = append(manifests, c.first)
	}
	register := func(op *runtime.Operator) {
		bed.Widgets(op).OnSync("sync", func(ctx context.Context, r *bed.Request) (any, error) {
			defer b.Calls.Add("sync")
			if r.Object.Spec.Color == "true" {
				return nil, r.Apply(ctx, fromSpec(r)[0])
			}
			r.Declare(fromSpec(r)...)
			return nil, nil
		}, ownsAll(manifests)...)
	}
	run, uids := b.Start(register), map[string]types.UID{}
	for _, c := range all {
		b.Widgets.Create(c.parent, fmt.Sprintf("spec: {size: %q, color: '%v'}", c.first, c.byApply))
	}
	for _, whileDown := range []bool{false, true} {
		for _, c := range all {
			if c.whileDown == whileDown {
				b.Widgets.AwaitReady(c.parent, "True")
			}
		}
		if whileDown {
			run.Stop()
		}
		for _, c := range all {
			if c.whileDown == whileDown {
				child := objectsOf(b, c.first).Get(c.parent)
				if uids[c.parent] = child.GetUID(); len(c.edits) > 0 {
					editByHand(b, child, c.base, c.edits...)
				}
			}
		}
	}
	// The declarations change only once the edits have been dealt with.
	restart := func() {
		run.Stop()
		calls := len(b.Calls.All())
		run = b.Start(register)
		b.Calls.Await("sync", calls+len(all))
		for _, c := range all {
			b.Widgets.Settle(c.parent)
		}
	}
	restart()
	for _, c := range all {
		if c.then != "" {
			b.Widgets.Patch(c.parent, sized(c.then))
		}
	}
	for _, c := range all {
		b.Widgets.Settle(c.parent)
		fresh, got := named("fresh", cmp.Or(c.want, c.then, c.first)), objectsOf(b, c.first).Get(c.parent)
		fresh.SetNamespace(b.Namespace)
		b.Must(b.Client.Create(b.Ctx, fresh, client.DryRunAll))
		if diff := gocmp.Diff(comparableSpec(fresh), comparableSpec(got)); diff != "" || got.GetUID() != uids[c.parent] || b.Widgets.Ready(c.parent) != "True Succeeded" {
			t.Errorf("%s, in %s %s: made again: %v; Ready is %s; spec (-want +got):\n%s", c.name, got.GetKind(), c.parent, got.GetUID() != uids[c.parent], b.Widgets.Ready(c.parent), diff)
		}
	}
	before := writes(b)
	restart()
	b.Equal("writes to settled children", writes(b)[len(before):], []string{})
}
