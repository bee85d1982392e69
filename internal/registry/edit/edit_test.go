package edit_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/registry/edit"
)

type stage struct {
	Name    string             `json:"name"`
	Image   string             `json:"image,omitempty"`
	Note    string             `json:"note,omitempty"`
	Enabled bool               `json:"enabled,omitempty"`
	Count   int                `json:"count,omitempty"`
	Timeout *metav1.Duration   `json:"timeout,omitempty"`
	CPU     *resource.Quantity `json:"cpu,omitempty"`
	At      *metav1.Time       `json:"at,omitempty"`
	Steps   []stage            `json:"steps,omitempty"`
}

type user struct {
	Name string `json:"name"`
}

type container struct {
	Image string `json:"image"`
}

type port struct {
	Port   int `json:"port"`
	Target int `json:"target,omitempty"`
	Weight int `json:"weight,omitempty"`
}

// sorted decodes itself into another order than the stored one.
type sorted []user

func (s *sorted) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, (*[]user)(s))
	slices.SortFunc(*s, func(a, b user) int { return strings.Compare(a.Name, b.Name) })
	return err
}

// shorthand may be written as just its name.
type shorthand stage

func (s *shorthand) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &s.Name)
	}
	return json.Unmarshal(data, (*stage)(s))
}

type spec struct {
	stage
	Done       []stage           `json:"done,omitempty"`
	ByName     map[string]stage  `json:"byName,omitempty"`
	Main       *stage            `json:"main,omitempty"`
	Backup     *stage            `json:"backup,omitempty"`
	Value      port              `json:"value,omitzero"`
	Users      []user            `json:"users,omitempty"`
	Containers []container       `json:"containers,omitempty"`
	Ports      []port            `json:"ports,omitempty"`
	Keyed      []port            `json:"keyed,omitempty" listMapKeys:"port"`
	Pointers   []*port           `json:"pointers,omitempty"`
	Grid       [][]stage         `json:"grid,omitempty"`
	Waits      []metav1.Duration `json:"waits,omitempty"`
	Sorted     sorted            `json:"sorted,omitempty"`
	Short      *shorthand        `json:"short,omitempty"`
	Free       map[string]any    `json:"free,omitempty"`
}

