//go:build !basic

package commands

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// awkward is text that a template, Helm or YAML could take for something else.
const awkward = "{{ fail \"ran\" }} `}}` <no value> $(HOME)\n---\nkind: Secret # \"é\"\n\n"

type described struct {
	metav1.ObjectMeta `json:"metadata"`
	Size              uint32 `json:"size" description:"{{ fail \"ran\" }} <no value>\n---\n"`
}

func helmCommand(b *bed.Bed) program {
	home := b.T.TempDir()
	return asProcess(b, b.Installed("helm"), []string{"HOME=" + home, "KUBECONFIG=" + b.Sandbox.Kubeconfig, "GOGC=400"})
}

func writeChart(t *testing.T, p program, args ...string) (dir string) {
	dir = t.TempDir()
	p.ok(t, append([]string{"manifests", "--helm", dir}, args...)...)
	return dir
}

func valuesFile(b *bed.Bed, text string) string {
	path := filepath.Join(b.T.TempDir(), "values.yaml")
	b.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func byName(p printed) map[string]jsondoc.Doc {
	objects := map[string]jsondoc.Doc{}
	for _, object := range p.objects {
		objects[object.GetKind()+" "+client.ObjectKeyFromObject(object).String()] = object.Object
	}
	return objects
}

func TestChartGivesWhatThePlainManifestsDo(t *testing.T) {
	t.Parallel()
	opinionated := inProcess(t, "7.example.com", func(op *runtime.Operator) {
		handler.For[described](op, "example.com/v1", "Described", handler.DefineCRD()).OnCreate("make", nothing)
		validator("v1", "Pod")(op)
		handler.For[corev1.Namespace](op, "v1", "Namespace").Validate("name", func(context.Context, *handler.Review[corev1.Namespace]) error { return nil })
		rawValidator(&metav1.LabelSelector{MatchLabels: map[string]string{"policy": "on"}})(op)
	}, runtime.WithNamespaces("shop"), runtime.WithNamespaceSelector("team=a"), runtime.WithSharding(), runtime.WithWebhookExemptions("kube-*"),
		runtime.WithDeployment(func(d *appsv1.Deployment) {
			pod := &d.Spec.Template.Spec
			pod.Containers[0].Env = []corev1.EnvVar{{Name: "TEXT", Value: awkward}, {Name: "WHERE", Value: d.Namespace}, {Name: "NO", Value: "no"}}
			pod.Containers[0].Args = append(pod.Containers[0].Args, "--text", awkward)
			pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "proxy", Image: "proxy"})
			pod.Tolerations, pod.NodeSelector = []corev1.Toleration{{Key: "k", Value: awkward}}, map[string]string{"pool": "010"}
			pod.SecurityContext.RunAsUser, pod.ImagePullSecrets = new(int64(1000680000)), []corev1.LocalObjectReference{{Name: "pull"}}
		}))
	const digest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	for name, row := range map[string]struct {
		program program
		image   string
		home    string
		// made has the flags that the chart is made with. values stand for the other flags.
		made, other []string
		values      string
	}{
		"defaults":          {program: zoo(t, "chart.example.com"), image: "localhost:5000/zoo", home: "123"},
		"made with flags":   {program: zoo(t, "chart.example.com"), image: "zoo:v1" + digest, home: "default", made: []string{"--serve", "default,shop", "--shard", "--replicas", "3"}},
		"program's choices": {program: opinionated, image: "zoo" + digest, home: "shop"},
		"choices undone": {
			program: opinionated, image: "zoo", home: "home",
			values: `{namespaces: ["*"], namespaceSelector: "", shard: false}`, other: []string{"--serve", "*", "--namespace-selector=", "--shard=false"},
		},
		"names": {
			program: zoo(t, "chart.example.com"), image: "zoo:1.10", home: "b",
			values: `{namespaces: [c, "b, a", "!c"], shard: true, manager: {replicas: 5}}`, other: []string{"--serve", "c", "--serve", "b, a", "--serve", "!c", "--shard", "--replicas", "5"},
		},
		"patterns and labels": {
			program: zoo(t, "chart.example.com"), image: "zoo", home: "home",
			values: `{namespaces: ["team-*", "!team-?"], namespaceSelector: "tier in (silver, gold),!old,a.io/b!=c,in==x,n>1,zone notin (z),e"}`,
			other:  []string{"--serve", "team-*", "--serve", "!team-?", "--namespace-selector", "tier in (silver, gold),!old,a.io/b!=c,in==x,n>1,zone notin (z),e"},
		},
		"exclusions": {program: zoo(t, "chart.example.com"), image: "zoo", home: "home", values: `{namespaces: ["!kube-*"]}`, other: []string{"--serve", "!kube-*"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := bed.New(t)
			made := append([]string{"--image", row.image}, row.made...)
			chart, helm, values := writeChart(t, row.program, made...), helmCommand(b), valuesFile(b, row.values)
			if row.values == "" {
				helm.ok(t, "lint", "--strict", chart)
			}
			rendered := parse(b, helm.ok(t, "template", "any", chart, "-n", row.home, "-f", values))
			for _, object := range rendered.objects {
				if object.GetKind() == "CustomResourceDefinition" {
					b.Equal("a CRD's annotations", object.GetAnnotations(), map[string]string{"helm.sh/resource-policy": "keep"})
					object.SetAnnotations(nil)
				}
			}
			plain := parse(b, row.program.ok(t, slices.Concat([]string{"manifests", "-n", row.home}, made, row.other)...))
			b.Equal("objects", byName(rendered), byName(plain))
		})
	}
}

