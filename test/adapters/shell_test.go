//go:build !basic

package adapters

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopf-dev/gopf/adapter/shell"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestShellDiscoveryAndStartupOrder(t *testing.T) {
	b := newShellBed(t)
	b.hook("a.sh", "onStartup: 20", `echo "a $# $(tr -d '\n' <"$BINDING_CONTEXT_PATH")" >>"$SEEN"`)
	b.hook("deep/b $(x).sh", "onStartup: 3", `echo "b in ${PWD##*/}" >>"$SEEN"`)
	b.file("c", "#!/bin/sh\nprintf '\\357\\273\\277---\\r\\n# note\\r\\n---\\r\\nconfigVersion: v1\\r\\nonStartup: 1\\r\\n'", 0o700)
	b.hook("..data/linked", "onStartup: 30", `echo linked >>"$SEEN"`)
	b.Must(os.Symlink("..data/linked", filepath.Join(b.dir, "linked")))
	b.hook("..data/mounted/z", "onStartup: 31", `echo "in a linked directory" >>"$SEEN"`)
	b.Must(os.Symlink("..data/mounted", filepath.Join(b.dir, "mounted")))
	b.Must(os.Symlink("..", filepath.Join(b.dir, "deep/loop")))
	b.Must(os.Symlink("nowhere", filepath.Join(b.dir, "dangling.md")))
	for _, skipped := range []string{".hidden", "lib/x", "deep/lib/x", "notes.md", "x.yaml"} {
		b.file(skipped, "#!/bin/sh\nexit 1", 0o700)
	}
	b.file("plain.sh", "exit 1", 0o600)
	b.start()
	b.saw("b in deep", `a 0 [{"binding":"onStartup"}]`, "linked", "in a linked directory")
}

func TestShellHooksReachTheClusterWithoutTheOperatorsCredentials(t *testing.T) {
	b := newShellBed(t)
	b.file("a", shellPrelude+`cp "$KUBECONFIG" "$FLAGS/kubeconfig${1-}"
if [ "${1-}" = --config ]; then echo '{configVersion: v1, onStartup: 1}'; exit; fi
kubectl create configmap made --namespace "$NS" -o name >>"$SEEN"
echo "${TMPDIR-}" "$(dirname "$KUBECONFIG")" >"$FLAGS/dirs"`, 0o700)
	b.start()
	b.AwaitLog("Hook enabled")
	b.saw("configmap/made")
	b.Equal("its owners", b.Objects("v1", "ConfigMap").Field("made", "metadata.ownerReferences"), "")
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(b.flags, name))
		b.Must(err)
		return strings.TrimSuffix(string(text), "\n")
	}
	for _, name := range []string{"kubeconfig", "kubeconfig--config"} {
		b.Contains(read(name), "server: https://127.0.0.1:")
		b.Equal("the operator's token in "+name, strings.Contains(read(name), b.options.Cluster.BearerToken), false)
	}
	dir, kept := strings.CutPrefix(read("dirs"), os.Getenv("TMPDIR")+" ")
	b.Equal("TMPDIR is the operator's", kept, true)
	_, err := os.Stat(dir)
	b.Equal("the kubeconfig is removed", os.IsNotExist(err), true)
}

func TestShellRefusesMistakesTogether(t *testing.T) {
	b := newShellBed(t)
	refusal := func() string { return fmt.Sprint(shell.Register(b.Ctx, runtime.New(bed.Name), b.dir, b.options)) }
	b.Contains(refusal(), "no hooks", "chmod +x")
	b.hook("field", "kubernetes: [{kind: Pod, colour: red}]", "")
	b.hook("values", `schedule: [{crontab: often, includeSnapshotsFrom: [nobody]}]
kubernetes: [{kind: unicorns, jqFilter: "((", executeHookOnEvent: [Eaten], fieldSelector: {matchExpressions: [{field: a, operator: "<"}]}}]
kubernetesValidating: [{name: short}]
settings: {executionBurst: 1}`, "")
	b.hook("idle", "", "")
	b.file("old", "#!/bin/sh\necho '{\"kubernetes\": []}'", 0o700)
	b.file("crash", "#!/bin/sh\necho alas >&2; exit 7", 0o700)
	b.file("silent", "#!/bin/sh\n", 0o700)
	b.Contains(refusal(), "hook field, in the output of --config: line 2: kubernetes[0].colour", "line 3: kubernetes[0].jqFilter", "often", `"nobody"`, `"unicorns"`, "jqFilter", `"Eaten"`, "fieldSelector", `"short"`,
		"executionMinInterval", "hook idle: it has no binding", "configVersion: v1", "exit status 7: alas", "printed 0 documents")
}

