package helm

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func TestOverridesAreReadAsSetString(t *testing.T) {
	spec := map[string]any{"a": map[string]any{"kept": true}, "list": []any{"x", "y"}, "scalar": "s"}
	for _, c := range []struct{ path, text, key, want string }{
		{"a.b", "2", "a", `{"b":"2","kept":true}`},
		{"scalar.b", "", "scalar", `{"b":""}`},
		{"list[1].name", "n", "list", `[null,{"name":"n"}]`},
		{`b.example\.com/x\=`, `p\,q`, "b", `{"example.com/x=":"p,q"}`},
		{"b", `{p,q\,r,}`, "b", `["p","q,r",""]`},
		{"b", `p\q,r`, "b", `"p\\q,r"`},
	} {
		overrides := map[string]any{}
		if err := override(overrides, c.path, c.text); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(withOverrides(spec, overrides)[c.key]); string(got) != c.want {
			t.Errorf("%s=%s gives %s, want %s", c.path, c.text, got, c.want)
		}
	}
	if got, _ := json.Marshal(spec); string(got) != `{"a":{"kept":true},"list":["x","y"],"scalar":"s"}` {
		t.Errorf("the spec has become %s", got)
	}
}

func TestWholeNumbersPastTheLimitAreRefused(t *testing.T) {
	numbers := slices.Repeat([]any{int64(1)}, 1000)
	if _, err := valueFlags(t.TempDir(), map[string]any{strings.Repeat("k", 1000): numbers}); err == nil || !strings.Contains(err.Error(), "more than the limit") {
		t.Errorf("got %v", err)
	}
}

func TestManifestsAreComparedByTheirObjects(t *testing.T) {
	const one, two = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n", "apiVersion: v1\nkind: Secret\nmetadata: {name: b}\n"
	for other, want := range map[string]bool{"# Source: x\n" + two + "\n\n---\n" + one: true, one: false, one + "---\n" + two + "type: t": false, "[": false} {
		if got := sameObjects(one+"---\n"+two, other); got != want {
			t.Errorf("%q: got %t", other, got)
		}
	}
}
