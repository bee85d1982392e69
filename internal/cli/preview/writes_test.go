package preview

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/redact"
	"github.com/gopf-dev/gopf/internal/kube/dryrun"
)

func parse(t *testing.T, text string) jsondoc.Doc {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return jsondoc.Parse(string(data))
}

func TestADiffShowsEachChangeAndNoSecret(t *testing.T) {
	d := differ{secretPaths: []fieldpath.Path{{"spec", "key"}}, hide: redact.Of("line one\nline two", "hunter2").Hide, byLeaves: true}
	for _, tc := range []struct{ before, after, want string }{
		{`{l: [{name: a, v: 1}]}`, `{l: [{name: b}, {name: a, v: 2}]}`, `l[a].v 1>2; l[b].name >"b"`},
		{`{l: [{name: a}, {name: b}]}`, `{l: [{name: b}, {name: a}]}`, `l [{"name":"a"},{"name":"b"}]>[{"name":"b"},{"name":"a"}]`},
		{`{l: [1]}`, `{l: [1, 2]}`, `l [1]>[1,2]`},
		{`{}`, `{empty: {}, none: []}`, `empty >{}; none >[]`},
		{`{spec: {key: [{name: abc}]}}`, `{spec: {key: [{name: def}]}}`, `spec.key [redacted]>[redacted]`},
		{`{spec: {key: abc}}`, `{spec: 1}`, `spec [redacted]>[redacted]`},
		{`{}`, `{spec: {key: abc, size: 1}}`, `spec.key >[redacted]; spec.size >1`},
		{`{env: {value: abc}}`, `{env: {valueFrom: {secretKeyRef: {key: k}}}}`, `env.value [redacted]>; env.valueFrom.secretKeyRef.key >"k"`},
		{`{l: []}`, `{l: ['{"k":"line one\nline two"}']}`, `l []>["{\"k\":\"[redacted]\"}"]`},
		{`{}`, `{hunter2: [hunter2]}`, `[redacted] >["[redacted]"]`},
		{`{f: "line one\nline two a\n"}`, `{f: "line one\nline two b\n"}`, `f "[redacted] a\n...">"[redacted] b\n..."`},
	} {
		var got []string
		for _, found := range d.between(parse(t, tc.before), parse(t, tc.after)) {
			got = append(got, fmt.Sprintf("%s %s>%s", found.Path, found.Old, found.New))
		}
		if strings.Join(got, "; ") != tc.want {
			t.Errorf("from %s to %s: got %q, want %s", tc.before, tc.after, got, tc.want)
		}
	}
}

func TestWhichChangesRestartPods(t *testing.T) {
	const workload, pod = `{spec: {template: {spec: {containers: [{name: a}]}}}}`, `{spec: {containers: [{name: a, image: old}]}}`
	const template = `template: {metadata: {labels: {a: b}}}`
	for _, tc := range []struct {
		kind, before, patch string
		want                bool
	}{
		{"StatefulSet", workload, `{spec: {` + template + `}}`, true},
		{"Rollout", workload, `{spec: {` + template + `}}`, true},
		{"DaemonSet", workload, "", true},
		{"Pod", pod, `{spec: {containers: [{name: a, image: new}]}}`, true},
		{"Pod", pod, `{metadata: {labels: {a: b}}}`, false},
		{"StatefulSet", workload, `{spec: {updateStrategy: {type: OnDelete}, ` + template + `}}`, false},
		{"Deployment", workload, `{spec: {paused: true, ` + template + `}}`, false},
		{"Deployment", `{}`, workload, false},
		{"ReplicaSet", workload, `{spec: {` + template + `}}`, false},
	} {
		change := dryrun.Change{Kind: schema.GroupKind{Kind: tc.kind}, Before: parse(t, tc.before)}
		if tc.patch != "" {
			change.After = jsondoc.Merge(change.Before, parse(t, tc.patch))
		}
		if got := restartsPods(change, differ{byLeaves: true}.between(change.Before, change.After)); got != tc.want {
			t.Errorf("%s with the patch %q: got %v", tc.kind, tc.patch, got)
		}
	}
}