func TestChartValues(t *testing.T) {
	b := bed.New(t)
	helm := helmCommand(b)
	chart := writeChart(t, inProcess(t, bed.Name, func(op *runtime.Operator) {
		handler.For[described](op, "example.com/v1", "Described", handler.DefineCRD())
	}, runtime.WithNamespaces("shop"), withOperatorContainer(func(c *corev1.Container) {
		c.Env = []corev1.EnvVar{{Name: "A", Value: "own"}, {Name: "B", Value: "own"}}
	})), "--image", "zoo:v1@sha256:00", "--version", "1.2.3")
	values := valuesFile(b, `
namespaces: []
labels: {team: a, app.kubernetes.io/name: other}
crd: {enabled: false}
prometheus: {enabled: true, labels: {release: metrics}}
serviceAccount: {annotations: {role: arn}}
manager:
  replicas: 0
  image: {tag: v2, pullPolicy: Never}
  imagePullSecrets: [{name: pull}]
  args: [--workers=5]
  env: [{name: A, value: `+jsondoc.Text(awkward)+`}]
  envOverrides: {C: 12345678}
  envFrom: [{secretRef: {name: keys}}]
  extraVolumes: [{name: scratch, emptyDir: {medium: Memory}}]
  extraVolumeMounts: [{name: scratch, mountPath: /tmp}]
  annotations: {note: here}
  pod: {labels: {tier: "1"}, annotations: {mesh: "off"}}
  resources: {limits: {memory: 1Gi}}
  nodeSelector: {pool: system}
  tolerations: [{operator: Exists}]
  affinity: {nodeAffinity: {}}
  topologySpreadConstraints: []
  priorityClassName: high
`)
	helm.ok(t, "lint", "--strict", chart, "-f", values)
	rendered := parse(b, helm.ok(t, "template", "any", chart, "-n", b.Namespace, "-f", values))
	d := rendered.deployment()
	pod := d.Spec.Template
	c := pod.Spec.Containers[0]
	b.Equal("image", []any{c.Image, c.ImagePullPolicy, pod.Spec.ImagePullSecrets[0].Name, *d.Spec.Replicas}, []any{"zoo:v2", corev1.PullNever, "pull", int32(0)})
	b.Equal("arguments", c.Args[4:], []string{"--namespace=*", "--workers=5"})
	b.Equal("environment", c.Env, []corev1.EnvVar{{Name: "A", Value: awkward}, {Name: "B", Value: "own"}, {Name: "C", Value: "12345678"}})
	b.Equal("mounts", c.VolumeMounts, []corev1.VolumeMount{{Name: "scratch", MountPath: "/tmp"}})
	b.Equal("the Pods' labels", pod.Labels, map[string]string{"app.kubernetes.io/name": bed.Name, "team": "a", "tier": "1"})
	b.Contains(jsondoc.Text(d), `"note":"here"`, `"mesh":"off"`, `"secretRef":{"name":"keys"}`, `"medium":"Memory"`, `"limits":{"memory":"1Gi"},"requests"`,
		`"pool":"system"`, `"operator":"Exists"`, `"nodeAffinity"`, `"priorityClassName":"high"`)
	lacks(t, jsondoc.Text(byName(rendered)), "topologySpread", "CustomResourceDefinition")
	b.Equal("the account's annotations", all[corev1.ServiceAccount](rendered, "ServiceAccount")[0].Annotations, map[string]string{"role": "arn"})

	service, monitor := all[corev1.Service](rendered, "Service")[0], all[unstructured.Unstructured](rendered, "ServiceMonitor")[0]
	selected, _, _ := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	selected["team"] = "a"
	b.Equal("the labels that the monitor selects", selected, service.Labels)
	b.Equal("the metrics", []any{service.Spec.Selector, service.Spec.Ports[0].TargetPort.StrVal, monitor.GetLabels()["release"]}, []any{d.Spec.Selector.MatchLabels, c.Ports[1].Name, "metrics"})
	for _, object := range rendered.objects {
		b.Equal(object.GetKind()+"'s team", object.GetLabels()["team"], "a")
		if object.GetKind() != "ServiceMonitor" {
			b.Must(b.Client.Create(b.Ctx, object, client.DryRunAll, client.FieldValidation("Strict")))
		}
	}

	for want, mistake := range map[string]string{
		"replica":                       "manager.replica=1",
		"would not get its permissions": "manager.args={--shard}",
		"is not a label selector":       "namespaceSelector=a b",
		"leaves out every namespace":    "namespaces={a,!a}",
	} {
		b.Contains(helm.fails(t, 1, "template", chart, "--set", mistake), want)
	}
}

