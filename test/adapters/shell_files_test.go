//go:build !basic

package adapters

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

func TestShellPatchFile(t *testing.T) {
	b := newShellBed(t)
	maps := b.Objects("v1", "ConfigMap")
	for _, name := range []string{"kept", "replaced", "patched", "doomed", "orphaned"} {
		maps.Create(name, "{data: {old: x}}")
	}
	b.Widgets.Create("w", "{}")
	b.hook("a-yaml", "onStartup: 1", `cat >"$KUBERNETES_PATCH_PATH" <<END
operation: Create
object: |
  {apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: made}, data: {new: "1"}}
---
{operation: CreateIfNotExists, object: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: kept}}}
---
{operation: CreateOrUpdate, object: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: replaced}, data: {new: "2"}}}
---
{operation: JQPatch, kind: widget, namespace: $NS, name: w, subresource: /status, jqFilter: '.status.n = 9007199254740993'}
---
{operation: JSONPatch, kind: cm, namespace: $NS, name: patched, jsonPatch: [{op: remove, path: /data/old}]}
END`)
	b.hook("b-json", "onStartup: 2", `on() { echo "{\"operation\": \"$1\", \"kind\": \"ConfigMap\", \"namespace\": \"$NS\", \"name\": \"$2\"${3-}}"; }
{ on MergePatch patched ', "mergePatch": "data: {new: \"3\"}"'; on MergePatch absent ', "mergePatch": {}, "ignoreMissingObject": true'
  on DeleteInBackground doomed; on DeleteNonCascading orphaned; on Delete absent; } >"$KUBERNETES_PATCH_PATH"`)
	b.hook("c-partly", "onStartup: 3", `cat >"$KUBERNETES_PATCH_PATH" <<END
{operation: MergePatch, kind: Widget, namespace: $NS, name: absent, mergePatch: {}}
---
{operation: MergePatch, kind: Widget, namespace: $NS, name: w, mergePatch: {spec: {size: still}}}
END`)
	b.start()
	b.Widgets.Await("w", "spec.size", "still")
	b.AwaitLog("entry 1: MergePatch of Widget")
	for name, want := range map[string]string{"made": `{"new":"1"}`, "kept": `{"old":"x"}`, "replaced": `{"new":"2"}`, "patched": `{"new":"3"}`, "doomed": ""} {
		b.Equal(name, maps.Field(name, "data"), want)
	}
	b.Equal("status", b.Widgets.Field("w", "status.n"), "9007199254740993")
	maps.AwaitGone("orphaned")
}

func TestShellBadRunDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct{ body, want string }{
		"crash":     {"kill -9 $$", "signal: killed"},
		"hang":      {"sleep 600", "longer than the limit of"},
		"flood":     {"head -c 17000000 /dev/zero | tr '\\0' '\\r'", "more than the limit of"},
		"huge":      {`head -c 17000000 /dev/zero >>"$METRICS_PATH"`, "larger than the limit of"},
		"nonsense":  {`echo '{"operation": "Smash"}' >>"$KUBERNETES_PATCH_PATH"`, "is not an operation"},
		"truncated": {`echo '{"operation": "De' >>"$KUBERNETES_PATCH_PATH"`, "KUBERNETES_PATCH_PATH"},
		"metric":    {`echo '{"name": "go_threads", "set": 1}' >"$METRICS_PATH"`, "operator's own metrics"},
		"clash":     {`echo '{"name": "both", "set": 1} {"name": "both", "add": 1}' >"$METRICS_PATH"`, "keep to one action"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newShellBed(t)
			if b.options.RetryDelay = time.Hour; name == "hang" {
				b.options.Timeout = time.Second
			}
			b.Widgets.Create("w", "{}")
			b.hook("a", "onStartup: 1", `printf '{"operation": "DeleteInBackground", "kind": "Widget", "namespace": "%s", "name": "w"}\n' "$NS" >"$KUBERNETES_PATCH_PATH"`+"\n"+c.body)
			b.start()
			b.AwaitLog("its queue waits for the retry")
			b.Contains(b.Log.String(), c.want)
			b.Equal("the object exists", b.Widgets.Get("w") != nil, true)
		})
	}
}

