//go:build !basic

package adapters

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gopf-dev/gopf/adapter/ansible"
	"github.com/gopf-dev/gopf/internal/testenv/faultproxy"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

func needAnsible(b *bed.Bed) { b.Installed("ansible") }

func startAnsible(b *bed.Bed, watches string, options ansible.Options) *bed.Run {
	b.T.Helper()
	return b.Start(func(op *runtime.Operator) { b.Must(ansible.Register(op, watches, options)) })
}

const widgetWatch = "group: example.com, version: v1, kind: Widget"

func TestAnsibleExampleFromCreationToFinalizer(t *testing.T) {
	b := bed.New(t)
	needAnsible(b)
	sdkExample(b, "ansible")
	boards, maps := b.Objects("example.com/v1", "Noticeboard"), b.Objects("v1", "ConfigMap")
	maps.Create("noticeboard-log", `{}`)
	board := boards.Create("lobby", sdkSample(b, "ansible"))
	maps.Await("lobby", "data.notice", "The lift is out of order")
	awaitSDKCondition(b, boards, "lobby", "Running", "True Successful Awaiting next reconciliation")
	b.Contains(boards.Field("lobby", "status.conditions"), `"ansibleResult":{"changed":1,`)
	b.Contains(maps.Field("lobby", "metadata.ownerReferences"), string(board.GetUID()))

	maps.Patch("lobby", `{data: {notice: defaced}}`)
	maps.Await("lobby", "data.notice", "The lift is out of order")

	boards.Delete("lobby")
	maps.Await("noticeboard-log", "data.lastRemoved", "lobby")
	boards.AwaitGone("lobby")
	b.Equal("the log's owners", maps.Field("noticeboard-log", "metadata.ownerReferences"), "")
}

func TestAnsibleKeepsASpecAsTextAndReportsFailures(t *testing.T) {
	b := bed.New(t)
	needAnsible(b)
	startAnsible(b, sdkProject(t, map[string]string{
		"watches.yaml": "[{" + widgetWatch + ", playbook: play.yml, vars: {fromWatch: '{{ 2 + 2 }}'}}, " +
			"{group: example.com, version: v1, kind: Gadget, playbook: play.yml, markUnsafe: false, snakeCaseParameters: false}]",
		"play.yml": `
- hosts: localhost
  gather_facts: false
  tasks:
    - {fail: {msg: ignored}, ignore_errors: true}
    - {block: [{fail: {msg: rescued}}], rescue: [{debug: {msg: fine}}]}
    - when: _example_com_gadget is defined
      fail: {msg: "{{ someText }}"}
    - assert: {that: ["'{{ ansible_operator_meta.name }}' == 'w'", "'{{ size }}' == 'big'"]}
    - set_fact: {copied: "{{ outer_list[0].pod_ips }}"}
    - when: not mended | default(false)
      fail:
        msg: "{{ copied }}|{{ _example_com_widget_spec.outerList[0].podIPs }}|{{ _example_com_widget.kind }}|{{ fromWatch }}|{{ big + 1 }}|{{ ansible_connection }}"
`}), ansible.Options{})
	b.Widgets.Create("w", `{spec: {size: big, outerList: [{podIPs: "{{ 7 * 7 }}"}], big: 9007199, ansibleConnection: none, "{{ key }}": 1}}`)
	b.Equal("the failure", awaitSDKCondition(b, b.Widgets, "w", "Failure", "True"), "True Failed {{ 7 * 7 }}|{{ 7 * 7 }}|Widget|4|9007200|local")
	b.Widgets.Patch("w", `{spec: {mended: true}}`)
	b.Contains(b.AwaitEvent("w", "KeysOmitted"), "ansible_connection", "{{ key }}")
	awaitSDKCondition(b, b.Widgets, "w", "Successful", "True")
	awaitSDKCondition(b, b.Widgets, "w", "Failure", "False")

	gadgets := b.Objects("example.com/v1", "Gadget")
	gadgets.Create("g", `{spec: {someText: "{{ 7 * 7 }}"}}`)
	b.Equal("the failure", awaitSDKCondition(b, gadgets, "g", "Failure", "True"), "True Failed 49")
}

// puppet stands in for ansible-playbook, so that a test can act as the role at no cost in CPU.
type puppet struct {
	*bed.Bed
	run  *bed.Run
	dir  string
	runs int
}

func newPuppet(b *bed.Bed, watch string) *puppet {
	return newPuppetFor(b, "[{"+widgetWatch+", playbook: program"+watch+"}]", ansible.Options{})
}