type withSpec[S any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              S `json:"spec"`
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func doc(t testing.TB, text string) jsondoc.Doc {
	t.Helper()
	return jsondoc.Parse(jsondoc.Text(parse[jsondoc.Doc](t, text)))
}

// codec is for a kind whose spec has a schema, or for one with no known schema if that is "".
func codec[T any](t testing.TB, specSchema string) *registry.Codec {
	if specSchema == "" {
		return registry.CodecFor[T]()
	}
	schema := parse[*apiextensionsv1.JSONSchemaProps](t, "properties: {spec: "+specSchema+"}")
	return registry.CodecFor[T]().WithSchema(func() *apiextensionsv1.JSONSchemaProps { return schema })
}

func edited[T any](stored jsondoc.Doc, codec *registry.Codec, change func(*T)) (jsondoc.Doc, error) {
	patch, err := edit.Patch(stored, codec, func(decoded any) { change(decoded.(*T)) })
	return jsondoc.Merge(stored, patch), err
}

const refused = "refused"

func TestOnlyWhatTheFunctionChangedIsDifferent(t *testing.T) {
	const (
		spelled  = `{name: a, enabled: false, count: 0, note: "", steps: [], timeout: 1h, cpu: "0.5", at: "2026-01-01T01:00:00+01:00", x: null}`
		twoSteps = "steps: [{name: a, image: i, x: 1}, {name: b, image: i, x: 2}]"
		twoUsers = "users: [{name: a, x: 1}, {name: b, x: 2}]"
		twoByKey = "byName: {a: {name: a, x: 1}, b: {name: b, x: 2}}"
	)
	for name, row := range map[string]struct {
		stored string
		change func(*spec)
		want   string
	}{
		"nothing": {"steps: [" + spelled + "]", func(*spec) {}, "steps: [" + spelled + "]"},
		"append":  {"steps: [" + spelled + "]", func(s *spec) { s.Steps = append(s.Steps, stage{Name: "b"}) }, "steps: [" + spelled + ", {name: b}]"},
		"a field of an item": {"steps: [" + spelled + "]", func(s *spec) { s.Steps[0].Image = "i" },
			"steps: [" + strings.Replace(spelled, "{", "{image: i, ", 1) + "]"},
		"the same duration": {"timeout: 60m", func(s *spec) { s.Timeout = &metav1.Duration{Duration: time.Hour} }, "timeout: 60m"},
		"a list of durations": {"waits: [1h, 90s]", func(s *spec) { s.Waits = append(s.Waits[1:], metav1.Duration{Duration: time.Minute}) },
			"waits: [90s, 1m0s]"},
		"an absent field that is not omitted": {"steps: [{count: 1}]", func(s *spec) { s.Steps[0].Count++ }, "steps: [{count: 2}]"},
		"a key in another case":               {"steps: [{Name: a, Count: 1}]", func(s *spec) { s.Steps[0].Count++ }, "steps: [{Name: a, Count: 2}]"},

		"reverse and change": {twoSteps, func(s *spec) { slices.Reverse(s.Steps); s.Steps[0].Count = 1 },
			"steps: [{name: b, image: i, count: 1, x: 2}, {name: a, image: i, x: 1}]"},
		"rename and prepend": {twoSteps, func(s *spec) { s.Steps[1].Name = "c"; s.Steps = append([]stage{{Name: "d"}}, s.Steps...) },
			"steps: [{name: d}, {name: a, image: i, x: 1}, {name: c, image: i, x: 2}]"},
		"remove the last and append its like": {twoSteps, func(s *spec) { s.Steps = append(s.Steps[:1], stage{Name: "c", Image: "i"}) },
			"steps: [{name: a, image: i, x: 1}, {name: c, image: i}]"},
		"replace the first": {twoSteps, func(s *spec) { s.Steps[0] = stage{Name: "c", Image: s.Steps[0].Image} },
			"steps: [{name: c, image: i}, {name: b, image: i, x: 2}]"},
		"build anew with the same names": {twoSteps, func(s *spec) { s.Steps = []stage{{Name: "b"}, {Name: "c"}} }, "steps: [{name: b, x: 2}, {name: c}]"},
		"a copy is new": {"steps: [{name: a, x: 1}]", func(s *spec) { s.Steps = slices.Insert(s.Steps, 0, s.Steps[0]); s.Steps[0].Name = "b" },
			"steps: [{name: b}, {name: a, x: 1}]"},
		"remove one of two that look alike": {"users: [{name: a, x: 1}, {name: a, x: 2}]", func(s *spec) { s.Users = slices.Delete(s.Users, 0, 1) },
			"users: [{name: a, x: 2}]"},
		"change and move to another list": {twoSteps, func(s *spec) { s.Steps[0].Count = 1; s.Done, s.Steps = s.Steps[:1], s.Steps[1:] },
			"{done: [{name: a, image: i, count: 1, x: 1}], steps: [{name: b, image: i, x: 2}]}"},
		"move to another field": {"main: " + spelled, func(s *spec) { s.Main, s.Backup = nil, s.Main }, "backup: " + strings.Replace(spelled, ", x: null", "", 1)},
		"lists in a list": {"grid: [[{name: a, x: 1}], [{name: b, x: 2}]]", func(s *spec) { slices.Reverse(s.Grid); s.Grid[0][0].Count = 1 },
			"grid: [[{name: b, count: 1, x: 2}], [{name: a, x: 1}]]"},

		"rename the only field": {twoUsers, func(s *spec) { s.Users[0].Name = "c"; s.Users = append([]user{{"d"}}, s.Users...) },
			"users: [{name: d}, {name: c, x: 1}, {name: b, x: 2}]"},
		"remove the first and append":       {twoUsers, func(s *spec) { s.Users = append(slices.Delete(s.Users, 0, 1), user{"c"}) }, "users: [{name: b, x: 2}, {name: c}]"},
		"a new list":                        {twoUsers, func(s *spec) { s.Users = []user{{"c"}, {"d"}} }, "users: [{name: c}, {name: d}]"},
		"a renamed or a replaced last item": {twoUsers, func(s *spec) { s.Users = append(s.Users[:1], user{"c"}) }, refused},
		"numbers that all move up":          {"ports: [{port: 1, x: 1}, {port: 2, x: 2}]", func(s *spec) { s.Ports[0].Port++; s.Ports[1].Port++ }, refused},
		"the same with nothing to lose":     {"users: [{name: a}]", func(s *spec) { s.Users[0].Name = "c" }, "users: [{name: c}]"},
		"change the only field of every item": {"containers: [{image: a, x: 1}, {image: b, x: 2}]", func(s *spec) { s.Containers[0].Image += "2"; s.Containers[1].Image += "2" },
			"containers: [{image: a2, x: 1}, {image: b2, x: 2}]"},
		"shift and change the only field": {"containers: [{image: a, x: 1}, {image: b, x: 2}]",
			func(s *spec) { s.Containers = slices.Delete(s.Containers, 0, 1); s.Containers[0].Image += "2" }, refused},
		"similar numbers": {"ports: [{port: 1, target: 2, weight: 3, x: 1}, {port: 4, target: 5, weight: 6, x: 2}]",
			func(s *spec) { s.Ports = []port{{4, 5, 7}} }, "ports: [{port: 4, target: 5, weight: 7, x: 2}]"},
		"equal numbers stay in order": {"ports: [{port: 1, x: 1}, {port: 1, x: 2}]", func(s *spec) { s.Ports = append([]port{{Port: 2}}, s.Ports...) },
			"ports: [{port: 2}, {port: 1, x: 1}, {port: 1, x: 2}]"},
		"listMapKeys": {"keyed: [{port: 1, target: 2, x: 1}, {port: 3, target: 4, x: 2}]", func(s *spec) { s.Keyed = []port{{3, 2, 9}} },
			"keyed: [{port: 3, target: 2, weight: 9, x: 2}]"},
		"pointers": {"pointers: [{port: 1, x: 1}, {port: 2, x: 2}]", func(s *spec) { s.Pointers[0].Port++; s.Pointers[1].Port++ },
			"pointers: [{port: 2, x: 1}, {port: 3, x: 2}]"},

		"delete an entry": {twoByKey, func(s *spec) { delete(s.ByName, "a") }, "byName: {b: {name: b, x: 2}}"},
		"swap entries":    {twoByKey, func(s *spec) { s.ByName["a"], s.ByName["b"] = s.ByName["b"], s.ByName["a"] }, "byName: {a: {name: b, x: 2}, b: {name: a, x: 1}}"},
		"rename an entry": {twoByKey, func(s *spec) { s.ByName["c"] = s.ByName["a"]; delete(s.ByName, "a") }, "byName: {c: {name: a, x: 1}, b: {name: b, x: 2}}"},
		"a nil pointer":   {"main: {name: a, x: 1}", func(s *spec) { s.Main = nil }, "{}"},
		"a zeroed struct": {"value: {port: 1, x: 1}", func(s *spec) { s.Value = port{} }, "value: {port: 0, x: 1}"},
		"a list that sorts itself": {"sorted: [{name: b, x: 2}, {name: a, x: 1}]", func(s *spec) { s.Sorted = append(s.Sorted, user{"c"}) },
			"sorted: [{name: a, x: 1}, {name: b, x: 2}, {name: c}]"},
		"a shorthand left alone": {"short: a", func(s *spec) { s.Count = 1 }, "{short: a, count: 1}"},
		"a changed shorthand":    {"short: a", func(s *spec) { s.Short.Count = 1 }, "short: {name: a, count: 1}"},
		"free-form values": {"free: {list: [9007199254740993, {a: null}]}", func(s *spec) { s.Free["list"] = append(s.Free["list"].([]any), 1) },
			"free: {list: [9007199254740993, {a: null}, 1]}"},
	} {
		t.Run(name, func(t *testing.T) {
			stored := jsondoc.Doc{"spec": doc(t, row.stored)}
			got, err := edited(stored, codec[withSpec[spec]](t, ""), func(o *withSpec[spec]) { row.change(&o.Spec) })
			if !jsondoc.Equal(stored["spec"], doc(t, row.stored)) {
				t.Errorf("the stored object was changed to %s", jsondoc.Text(stored))
			}
			if row.want == refused {
				if err == nil || !strings.Contains(err.Error(), "changed or replaced: add them to the type") {
					t.Fatalf("got %s and the error %v, want a refusal", jsondoc.Text(got), err)
				}
				return
			}
			if want := (jsondoc.Doc{"spec": doc(t, row.want)}); err != nil || !jsondoc.Equal(got, want) {
				t.Errorf("got  %s, %v\nwant %s", jsondoc.Text(got), err, jsondoc.Text(want))
			}
		})
	}
}

func TestAZeroIsWrittenWhereAbsenceWouldMeanSomethingElse(t *testing.T) {
	const set = "{name: a, enabled: true, count: 3, image: i, timeout: 1h, steps: [{name: b}]}"
	for fields, want := range map[string]string{
		"":   "{name: a, enabled: false, count: 0}",
		"{}": "{name: a}",
		"{required: [count], properties: {count: {}, enabled: {}}}":                                                            "{name: a, count: 0}",
		"{properties: {enabled: {default: true}, image: {default: i}, timeout: {default: 1h}, steps: {default: [{name: b}]}}}": `{name: a, enabled: false, image: "", steps: []}`,
	} {
		schema := ""
		if fields != "" {
			schema = "{properties: {main: " + fields + ", done: {items: " + fields + "}, byName: {additionalProperties: " + fields + "}}}"
		}
		everywhere := func(item string) jsondoc.Doc {
			return doc(t, "spec: {main: "+item+", done: ["+item+"], byName: {a: "+item+"}}")
		}
		got, err := edited(everywhere(set), codec[withSpec[spec]](t, schema), func(o *withSpec[spec]) {
			*o.Spec.Main, o.Spec.Done[0], o.Spec.ByName["a"] = stage{Name: "a"}, stage{Name: "a"}, stage{Name: "a"}
		})
		if err != nil || !jsondoc.Equal(got, everywhere(want)) {
			t.Errorf("with the schema %q: got %s, %v; want %s in each place", fields, jsondoc.Text(got), err, want)
		}
	}
}

func TestANilStatusKeepsWhatOthersPutThere(t *testing.T) {
	type object struct {
		Status *user `json:"status,omitempty"`
	}
	got, err := edited(doc(t, "status: {name: a, theirs: 1}"), codec[object](t, ""), func(o *object) { o.Status = nil })
	if want := `{"status":{"theirs":1}}`; err != nil || jsondoc.Text(got) != want {
		t.Errorf("got %s, %v; want %s", jsondoc.Text(got), err, want)
	}
}

func TestUnstructuredObjectsAreTakenAsTheyAre(t *testing.T) {
	stored := doc(t, "{apiVersion: v1, kind: A, spec: {gone: true, list: [{a: 1, b: null}, {a: 2, c: 0}]}}")
	got, err := edited(stored, codec[unstructured.Unstructured](t, ""), func(o *unstructured.Unstructured) {
		spec := jsondoc.Child(o.Object, "spec")
		delete(spec, "gone")
		delete(spec["list"].([]any)[1].(jsondoc.Doc), "c")
	})
	if want := `{"list":[{"a":1,"b":null},{"a":2}]}`; err != nil || jsondoc.Text(got["spec"]) != want {
		t.Errorf("got %s, %v; want %s", jsondoc.Text(got["spec"]), err, want)
	}
}
