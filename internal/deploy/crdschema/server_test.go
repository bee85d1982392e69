//go:build !quick

package crdschema_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
	"github.com/gopf-dev/gopf/internal/testenv/sandbox"
)

func install[T any](t *testing.T, columns ...crdschema.Column) {
	t.Helper()
	must(t, sandbox.InstallCRDs(t.Context(), config, build[T](t, columns...)))
}

// create stores an object with the given top-level fields.
func create(t *testing.T, kind, fields string) (*unstructured.Unstructured, error) {
	t.Helper()
	obj := &unstructured.Unstructured{Object: parse(t, fields)}
	obj.SetAPIVersion("example.com/v1")
	obj.SetKind(kind)
	obj.SetNamespace("default")
	obj.SetGenerateName("test-")
	return obj, cluster.Create(t.Context(), obj)
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func TestServerEnforcesTags(t *testing.T) {
	t.Parallel()
	install[Tagged](t)
	_, err := create(t, "Tagged", `{}`)
	wantError(t, "no spec", err, "spec: Required")
	_, err = create(t, "Tagged", `{"metadata":{"name":"root"},"spec":{"name":"ab"}}`)
	wantError(t, "a rule of the root", err, "pick another name")

	obj, err := create(t, "Tagged", `{"spec":{"name":"ab"}}`)
	must(t, err)
	want := parse(t, `{"name":"ab","size":"small","replicas":3,"modes":["r"],"cpu":"500m","timeout":"1m","backup":{"on":true}}`)
	if !reflect.DeepEqual(obj.Object["spec"], want) {
		t.Errorf("the defaults give %v, want %v", obj.Object["spec"], want)
	}

	must(t, cluster.Patch(t.Context(), obj, merge(`{"spec":{"disk":{"storage-class":"a","namespace":"b"},"ports":[{"name":"a","port":1}]}}`)))
	for spec, want := range map[string]string{
		`"name":"abcd1","size":"large","replicas":9,"ratio":0.5,"level":2,"small":-128,"email":"a@example.com"`: "",
		`"modes":["w","x"],"notes":{"a":"x"},"cpu":2,"timeout":"1h0.5s","ports":[{"name":"b","port":2}]`:        "",
		`"name":null`:                         "spec.name: Required",
		`"name":"a"`:                          "at least 2",
		`"name":"abcdef"`:                     "Too long",
		`"name":"AB"`:                         "should match",
		`"size":"huge"`:                       "Unsupported value",
		`"replicas":0`:                        "greater than or equal to 1",
		`"replicas":10`:                       "less than or equal to 9",
		`"replicas":4`:                        "not 4",
		`"replicas":5`:                        "not 5, please",
		`"replicas":1,"ratio":0.1`:            "a ratio needs replicas",
		`"ratio":0.6`:                         "less than or equal to 0.5",
		`"level":3`:                           "Unsupported value",
		`"small":128`:                         "less than or equal to 127",
		`"email":"nobody"`:                    "type email",
		`"modes":[]`:                          "at least 1",
		`"modes":["r","w","x"]`:               "Too many",
		`"modes":["r","r"]`:                   "Duplicate",
		`"modes":["q"]`:                       "Unsupported value",
		`"notes":{"a":"x","b":"x"}`:           "Too many",
		`"notes":{"a":"y"}`:                   "should match",
		`"cpu":"lots"`:                        "should match",
		`"cpu":"-1"`:                          "should match",
		`"timeout":"1d"`:                      "should match",
		`"at":"2030-01-01T00:00:00Z"`:         "should match",
		`"disk":{"storage-class":"z"}`:        "is immutable",
		`"disk":{"namespace":null}`:           "spec.disk.namespace is immutable and cannot be removed",
		`"disk":null`:                         "spec.disk.storage-class is immutable and cannot be removed",
		`"ports":[{"name":"a","port":2}]`:     "is immutable",
		`"ports":[{"name":"a"}]`:              "port is immutable and cannot be removed",
		`"ports":[{"port":2}]`:                "name: Required",
		`"ports":[{"name":"b"},{"name":"b"}]`: "Duplicate",
	} {
		wantError(t, spec, cluster.Patch(t.Context(), obj.DeepCopy(), merge(`{"spec":{`+spec+`}}`), client.DryRunAll), want)
	}
}

type tree struct {
	Name     string `json:"name"`
	Children []tree `json:"children"`
}

type colour struct{ name string }

func (c *colour) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &c.name) }

