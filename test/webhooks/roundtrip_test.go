package webhooks

import (
	"context"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/internal/kube"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

type stage struct {
	Name    string           `json:"name"`
	Enabled bool             `json:"enabled,omitempty"`
	Class   string           `json:"class,omitempty"`
	Port    int              `json:"port,omitempty"`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
}

type pipeline struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Stages []stage `json:"stages,omitempty"`
	} `json:"spec"`
}

const stagesSchema = `{type: object, properties: {stages: {type: array, items: {type: object, properties: {
	name: {type: string}, enabled: {type: boolean, default: true}, class: {type: string, default: small},
	port: {type: integer, minimum: 1}, timeout: {type: string}, unknown: {type: string}}}}}}`

// installVersions installs a kind with a version for each schema of its spec, stored in
// the last, and waits until the schemas are published.
func installVersions(b *bed.Bed, kind string, specs ...string) {
	crd := diskCRD(kind)
	crd.Spec.Versions = crd.Spec.Versions[:len(specs)]
	for i, spec := range specs {
		version := &crd.Spec.Versions[i]
		version.Storage, version.Schema = i == len(specs)-1, version.Schema.DeepCopy()
		var props apiextensionsv1.JSONSchemaProps
		b.Must(yaml.UnmarshalStrict([]byte(spec), &props))
		version.Schema.OpenAPIV3Schema.Properties["spec"] = props
	}
	b.Install(crd)
	httpClient, err := rest.HTTPClientFor(b.Sandbox.Config)
	b.Must(err)
	cluster, err := kube.Connect(b.Sandbox.Config, httpClient, "test")
	b.Must(err)
	for _, version := range crd.Spec.Versions {
		b.Eventually("the schema", func() bool {
			published, _ := cluster.Schema(b.Ctx, schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: kind})
			return published != nil
		})
	}
}

func TestEveryWayOfChangingAnObjectLeavesTheRestAsStored(t *testing.T) {
	const (
		first  = `{"class":"","enabled":false,"name":"a","timeout":"1h","unknown":"1"}`
		second = `{"class":"big","enabled":true,"name":"b","port":80,"timeout":"90s","unknown":"2"}`
		added  = `{"class":"small","enabled":true,"name":"c"}`
	)
	rows := map[string]struct {
		change func([]stage) []stage
		want   []string
	}{
		"append":  {func(s []stage) []stage { return append(s, stage{Name: "c"}) }, []string{first, second, added}},
		"replace": {func(s []stage) []stage { return append(slices.Delete(s, 0, 1), stage{Name: "c"}) }, []string{second, added}},
		"swap":    {func(s []stage) []stage { return []stage{s[1], s[0]} }, []string{second, first}},
		"rename": {func(s []stage) []stage { s[0].Name = "c"; return s },
			[]string{strings.Replace(first, `"a"`, `"c"`, 1), second}},
		"zero": {func(s []stage) []stage { s[1].Enabled, s[1].Class, s[1].Port = false, "", 0; return s },
			[]string{first, `{"class":"","enabled":false,"name":"b","timeout":"90s","unknown":"2"}`}},
	}
	change := func(p *pipeline) { p.Spec.Stages = rows[p.Labels["row"]].change(p.Spec.Stages) }
	ways := []string{"mutate", "edit", "update", "patch"}

	b := bed.New(t)
	installVersions(b, "Pipeline", stagesSchema)
	start(b, func(op *runtime.Operator) {
		kind := handler.For[pipeline](op, "example.com/v1", "Pipeline")
		kind.Mutate("mutate", func(_ context.Context, r *handler.Review[pipeline]) error {
			change(r.Object)
			return nil
		}, handler.Operations("CREATE"), handler.Labels("way=mutate"))
		kind.OnCreate("change", func(ctx context.Context, r *handler.Request[pipeline]) (any, error) {
			switch before := kind.Object(r.Object); r.Object.Labels["way"] {
			case "edit":
				r.Edit(change)
			case "update":
				change(r.Object)
				return nil, r.Client.Update(ctx, kind.Object(r.Object))
			case "patch":
				change(r.Object)
				return nil, r.Client.Patch(ctx, kind.Object(r.Object), client.MergeFrom(before))
			}
			return nil, nil
		})
	})
	pipelines := b.Objects("example.com/v1", "Pipeline")
	for _, way := range ways {
		for name, row := range rows {
			pipelines.Create(way+"-"+name, "{metadata: {labels: {way: "+way+", row: "+name+"}}, spec: {stages: ["+first+","+second+"]}}")
			pipelines.AwaitReady(way+"-"+name, "True")
			b.Equal(way+" "+name, pipelines.Field(way+"-"+name, "spec.stages"), "["+strings.Join(row.want, ",")+"]")
		}
	}
}

func TestConversionKeepsZerosAndSpellings(t *testing.T) {
	type older = versioned[struct {
		Enabled bool    `json:"enabled,omitempty"`
		Loud    bool    `json:"loud,omitempty"`
		Stages  []stage `json:"stages,omitempty"`
	}, int]
	type newer = versioned[struct {
		Enabled bool    `json:"enabled,omitempty"`
		Audible bool    `json:"audible,omitempty"`
		Added   bool    `json:"added,omitempty"`
		Stages  []stage `json:"stages,omitempty"`
	}, int]
	const trueByDefault = "{type: boolean, default: true}, "
	with := func(fields ...string) string {
		return strings.Replace(stagesSchema, "stages:", strings.Join(fields, ": "+trueByDefault)+": "+trueByDefault+"stages:", 1)
	}
	b := bed.New(t)
	installVersions(b, "Alarm", with("enabled", "loud"), with("enabled", "audible", "added"))
	start(b, func(op *runtime.Operator) {
		v1, v2 := handler.For[older](op, "example.com/v1", "Alarm"), handler.For[newer](op, "example.com/v2", "Alarm")
		handler.Convert(v1, v2, func(from *older, to *newer) error {
			to.Spec.Enabled, to.Spec.Audible, to.Spec.Stages = from.Spec.Enabled, from.Spec.Loud, from.Spec.Stages
			to.Labels = map[string]string{"converted": "yes"}
			return nil
		})
		handler.Convert(v2, v1, func(from *newer, to *older) error {
			to.Spec.Enabled, to.Spec.Loud, to.Spec.Stages = from.Spec.Enabled, from.Spec.Audible, from.Spec.Stages
			return nil
		})
	})
	v1, v2 := b.Objects("example.com/v1", "Alarm"), b.Objects("example.com/v2", "Alarm")
	b.Eventually("the API server to use the conversion", func() bool {
		probe := object(b, v1, "probe", "spec: {}")
		return b.Client.Create(b.Ctx, probe, client.DryRunAll) == nil && probe.GetLabels()["converted"] == "yes"
	})
	const stages = `"stages":[{"class":"","enabled":false,"name":"a","timeout":"1h","unknown":"1"}]}`
	v1.Create("door", `spec: {"enabled":false,"loud":false,`+stages)
	b.Equal("v2", v2.Field("door", "spec"), `{"added":true,"audible":false,"enabled":false,`+stages)
	b.Equal("v1", v1.Field("door", "spec"), `{"enabled":false,"loud":false,`+stages)
}