func newPuppetFor(b *bed.Bed, text string, options ansible.Options) *puppet {
	watches := sdkProject(b.T, map[string]string{"watches.yaml": text, "program": `#!/bin/sh
cd "$(dirname "$0")"
run=$(($(cat count) + 1)); echo $run >count
printf '%s|' "$@" >args-$run; cp "${2#*@}" vars-$run; cp "$KUBECONFIG" new; mv new kubeconfig-$run
until [ -e report-$run ]; do sleep 0.1; done
cp report-$run "$GOPF_ANSIBLE_REPORT"
`, "count": "0"})
	p := &puppet{Bed: b, dir: filepath.Dir(watches)}
	options.Program = filepath.Join(p.dir, "program")
	p.run = startAnsible(b, watches, options)
	return p
}

func (p *puppet) file(name string) string { return filepath.Join(p.dir, fmt.Sprint(name, "-", p.runs)) }

func (p *puppet) read(name string) string {
	text, err := os.ReadFile(p.file(name))
	p.Must(err)
	return string(text)
}

// begin waits for the next run, and returns its connection.
func (p *puppet) begin() (config *rest.Config) {
	p.T.Helper()
	p.runs++
	p.Eventually(fmt.Sprint("run ", p.runs), func() bool {
		config, _ = clientcmd.BuildConfigFromFlags("", p.file("kubeconfig"))
		return config != nil
	})
	return config
}

func (p *puppet) end(report string) {
	p.Must(os.WriteFile(p.file("next"), []byte(report), 0o600))
	p.Must(os.Rename(p.file("next"), p.file("report")))
}

func (p *puppet) assertRests() {
	p.T.Helper()
	p.Widgets.Settle("w")
	count, err := os.ReadFile(filepath.Join(p.dir, "count"))
	p.Must(err)
	p.Equal("runs", strings.TrimSpace(string(count)), fmt.Sprint(p.runs))
}

// send makes a request as the role, and returns the status code, or 0 if there is no answer.
func (p *puppet) send(config *rest.Config, method, path, contentType, body string) int {
	p.T.Helper()
	client, err := rest.HTTPClientFor(config)
	p.Must(err)
	request, err := http.NewRequestWithContext(p.Ctx, method, config.Host+path, strings.NewReader(body))
	p.Must(err)
	request.Header.Set("Content-Type", contentType)
	reply, err := client.Do(request)
	if err != nil {
		return 0
	}
	p.Must(reply.Body.Close())
	return reply.StatusCode
}