type Sink struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Quantity resource.Quantity
		Port     intstr.IntOrString
		Time     metav1.Time
		Micro    metav1.MicroTime
		GoTime   time.Time
		Duration metav1.Duration
		Nanos    time.Duration
		Raw      runtime.RawExtension
		Message  json.RawMessage
		Number   json.Number
		Any      any
		Anys     []any
		Values   map[string]any
		ByNumber map[int]*bool
		Bytes    []byte
		Array    [2]byte
		Quoted   int `json:",string"`
		Address  netip.Addr
		Colour   colour `enum:"red,green" default:"red"`
		Tree     tree
		Template corev1.PodTemplateSpec
		Stateful *appsv1.StatefulSetSpec
		Service  *corev1.Service
	} `json:"spec"`
	Status struct {
		Conditions []struct {
			Type string `json:"type"`
		} `json:"conditions"`
	} `json:"status"`
}

func TestServerKeepsWhatGoCanHold(t *testing.T) {
	t.Parallel()
	install[Sink](t)
	const fields = `{"spec":{"Quantity":"1.5Gi","Port":"http","Time":"2030-01-01T00:00:00Z","Micro":"2030-01-01T00:00:00.000001Z",
		"GoTime":"2030-01-01T00:00:00+01:00","Duration":"1.5µs","Nanos":5,"Raw":{"a":{"b":1}},"Message":[{"a":1}],"Number":1.5,
		"Any":"x","Anys":[1,null,{"a":2}],"Values":{"a":{"b":[1]}},"ByNumber":{"1":true},"Bytes":"aGk=","Array":[1,2],"Quoted":"7",
		"Address":"192.0.2.1","Colour":"green","Tree":{"name":"a","children":[{"name":"b","children":[{"name":"c"}]}]},
		"Template":{"metadata":{"labels":{"a":"b"},"annotations":{"c":"d"}},"spec":{
			"volumes":[{"name":"v","configMap":{"name":"c"}}],
			"containers":[{"name":"c","resources":{"limits":{"cpu":1}},"livenessProbe":{"httpGet":{"port":80}}}]}}}}`
	must(t, json.Unmarshal([]byte(fields), new(Sink)))
	obj, err := create(t, "Sink", fields)
	must(t, err)
	const status = `{"status":{"gopf":{"op.example.com":"ledger"},"observedGeneration":1,"result":{"deep":[{"a":1}]},
		"conditions":[{"type":"Ready","status":"True","reason":"Done"}]}}`
	must(t, cluster.Status().Patch(t.Context(), obj, merge(status)))
	for key, text := range map[string]string{"spec": fields, "status": status} {
		if want := parse(t, text)[key]; !reflect.DeepEqual(obj.Object[key], want) {
			t.Errorf("the server kept\n%v\nof\n%v", obj.Object[key], want)
		}
	}
}

func TestServerKeepsTheLedgerInEveryFormOfStatus(t *testing.T) {
	t.Parallel()
	type declared struct {
		Gopf               map[string]string  `json:"gopf"`
		Conditions         []metav1.Condition `json:"conditions"`
		ObservedGeneration int64              `json:"observedGeneration"`
	}
	for kind, status := range map[string]reflect.StructField{
		"Untyped":  field[any]("Status", `json:"status"`),
		"Mapped":   field[doc]("Status", `json:"status"`),
		"Declared": field[*declared]("Status", `json:"status"`),
	} {
		crd, err := crdschema.Build(crdschema.Kind{Group: "example.com", Kind: kind, Versions: []crdschema.Version{{Name: "v1", Type: kindWith(status)}}})
		must(t, err)
		must(t, sandbox.InstallCRDs(t.Context(), config, crd))
		obj, err := create(t, kind, `{}`)
		must(t, err)
		const patch = `{"status":{"gopf":{"op.example.com":"ledger"},"result":{"a":1},"conditions":[{"type":"A","status":"True","extra":1}]}}`
		must(t, cluster.Status().Patch(t.Context(), obj, merge(patch)))
		if !reflect.DeepEqual(obj.Object["status"], parse(t, patch)["status"]) {
			t.Errorf("%s: the server kept %v", kind, obj.Object["status"])
		}
	}
}