func TestChartIsInstalledUpgradedAndUninstalled(t *testing.T) {
	b := bed.New(t)
	const name = "helmed.example.com"
	program, helm, home := zoo(t, name), helmCommand(b), b.NewNamespace("home")
	chart := writeChart(t, program, "--image", "zoo:v1")
	helm.ok(t, "install", "zoo", chart, "-n", home, "--set", "namespaces={"+b.Namespace+"}")
	program.await(b, "No problems found", "check", "--deployed-in", home, "-n", b.Namespace)
	b.Contains(program.fails(t, 1, "check", "--deployed-in", home), "no permission")

	// What a running operator fills in has to outlast an upgrade.
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name + "-webhooks"}}
	webhooks := &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: strings.ReplaceAll(name, ".", "-")}}
	read := func(object client.Object) error {
		return b.Client.Get(b.Ctx, client.ObjectKeyFromObject(object), object)
	}
	b.Must(read(secret))
	b.Must(read(webhooks))
	secret.Data, webhooks.Webhooks[0].ClientConfig.CABundle = map[string][]byte{"key": []byte("kept")}, []byte("kept")
	b.Must(b.Client.Update(b.Ctx, secret))
	b.Must(b.Client.Update(b.Ctx, webhooks))

	program.ok(t, "manifests", "--helm", chart, "--image", "zoo:v2", "--version", "0.2.0")
	helm.ok(t, "upgrade", "zoo", chart, "-n", home, "--reset-values")
	program.await(b, "No problems found", "check", "--deployed-in", home)
	for _, object := range []client.Object{secret, webhooks, deployment} {
		b.Must(read(object))
	}
	b.Equal("after the upgrade", []string{string(secret.Data["key"]), string(webhooks.Webhooks[0].ClientConfig.CABundle), deployment.Spec.Template.Spec.Containers[0].Image},
		[]string{"kept", "kept", "zoo:v2"})

	helm.ok(t, "uninstall", "zoo", "-n", home)
	for _, object := range []client.Object{secret, webhooks, deployment} {
		b.Contains(jsondoc.Text(read(object)), "not found")
	}
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "mice." + name}}
	b.Must(read(crd))
	b.Equal("the CRD is kept", crd.DeletionTimestamp.IsZero(), true)
}

func TestChartMistakesAreNamed(t *testing.T) {
	b := bed.New(t)
	program, dir := zoo(t, "good.example.com"), t.TempDir()
	b.Contains(program.fails(t, 2, "manifests", "--helm", dir, "--olm", dir), "one at a time")
	b.Contains(program.fails(t, 2, "manifests", "--helm", dir, "-n", "home"), "no meaning")
	b.Contains(program.fails(t, 2, "manifests", "--helm", ""), "need a directory")
	b.Contains(program.fails(t, 1, "manifests", "--helm", dir, "--version", "one"), "is not a version")
	b.Must(os.WriteFile(filepath.Join(dir, "values.yaml"), []byte("mine: true\n"), 0o600))
	b.Contains(program.fails(t, 1, "manifests", "--helm", dir), "values.yaml was not written by this command")
	entries, err := os.ReadDir(dir)
	b.Must(err)
	b.Equal("files", len(entries), 1)
}
