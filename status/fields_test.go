package status_test

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/gopf-dev/gopf/status"
)

type doc = map[string]any

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func parse(t *testing.T, text string) status.Fields {
	t.Helper()
	var fields doc
	must(t, utiljson.Unmarshal([]byte(text), &fields))
	return fields
}

func wantFields(t *testing.T, got status.Fields, want string) {
	t.Helper()
	if !reflect.DeepEqual(got, parse(t, want)) {
		t.Errorf("got %v, want %s", got, want)
	}
}

type panicky struct{}

func (panicky) MarshalJSON() ([]byte, error) { panic("boom") }

func TestSetResult(t *testing.T) {
	t.Parallel()
	const start = `{"a":{"old":1},"b":2}`
	for _, c := range []struct {
		result     any
		path, want string
	}{
		{struct{ N uint8 }{3}, "a", `{"a":{"N":3},"b":2}`},
		{[]string{"x"}, "a new", `{"a":{"old":1,"new":["x"]},"b":2}`},
		{int64(math.MaxInt64), "b c", `{"a":{"old":1},"b":{"c":9223372036854775807}}`},
		{doc{"x": nil, "y": []any{nil, doc{"z": nil}}}, "a", `{"a":{"y":[null,{}]},"b":2}`},
		{doc{"a": doc{"new": 0.5, "null": nil}}, "", `{"a":{"new":0.5},"b":2}`},
		{doc{"a": nil}, "", `{"b":2}`},
		{false, "b", `{"a":{"old":1},"b":false}`},
		{nil, "a", start},
		{(*panicky)(nil), "a", start},
		{doc(nil), "", start},
		{json.RawMessage("null"), "a", start},
	} {
		before := parse(t, start)
		fields := maps.Clone(before)
		must(t, fields.SetResult(c.result, strings.Fields(c.path)...))
		wantFields(t, fields, c.want)
		wantFields(t, before, start)
	}
}

func TestSetResultCopies(t *testing.T) {
	t.Parallel()
	list, fields := []any{"x"}, status.Fields{}
	must(t, fields.SetResult(doc{"list": list}))
	list[0] = "changed"
	wantFields(t, fields, `{"list":["x"]}`)
}

func TestSetResultRefuses(t *testing.T) {
	t.Parallel()
	cycle := doc{}
	cycle["self"] = cycle
	for want, result := range map[string]any{
		"boom": doc{"a": 2, "b": panicky{}}, "NaN": math.NaN(), "chan": make(chan int), "cycle": cycle, "under a key": "text",
	} {
		fields := parse(t, `{"a":1}`)
		if err := fields.SetResult(result); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		wantFields(t, fields, `{"a":1}`)
	}
	if status.Fields(nil).SetResult(1, "a") == nil {
		t.Error("nil Fields took a result")
	}
}

func TestSetCondition(t *testing.T) {
	t.Parallel()
	const others = `{"conditions":[{"type":"Other","odd":[1]},"junk",`
	const first = others + `{"type":"Ready","status":"True","severity":"low","lastTransitionTime":"2020-01-01T00:00:00Z"}]}`
	before := parse(t, first)
	fields := maps.Clone(before)

	must(t, fields.SetCondition(metav1.Condition{Type: "Ready", Status: "True", Message: "fine"}, 4, noon))
	wantFields(t, fields, others+`{"type":"Ready","status":"True","severity":"low","lastTransitionTime":"2020-01-01T00:00:00Z",
		"reason":"Unspecified","message":"fine","observedGeneration":4}]}`)
	wantFields(t, before, first)

	for _, conditionType := range []string{"Ready", "example.com/New"} {
		want := metav1.Condition{Type: conditionType, Status: "False", Reason: "Down", ObservedGeneration: 2}
		must(t, fields.SetCondition(want, 4, noon.In(time.FixedZone("", 3600))))
		want.LastTransitionTime = metav1.NewTime(noon)
		if got, found := fields.Condition(conditionType); !found || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if got, found := fields.Condition("Absent"); found {
		t.Errorf("found %+v", got)
	}
}

func TestLongMessagesStayValidText(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"", "a", "ab", "a\xff"} {
		fields := status.Fields{}
		must(t, fields.SetCondition(metav1.Condition{Type: "Ready", Status: "False", Message: prefix + strings.Repeat("€", 5000)}, 1, noon))
		got, _ := fields.Condition("Ready")
		if len(got.Message) > 4096 || !utf8.ValidString(got.Message) || !strings.HasSuffix(got.Message, "€...") {
			t.Errorf("prefix %q gives %d bytes: %.20q", prefix, len(got.Message), got.Message)
		}
	}
}

func TestSetConditionRefuses(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]metav1.Condition{
		`like "Ready"`:     {Status: "True"},
		`use "True"`:       {Type: "Ready", Status: "true"},
		"CamelCase":        {Type: "Ready", Status: "True", Reason: "all good"},
		"holds a string, ": {Type: "Ready", Status: "True"},
	} {
		fields := status.Fields{"conditions": "mine"}
		if err := fields.SetCondition(c, 1, noon); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		wantFields(t, fields, `{"conditions":"mine"}`)
	}
}

func TestDiff(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{`{"a":1,"l":[{"n":2}]}`, `{"a":1.0,"l":[{"n":2.0}]}`, `null`},
		{`{"a":{"x":1,"y":2},"b":1}`, `{"a":{"x":1,"z":3}}`, `{"a":{"y":null,"z":3},"b":null}`},
		{`{"a":9007199254740993}`, `{"a":9007199254740992.0}`, `{"a":9007199254740992.0}`},
		{`{"a":1,"b":{"x":1}}`, `{"a":{},"b":{}}`, `{"a":{},"b":{"x":null}}`},
		{`{"a":1,"b":null}`, `{"a":null,"b":null,"c":null}`, `{"a":null}`},
		{`null`, `{}`, `null`},
	} {
		wantFields(t, status.Diff(parse(t, c[0]), parse(t, c[1])), c[2])
	}
	if status.Diff(doc{"a": []string{"x"}}, doc{"a": []string{"y"}}) == nil {
		t.Error("values of a foreign type counted as equal")
	}
}

func documents(depth int) *rapid.Generator[doc] {
	values := rapid.SampledFrom([]any{int64(0), int64(1), 0.5, "", "x", true, []any{}, []any{doc{"a": "x"}}})
	if depth > 0 {
		values = rapid.OneOf(values, documents(depth-1).AsAny())
	}
	return rapid.MapOfN(rapid.SampledFrom([]string{"a", "b", "c"}), values, 0, 3)
}

func TestDiffIsAMergePatch(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		encode := func(d doc) []byte {
			encoded, err := json.Marshal(d)
			if err != nil {
				t.Fatal(err)
			}
			return encoded
		}
		before, after := documents(2).Draw(t, "before"), documents(2).Draw(t, "after")
		patch := status.Diff(before, after)
		if (patch == nil) != reflect.DeepEqual(before, after) {
			t.Fatalf("the patch is %v", patch)
		}
		if patch == nil {
			return
		}
		if got, err := jsonpatch.MergePatch(encode(before), encode(patch)); err != nil || !jsonpatch.Equal(got, encode(after)) {
			t.Fatalf("the patch %v gives %s, %v", patch, got, err)
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