func TestShellEventsBesideGoHandlers(t *testing.T) {
	b := newShellBed(t)
	b.hook("watch", `kubernetes:
- {name: w, kind: widgets, jqFilter: .spec.size, labelSelector: {matchLabels: {pet: "yes"}},
   fieldSelector: {matchExpressions: [{field: spec.color, operator: "!=", value: red}]}}`, shellSeeAll)
	const pet = `metadata: {labels: {pet: "yes"}}`
	b.Widgets.Create("old2", "{"+pet+", spec: {size: s}}")
	b.Widgets.Create("old1", "{"+pet+", spec: {size: s}}")
	op := b.operator()
	bed.Widgets(op).OnCreate("greet", b.Calls.Note("create"))
	b.Launch(op)
	b.saw("w Synchronization [old1,old2]")

	b.Widgets.Create("stranger", "{spec: {size: s}}")
	b.Widgets.Create("red", "{"+pet+", spec: {color: red}}")
	b.Widgets.Create("new", "{"+pet+", spec: {size: s}}")
	b.Widgets.Patch("new", "{spec: {count: 1}}")
	b.Widgets.Patch("new", `{spec: {size: "$(touch x)"}}`)
	b.Widgets.Patch("old1", "{metadata: {labels: {pet: null}}}")
	b.Widgets.Delete("old2")
	b.saw("w Synchronization [old1,old2]", "w Event Added new s", "w Event Modified new $(touch x)", "w Event Deleted old1 s", "w Event Deleted old2 s")
	b.Calls.Await("create new", 1)
}

func TestShellGroupsAndSnapshots(t *testing.T) {
	b := newShellBed(t)
	b.hook("group", `kubernetes:
- {name: maps, kind: cm, group: g, nameSelector: {matchNames: [m]}, jqFilter: .data, keepFullObjectsInMemory: false}
- {name: widgets, kind: Widget, group: g, executeHookOnEvent: []}
- {name: gadgets, kind: Gadget, executeHookOnSynchronization: false, includeSnapshotsFrom: [widgets], watchEvent: [Deleted]}`,
		`see '"\(.type) \(.groupName) \(.snapshots.maps) \(.snapshots.widgets | names)"'`)
	b.Widgets.Create("w", "{}")
	b.start()
	b.saw("Group g [] w")
	b.Objects("v1", "ConfigMap").Create("other", "{}")
	b.Objects("v1", "ConfigMap").Create("m", "{data: {a: b}}")
	b.await(`Group g [{"filterResult":{"a":"b"}}] w`)
	gadgets := b.Objects("example.com/v1", "Gadget")
	gadgets.Create("g", "{}")
	gadgets.Delete("g")
	b.saw("Group g [] w", `Group g [{"filterResult":{"a":"b"}}] w`, "Event null null w")
}

func TestShellFollowsNamespaceLabels(t *testing.T) {
	b := newShellBed(t)
	other := b.NewNamespace("shell")
	b.hook("watch", "kubernetes: [{kind: Widget, namespace: {labelSelector: {matchLabels: {shell: chosen}}}}]", shellSeeAll)
	b.Widgets.In(other).Create("there", "{}")
	b.start(runtime.WithNamespaces(b.Namespace, other))
	b.saw("kubernetes Synchronization []")
	b.Objects("v1", "Namespace").In("").Patch(other, "{metadata: {labels: {shell: chosen}}}")
	b.await("kubernetes Event Added there")
	b.Widgets.Create("here", "{}")
	b.Widgets.In(other).Delete("there")
	b.saw("kubernetes Synchronization []", "kubernetes Event Added there", "kubernetes Event Deleted there")
}

func TestShellFailureBlocksOnlyItsQueue(t *testing.T) {
	b := newShellBed(t)
	b.hook("a-strict", "kubernetes: [{name: strict, kind: Widget, queue: slow, executeHookOnSynchronization: false}]",
		`test -e "$FLAGS/mended"; echo "batch of $(jq length "$BINDING_CONTEXT_PATH")" >>"$SEEN"`)
	b.hook("b-lenient", "kubernetes: [{name: lenient, kind: Widget, allowFailure: true}]", shellSeeAll+"; exit 1")
	b.start()
	b.await("lenient Synchronization []")
	b.Widgets.Create("a", "{}")
	b.Widgets.Create("b", "{}")
	b.await("lenient Event Added b")
	// An attempt may be under way with one event; a later one has both.
	const failed = "its queue waits for the retry"
	before := strings.Count(b.Log.String(), failed)
	b.Eventually("a retry", func() bool { return strings.Count(b.Log.String(), failed) > before })
	b.raise("mended")
	b.saw("lenient Synchronization []", "lenient Event Added a", "lenient Event Added b", "batch of 2")
}

func TestShellHoldsEventsUntilSynchronized(t *testing.T) {
	b := newShellBed(t)
	b.hook("a", "kubernetes: [{name: w, kind: Widget, queue: own}]",
		`jq -e '.[0] | .type == "Event" or (.objects | length) > 0' "$BINDING_CONTEXT_PATH"; `+shellSeeAll)
	b.start()
	b.AwaitLog("its queue waits for the retry")
	b.Widgets.Create("during", "{}")
	b.await("w Synchronization [during]")
	b.Widgets.Create("after", "{}")
	b.saw("w Synchronization [during]", "w Event Added after")
}