func TestAnsibleProxyGivesOwnersAndServesOneRun(t *testing.T) {
	b := bed.New(t)
	p, elsewhere := newPuppet(b, ""), b.NewNamespace("elsewhere")
	uid := string(b.Widgets.Create("w", `{spec: {}}`).GetUID())
	config, maps := p.begin(), b.Objects("v1", "ConfigMap")
	b.Contains(config.Host, "https://127.0.0.1:")
	b.Equal("Running", sdkCondition(b.Widgets, "w", "Running"), "True Running Running reconciliation")
	const jsonType, object = "application/json", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q}}`
	here, there := "/api/v1/namespaces/"+b.Namespace+"/configmaps", "/api/v1/namespaces/"+elsewhere+"/configmaps"
	for _, token := range []string{"", "wrong"} {
		stranger := rest.CopyConfig(config)
		stranger.BearerToken = token
		b.Equal("the code for token "+token, p.send(stranger, "GET", here, "", ""), 401)
	}
	maps.Create("theirs", `{}`)
	b.Equal("create", p.send(config, "POST", here, jsonType, fmt.Sprintf(object, "near")), 201)
	b.Equal("create", p.send(config, "POST", there, jsonType, fmt.Sprintf(object, "far")), 201)
	b.Equal("create", p.send(config, "POST", here, jsonType, fmt.Sprintf(object, "brief")), 201)
	b.Equal("delete", p.send(config, "DELETE", here+"/brief", jsonType, ""), 200)
	b.Equal("nonsense", p.send(config, "POST", here, jsonType, "["), 400)
	b.Equal("null", p.send(config, "POST", here, jsonType, "null") >= 400, true)
	for name, code := range map[string]int{"applied": 201, "theirs": 200} {
		b.Equal("apply", p.send(config, "PATCH", here+"/"+name+"?fieldManager=role", "application/apply-patch+yaml", fmt.Sprintf(object, name)), code)
	}
	b.Widgets.PatchStatus("w", `{fromRole: kept}`)
	p.end(`{}`)
	awaitSDKCondition(b, b.Widgets, "w", "Successful", "True")
	b.Equal("the role's status", b.Widgets.Field("w", "status.fromRole"), "kept")
	b.Contains(maps.Field("near", "metadata.ownerReferences"), uid)
	b.Contains(maps.Field("applied", "metadata.ownerReferences"), uid)
	b.Equal("owners of an object that was there", maps.Field("theirs", "metadata.ownerReferences"), "")
	b.Equal("the far object's marks", maps.In(elsewhere).Field("far", "metadata.annotations"),
		`{"operator-sdk/primary-resource":"`+b.Namespace+`/w","operator-sdk/primary-resource-type":"Widget.example.com"}`)

	// An annotation starts no run, and does not end the watch on dependents.
	b.Widgets.Patch("w", `{metadata: {annotations: {note: a}}}`)
	p.assertRests()
	maps.In(elsewhere).Delete("far")
	next := p.begin()
	next.BearerToken = config.BearerToken
	b.Equal("the code for the last run's token", p.send(next, "GET", here, "", ""), 401)
	p.end(`{}`)
	p.assertRests()
}

func TestAnsiblePeriodsNonsenseAndInheritedFinalizers(t *testing.T) {
	b := bed.New(t)
	b.Widgets.Create("old", `{metadata: {labels: {a: b}, finalizers: [example.com/old]}}`)
	b.Widgets.Delete("old")
	b.Widgets.Create("unselected", `{}`)
	p := newPuppet(b, ", reconcilePeriod: 1h, manageStatus: false, watchAnnotationsChanges: true, selector: {matchLabels: {a: b}}, finalizer: {name: example.com/old, vars: {state: absent}}")
	p.begin()
	b.Contains(p.read("vars"), `"state":"absent"`)
	p.end(`not a report`)
	b.AwaitEvent("old", "without a readable outcome")
	p.begin()
	b.Equal("finalizers after a failure", b.Widgets.Get("old").GetFinalizers(), []string{"example.com/old"})
	p.end(`{}`)
	b.Widgets.AwaitGone("old")

	b.Widgets.Create("w", `{metadata: {labels: {a: b}, finalizers: [example.com/old]}}`)
	p.begin()
	b.Equal("finalizers", b.Widgets.Get("w").GetFinalizers(), []string{bed.Name + "/finalizer"})
	p.end(`{"requeueAfter":"1s"}`)
	p.begin()
	p.end(`{}`)
	p.assertRests()
	b.Advance(61 * time.Minute)
	p.begin()
	p.end(`{}`)
	b.Widgets.Patch("w", `{metadata: {annotations: {note: a}}}`)
	p.begin()
	p.end(`{}`)
	p.assertRests()
	b.Equal("status", b.Widgets.Field("w", "status"), "")
}

func TestAnsibleWarnsOfBadAnnotations(t *testing.T) {
	b := bed.New(t)
	p := newPuppet(b, "")
	const prefix = "ansible.sdk.operatorframework.io/"
	for name, value := range map[string]string{"verbosity": "loud", "reconcile-period": "often"} {
		b.Widgets.Create(name, `{metadata: {annotations: {`+prefix+name+`: `+value+`}}}`)
		b.Contains(b.AwaitEvent(name, value), "Warning", prefix+name)
		b.Contains(awaitSDKCondition(b, b.Widgets, name, "Failure", "True"), value)
	}
	// This one stops no run.
	b.Widgets.Create("w", `{metadata: {annotations: {`+prefix+`max-runner-artifacts: "3"}}}`)
	p.begin()
	p.end(`{}`)
	b.Contains(b.AwaitEvent("w", "AnnotationUnsupported"), "Warning", prefix+"max-runner-artifacts")
	awaitSDKCondition(b, b.Widgets, "w", "Successful", "True")
	p.assertRests()

	b.Widgets.Patch("verbosity", `{metadata: {annotations: {`+prefix+`verbosity: "2"}}}`)
	p.begin()
	p.end(`{}`)
	awaitSDKCondition(b, b.Widgets, "verbosity", "Successful", "True")
}

func TestAnsibleNamesAMissingProgram(t *testing.T) {
	b := bed.New(t)
	watches := sdkProject(t, map[string]string{"watches.yaml": "[{" + widgetWatch + ", role: some.collection.role}]"})
	b.Contains(fmt.Sprint(startAnsible(b, watches, ansible.Options{Program: "no-such-ansible"}).Wait()), "no-such-ansible", "install Ansible")
}

func TestAnsibleFinalizerNamedLikeTheOperatorsRunsOnce(t *testing.T) {
	b := bed.New(t)
	p := newPuppet(b, ", finalizer: {name: "+bed.Name+"/finalizer, vars: {state: absent}}")
	b.Widgets.Create("w", `{metadata: {finalizers: [example.com/other]}}`)
	p.begin()
	p.end(`{}`)
	p.assertRests()
	b.Widgets.Delete("w")
	p.begin()
	p.end(`{}`)
	b.Widgets.Await("w", "metadata.finalizers", `["example.com/other"]`)
	p.assertRests()
}

func TestAnsibleWatchWithoutStatusOnlyReads(t *testing.T) {
	b := bed.New(t)
	actWith(b, `{apiGroups: [""], resources: [secrets], verbs: [list, watch]}`)
	secrets := b.Objects("v1", "Secret")
	secrets.Create("s", `{metadata: {labels: {a: "true"}}}`)
	p := newPuppetFor(b, `[{version: v1, group: "", kind: Secret, playbook: program, manageStatus: False, selector: {matchLabels: {a: true}}}]`, ansible.Options{})
	p.begin()
	b.Contains(p.read("vars"), `"__secret":{`)
	p.end(`{"messages":["not yet"]}`)
	b.AwaitLog("not yet")
	b.Advance(time.Minute)
	p.begin()
	p.end(`{}`)
	secrets.Settle("s")
	secrets.Patch("s", `{stringData: {key: value}}`)
	p.begin()
	p.end(`{}`)
	secrets.Settle("s")
	// The watch cannot tell these from a deletion and a creation, so the object is read.
	secrets.Patch("s", `{metadata: {labels: {a: null}}}`)
	b.Eventually("the read", func() bool {
		return slices.ContainsFunc(b.Proxy.Requests(), func(r faultproxy.Request) bool { return r.Query.Get("fieldSelector") == "metadata.name=s" })
	})
	secrets.Patch("s", `{metadata: {labels: {a: "true"}}, stringData: {key: other}}`)
	p.begin()
	b.Contains(p.read("vars"), `"kind":"Secret"`, "b3RoZXI=")
	p.end(`{}`)
	p.run.AwaitReady()
	for _, request := range b.Proxy.Requests() {
		b.Equal("a write to "+request.Path, request.IsWrite() && !strings.HasSuffix(request.Path, "reviews"), false)
	}
	b.Equal("a complaint", strings.Contains(b.Log.String(), "permission"), false)
}

// The kind has two versions, an irregular plural, and a schema that keeps little of a status.
func TestAnsibleServesAnOperatorsOwnCRDQuietly(t *testing.T) {
	b := bed.New(t)
	crd := bed.CRD("Box", `{type: object, properties: {conditions: {type: array, items: {type: object, properties: {type: {type: string}, status: {type: string}}}}}}`)
	crd.Spec.Versions = append(crd.Spec.Versions, crd.Spec.Versions[0])
	crd.Spec.Versions[1].Name, crd.Spec.Versions[1].Storage = "v2", false
	b.Install(crd)
	actWith(b, `{apiGroups: [example.com], resources: [boxs, boxs/status], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps], verbs: [create]}`)
	const watch = "- {group: example.com, kind: Box, playbook: program, "
	p := newPuppetFor(b, watch+"version: v1, selector: {matchLabels: {in: v1}}}\n"+watch+"version: v2, selector: {matchLabels: {in: v2}}}", ansible.Options{Args: `'--tags "a b"'`})
	boxes := b.Objects("example.com/v1", "Box")
	for _, version := range []string{"v1", "v2"} {
		boxes.Create(version, `{metadata: {labels: {in: `+version+`}}}`)
		// It may not watch this dependent, and stays ready all the same.
		p.send(p.begin(), "POST", "/api/v1/namespaces/"+b.Namespace+"/configmaps", "application/json", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"`+version+`"}}`)
		b.Contains(p.read("vars"), `"apiVersion":"example.com/`+version)
		b.Contains(p.read("args"), "|--tags|a b|")
		p.end(`{}`)
		awaitSDKCondition(b, boxes, version, "Successful", "True")
	}
	b.AwaitLog("configmaps")
	p.run.AwaitReady().Stop()
	for _, complaint := range []string{"Problem with", "Warning", "handler.", "runtime."} {
		b.Equal(complaint+" in the log", strings.Contains(b.Log.String(), complaint), false)
	}
}

func TestAnsibleCanLeaveObjectsWithoutAnOwner(t *testing.T) {
	b := bed.New(t)
	p := newPuppetFor(b, "[{"+widgetWatch+", playbook: program, reconcilePeriod: 1m}]", ansible.Options{NoOwners: true})
	b.Widgets.Create("w", `{metadata: {annotations: {ansible.sdk.operatorframework.io/reconcile-period: 0s}}}`)
	p.send(p.begin(), "POST", "/api/v1/namespaces/"+b.Namespace+"/configmaps", "application/json", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"free"}}`)
	p.end(`{}`)
	b.Equal("owners", b.Objects("v1", "ConfigMap").Get("free").GetOwnerReferences(), []metav1.OwnerReference{})
	p.assertRests()
	b.Advance(24 * time.Hour)
	p.assertRests()
}
