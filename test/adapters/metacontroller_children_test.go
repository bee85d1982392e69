package adapters

import (
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/test/internal/bed"
)

func TestMetacontrollerCreatesUnlistedKindsAndPassesOverTakenNames(t *testing.T) {
	b := bed.New(t)
	maps, secrets := b.Objects("v1", "ConfigMap"), b.Objects("v1", "Secret")
	taken := maps.Create("taken", `data: {value: theirs}`)
	newMetaHook(b, func(c metaCall) {
		c.reply(`{status: {seen: %q}, children: [{apiVersion: v1, kind: %s, metadata: {name: s}, stringData: {a: %q}}, %s}`,
			metaNames(c.Children["ConfigMap.v1"]), c.spec("kind"), c.spec("names"), metaConfigMaps(c.spec("names"), "ours")[1:])
	}).run(metaComposite(metaGenerated, metaSync, metaChildren("configmaps", "method: InPlace")))
	parent := b.Widgets.Create("w", `spec: {kind: Secret, names: taken old}`)
	b.Widgets.Await("w", "status.seen", "old")
	b.Contains(secrets.Field("s", "metadata.ownerReferences"), string(parent.GetUID()), `"controller":true`)

	b.Widgets.Patch("w", `spec: {names: taken new}`)
	b.Widgets.Await("w", "status.seen", "new")
	b.Widgets.Settle("w")
	b.Equal("the taken one's version", maps.Get("taken").GetResourceVersion(), taken.GetResourceVersion())
	b.Equal("the unlisted child's value", secrets.Field("s", "data.a"), "dGFrZW4gb2xk")
	b.Equal("Events", b.Events("w"), []string{})
	maps.Delete("taken")
	maps.Await("taken", "data.value", "ours")

	// A child that cannot be made holds up no other.
	b.Widgets.Patch("w", `spec: {kind: Unicorn, names: last}`)
	b.AwaitEvent("w", "Unicorn")
	b.Widgets.Await("w", "status.seen", "last")
}

func TestMetacontrollerWritesWhatOnlyAPlainCreateAccepts(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"InPlace", "Recreate", "RollingInPlace"} {
		t.Run(method, func(t *testing.T) {
			b := bed.New(t)
			oddities := map[string]string{
				"unknown": `colour: red`,
				"env":     `env: [{name: A, value: "1"}, {name: A, value: "2"}]`,
				"ports":   `ports: [{name: web, containerPort: 80}, {name: metrics, containerPort: 80}]`,
			}
			templates := b.Objects("v1", "PodTemplate")
			hook := newMetaHook(b, func(c metaCall) {
				var children []string
				for name, oddity := range oddities {
					if c.spec("tidy") != "" {
						oddity = "tty: false"
					}
					children = append(children, `{apiVersion: v1, kind: PodTemplate, metadata: {name: `+name+`}, template: {spec: {containers: [
  {name: main, resources: {limits: {cpu: 0.5}}, `+c.spec("fields")+`, `+oddity+`}]}}}`)
				}
				c.reply(`children: [%s]`, strings.Join(children, ", "))
			})
			manifest := metaComposite(metaGenerated, metaSync, metaChildren("podtemplates", "method: "+method))
			run := hook.run(manifest)
			containers := func(name string) string { return templates.Field(name, "template.spec.containers") }
			awaitAll := func(has, lacks string) {
				t.Helper()
				for name := range oddities {
					b.Eventually(name+" to have "+has, func() bool {
						return strings.Contains(containers(name), has) && !strings.Contains(containers(name), lacks)
					})
				}
				b.Widgets.Settle("w")
			}
			writes := func() (count int) {
				for _, request := range b.Proxy.Requests() {
					if request.IsWrite() && strings.Contains(request.Path, "podtemplates") {
						count++
					}
				}
				return count
			}
			const env, ports = `"env":[{"name":"A","value":"1"},{"name":"A","value":"2"}]`, `"name":"web","protocol":"TCP"},{"containerPort":80,"name":"metrics"`

			b.Widgets.Create("w", `spec: {fields: "image: one, workingDir: /a"}`)
			awaitAll(`"workingDir":"/a"`, "colour")
			b.Contains(containers("env")+containers("ports"), env, ports)

			first := templates.Get("env").GetUID()
			templates.Patch("env", `metadata: {labels: {theirs: kept}}`)
			b.Widgets.Patch("w", `spec: {fields: "image: two"}`)
			awaitAll(`"image":"two"`, "workingDir")
			b.Contains(containers("env")+containers("ports"), env, ports)
			b.Equal("recreated", templates.Get("env").GetUID() != first, method == "Recreate")
			b.Equal("another's label", templates.Field("env", "metadata.labels.theirs") == "kept", method != "Recreate")

			for name := range oddities {
				templates.Patch(name, `template: {spec: {containers: [{name: main, image: defaced}, {name: sidecar, image: theirs}]}}`)
			}
			awaitAll(`"name":"sidecar"`, "defaced")
			b.Contains(containers("env")+containers("ports"), env, ports)

			run.Stop()
			before := writes()
			hook.run(manifest)
			b.Widgets.Settle("w")
			b.Equal("writes after a restart", writes(), before)

			b.Widgets.Patch("w", `spec: {tidy: "yes", fields: "image: three, workingDir: /b"}`)
			awaitAll(`"image":"three"`, `"name":"A"`)
			b.Equal("ports", strings.Contains(containers("ports"), "containerPort"), false)

			// A child that was applied until now.
			templates.Delete("env")
			awaitAll(`"image":"three"`, `"name":"A"`)
			b.Widgets.Patch("w", `spec: {tidy: null, fields: "image: four"}`)
			awaitAll(`"image":"four"`, "workingDir")
			b.Contains(containers("env"), env)
			b.Equal("Events", b.Events("w"), []string{})
		})
	}
}