func TestShellWatchesAKindThatStartupInstalls(t *testing.T) {
	b := newShellBed(t)
	b.hook("a", "onStartup: 1\nkubernetes: [{name: late, apiVersion: example.com/v1, kind: ShellComet}]", shellSeeAll)
	op := b.operator()
	bed.Widgets(op).OnCreate("greet", b.Calls.Note("create"))
	b.Launch(op)
	b.Widgets.Create("w", "{}")
	b.Calls.Await("create w", 1)
	b.saw("onStartup")
	b.Install(bed.CRD("ShellComet", bed.Anything))
	b.saw("onStartup", "late Synchronization []")
}

func TestShellFailedFilterKeepsTheObject(t *testing.T) {
	b := newShellBed(t)
	b.hook("a", "kubernetes: [{name: s, kind: Secret, jqFilter: '.data.key[]'}]", shellSeeAll)
	b.Objects("v1", "Secret").Create("s", "{data: {key: aHVzaA==}}")
	b.start()
	b.saw("s Synchronization [s]")
	b.AwaitLog("jqFilter failed")
	b.Equal("the log has the value", strings.Contains(b.Log.String(), "aHVzaA"), false)
}

func TestShellSchedulesRunOnTheLeaderAlone(t *testing.T) {
	b := newShellBed(t)
	b.hook("a", `schedule: [{crontab: "* * * * * *", includeSnapshotsFrom: [w]}]
kubernetes: [{name: w, kind: Widget, executeHookOnSynchronization: false}]
settings: {executionMinInterval: 10ms, executionBurst: 1}`, `see '"\($ENV.WHO) \(.type) \(.snapshots)"'`)
	replica := func(who string) *bed.Run {
		b.options.Env = append(slices.Clip(b.options.Env), "WHO="+who)
		return b.start(runtime.WithLeaderElection(b.Namespace), runtime.WithLeaseDuration(45*time.Second)) // load must not cost the lease
	}
	first := replica("first")
	b.await(`first Schedule {"w":[]}`)
	replica("second").AwaitReady()
	ticks := len(b.seen())
	b.Eventually("two more ticks", func() bool { return len(b.seen()) >= ticks+2 })
	b.Equal("ticks", slices.Compact(b.seen()), []string{`first Schedule {"w":[]}`})
	first.Stop()
	b.await(`second Schedule {"w":[]}`)
}

func TestShellRunFinishesInTheGracePeriod(t *testing.T) {
	b := newShellBed(t)
	b.hook("a", "onStartup: 1", `echo began >>"$SEEN"; until test -e "$FLAGS/go"; do sleep 0.05; done
echo "{operation: Create, object: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: last}}}" >"$KUBERNETES_PATCH_PATH"`)
	b.hook("b", "onStartup: 2", `echo too late >>"$SEEN"`)
	run := b.start(runtime.WithGracePeriod(19 * time.Second))
	b.await("began")
	run.Interrupt()
	b.AwaitLog("Stopping")
	b.raise("go")
	run.Stop()
	b.saw("began")
	b.Equal("the object was created", b.Objects("v1", "ConfigMap").Get("last") != nil, true)
}

func TestShellRunsOldAndDormantHooksUnderANamespacedRole(t *testing.T) {
	b := newShellBed(t)
	actWith(b.Bed, `{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}, {apiGroups: [autoscaling], resources: ["*"], verbs: [get, list, watch]}`)
	b.file("old", shellPrelude+`if [ "${1-}" = --config ]; then
echo '{"onStartup": 1, "onKubernetesEvent": [{"kind": "configmap", "event": ["add", "delete"], "objectName": "c", "namespaceSelector": {"matchNames": ["'$NS'"]}}]}'
else see 'del(.resourceNamespace | select(. == $ENV.NS))'; fi`, 0o700)
	here := "kind: HorizontalPodAutoscaler, namespace: {nameSelector: {matchNames: [" + b.Namespace + "]}}"
	b.hook("versions", `schedule: [{crontab: "0 0 30 2 *"}]
kubernetes: [{name: one, apiVersion: autoscaling/v1, `+here+`}, {name: two, apiVersion: autoscaling/v2, `+here+`}]`, shellSeeAll)
	b.start(runtime.WithNamespaces("*")).AwaitReady()
	b.await("two Synchronization []")
	b.Objects("v1", "ConfigMap").Create("c", `{}`)
	b.saw(`{"binding":"onStartup"}`, "one Synchronization []", "two Synchronization []",
		`{"binding":"onKubernetesEvent","resourceEvent":"add","resourceKind":"ConfigMap","resourceName":"c"}`)
	b.Equal("a complaint", strings.Contains(b.Log.String(), "permission"), false)
}