func TestServerPrintsColumns(t *testing.T) {
	t.Parallel()
	install[Listed](t,
		crdschema.Column{Name: "Count", Path: "spec.count"},
		crdschema.Column{Name: "App", Path: `metadata.labels["app.kubernetes.io/name"]`},
		crdschema.Column{Name: "Odd", Path: `status["a b,[c]"]`})
	obj, err := create(t, "Listed", `{"metadata":{"labels":{"app.kubernetes.io/name":"shop"}},"spec":{"count":2}}`)
	must(t, err)
	must(t, cluster.Status().Patch(t.Context(), obj, merge(`{"status":{"a b,[c]":7,"conditions":[{"type":"Ready","status":"False","reason":"Waiting"}]}}`)))

	body, err := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().
		AbsPath("/apis/example.com/v1/namespaces/default/listeds", obj.GetName()).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context())
	must(t, err)
	var table metav1.Table
	must(t, json.Unmarshal(body, &table))
	var got []string
	for i, column := range table.ColumnDefinitions[1:] {
		got = append(got, fmt.Sprintf("%s:%s=%v", column.Name, column.Type, table.Rows[0].Cells[i+1]))
	}
	if want := "Count:integer=2 App:string=shop Odd:string=7 Ready:string=False Reason:string=Waiting Age:date="; !strings.HasPrefix(strings.Join(got, " "), want) {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestServerServesSeveralVersions(t *testing.T) {
	t.Parallel()
	crd, err := crdschema.Build(crdschema.Kind{
		Group: "example.com", Kind: "Policy", ClusterScoped: true, ShortNames: []string{"pol"}, Categories: []string{"rules"},
		Versions: []crdschema.Version{{Name: "v1beta1", Type: reflect.TypeFor[Listed]()}, {Name: "v1", Type: reflect.TypeFor[*Listed](), Storage: true}},
	})
	must(t, err)
	must(t, sandbox.InstallCRDs(t.Context(), config, crd))
	list, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerResourcesForGroupVersion("example.com/v1beta1")
	must(t, err)
	r := list.APIResources[0]
	if got := fmt.Sprint(r.Name, " ", r.Namespaced, r.ShortNames, r.Categories, crd.Spec.Versions[1].Storage); got != "policies false [pol] [rules] true" {
		t.Errorf("got %s", got)
	}
}

func TestKeepsAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	type Pruned Listed
	crd := build[Pruned](t)
	schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	must(t, json.Unmarshal([]byte(`{
		"closed":{"type":"object","properties":{"a":{"type":"string"}}},
		"open":{"type":"object","x-kubernetes-preserve-unknown-fields":true,"properties":{"closed":{"type":"object"}}},
		"map":{"type":"object","additionalProperties":{"type":"object","properties":{"a":{"type":"string"}}}},
		"loose":{"type":"object","additionalProperties":true},
		"child":{"type":"object","x-kubernetes-embedded-resource":true,"properties":{"a":{"type":"string"}}}}`), &schema.Properties))
	must(t, sandbox.InstallCRDs(t.Context(), config, crd))

	for _, text := range strings.Fields(`unknown closed.a closed.b open.a open.a.b open.closed.a map.k.a map.k.b loose.a loose.a.b
		metadata.labels.a metadata.unknown child.a child.b child.metadata.labels.a child.metadata.unknown`) {
		path, err := fieldpath.Parse(text)
		must(t, err)
		fields := doc{"child": doc{"apiVersion": "v1", "kind": "Pod"}}
		path.Set(fields, "x")
		encoded, err := json.Marshal(fields)
		must(t, err)
		obj, err := create(t, "Pruned", string(encoded))
		must(t, err)
		if _, kept := path.Get(obj.Object); kept != crdschema.Keeps(schema, path) {
			t.Errorf("%s: kept by the server is %t, and Keeps disagrees", path, kept)
		}
	}
}