func TestShellMetricsFile(t *testing.T) {
	b := newShellBed(t)
	hook := b.Namespace
	b.hook(hook, "kubernetes: [{kind: Widget, allowFailure: true}]", `name=$(jq -r '.[0].object.metadata.name // "first"' "$BINDING_CONTEXT_PATH")
cat >"$METRICS_PATH" <<END
{"name": "pets_fed", "add": 2, "help": "an unknown key"} {"name": "pets_here", "action": "set", "value": 1, "group": "g", "labels": {"pet": "$name"}}
{"name": "pets_weight", "action": "observe", "value": 3, "buckets": [1, 5]}
END
if [ "$name" = clash ]; then echo '{"name": "pets_weight_count", "set": 1}' >>"$METRICS_PATH"; fi`)
	scrape := func() string {
		families, err := ctrlmetrics.Registry.Gather()
		b.Must(err)
		var text strings.Builder
		for _, family := range families {
			_, err := expfmt.MetricFamilyToText(&text, family)
			b.Must(err)
		}
		return strings.ReplaceAll(text.String(), fmt.Sprintf("hook=%q", hook), "H")
	}
	b.start()
	b.AwaitLog("Hook enabled")
	b.Contains(scrape(), `pets_here{H,pet="first"} 1`)
	b.Widgets.Create("clash", "{}")
	b.AwaitLog("a name is in use")
	b.Widgets.Create("second", "{}")
	b.Eventually("the second run", func() bool { return strings.Contains(scrape(), `gopf_shell_runs_total{H,outcome="success"} 2`) })
	b.Contains(scrape(), "pets_fed{H} 4", `pets_here{H,pet="second"} 1`, `pets_weight_bucket{H,le="1"} 0`, `pets_weight_bucket{H,le="5"} 2`)
	b.Equal("the group's old series is served", strings.Contains(scrape(), `H,pet="first"`), false)
}

func TestShellStatusPatchOutlivesAFailure(t *testing.T) {
	b := newShellBed(t)
	b.Widgets.Create("w", "{}")
	b.hook("a", "onStartup: 1", `jq -n '{operation: "MergePatch", kind: "Widget", namespace: $ENV.NS, name: "w", ignoreHookError: true} |
  . + {mergePatch: {spec: {size: "l"}}}, . + {subresource: "status", mergePatch: {status: {phase: "Failed"}}}' >"$KUBERNETES_PATCH_PATH"; exit 1`)
	b.start()
	b.Widgets.Await("w", "status.phase", "Failed")
	b.Equal("the spec", b.Widgets.Field("w", "spec.size"), "")
}

func TestShellRefusedPatchKeepsASecretOutOfTheLog(t *testing.T) {
	b := newShellBed(t)
	b.options.RetryDelay = time.Hour
	b.Objects("v1", "Secret").Create("s", "{data: {key: aHVzaA==}}")
	b.hook("a", "onStartup: 1", `jq -n '{kind: "Secret", namespace: $ENV.NS, name: "s"} |
  . + {operation: "MergePatch", mergePatch: {data: {new: "plain!"}}},
  . + {operation: "JSONPatch", jsonPatch: [{op: "add", path: "/data/new", value: "plain!"}]},
  . + {operation: "JQPatch", jqFilter: ".data.new = \"plain!\""}' >"$KUBERNETES_PATCH_PATH"`)
	b.start()
	b.AwaitLog("its queue waits for the retry")
	b.Contains(b.Log.String(), "entry 1: MergePatch", "entry 2: JSONPatch", "entry 3: JQPatch", "not a valid Secret")
	for _, value := range []string{"aHVzaA", "plain!"} {
		b.Equal("the log has "+value, strings.Contains(b.Log.String(), value), false)
	}
}
