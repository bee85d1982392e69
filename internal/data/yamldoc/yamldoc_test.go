package yamldoc_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gopf-dev/gopf/internal/data/yamldoc"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestDocuments(t *testing.T) {
	t.Parallel()
	const (
		clean = "a: é\n---\nb: |\n  x\n  ---\n  # y\n"
		want  = `{"a":"é"} {"b":"x\n---\n# y\n"}`
	)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, tc := range map[string]struct{ in, want string }{
		"clean":             {clean, want},
		"CRLF and BOM":      {"\ufeff" + crlf, want},
		"UTF-16 LE":         {inUTF16(binary.LittleEndian, crlf), want},
		"UTF-16 BE":         {inUTF16(binary.BigEndian, clean), want},
		"joined files":      {"\ufeffa: 1\n\ufeff---\nb: 2", `{"a":1} {"b":2}`},
		"empty documents":   {"# top\n---\n---\n\n# none\n--- # note\na: 1\n...\n---\nnull\n---", `{"a":1}`},
		"nothing":           {"", ""},
		"directive":         {"%YAML 1.2\n---\na: 1\n", `{"a":1}`},
		"value on a marker": {"--- {a: 1}\n--- [2]\n", `{"a":1} [2]`},
		"not a marker":      {"---a: 1\n", `{"---a":1}`},
		"merge keys":        {"a: &x {k: 1}\nb: {<<: *x, k: 2}\n", `{"a":{"k":1},"b":{"k":2}}`},
		"kubectl's values":  {"a: yes\nb: 2026-01-02\n80: 9007199254740993\n", `{"80":9007199254740993,"a":true,"b":"2026-01-02"}`},
		"JSON stream":       {"\ufeff\t{\"a\":\"\\ud83d\\ude00\\/\"}\r\n{\"b\":2}", `{"a":"\ud83d\ude00\/"} {"b":2}`},
		"JSON and YAML":     {"# c\n{\"a\":1}\n---\nb: 2\n", `{"a":1} {"b":2}`},
	} {
		docs, err := yamldoc.Documents([]byte(tc.in))
		if got := string(bytes.Join(docs, []byte(" "))); err != nil || got != tc.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tc.want)
		}
	}
}

func TestObjectsExpandsLists(t *testing.T) {
	t.Parallel()
	objects, err := yamldoc.Objects([]byte(`
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: a, generation: 9007199254740993}}
- {apiVersion: v1, kind: PodList, items: [{metadata: {name: b}}]}
---
{apiVersion: v1, kind: List, items: null}
---
{apiVersion: example.com/v1, kind: AllowList, metadata: {name: c}, items: [x]}
`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, obj := range objects {
		got = append(got, obj.GetKind()+"/"+obj.GetName())
	}
	if want := []string{"Secret/a", "Pod/b", "AllowList/c"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if got := objects[0].GetGeneration(); got != 9007199254740993 {
		t.Errorf("a large integer became %d", got)
	}
}

func TestErrorsNameDocumentAndLine(t *testing.T) {
	t.Parallel()
	const first = "---\napiVersion: v1\nkind: Pod\n---\n# second\n"
	for name, tc := range map[string]struct{ second, want string }{
		"syntax":            {"a: 1\nb: c: d\n", "(from line 6): yaml: line 7"},
		"forgotten marker":  {"kind: A\nkind: B\n", `line 7: mapping key "kind" already defined at line 6`},
		"repeated JSON key": {`{"a":1,"a":2}`, `(from line 6): duplicate field "a"`},
		"trailing text":     {"{a: 1}\n{b: 2}\n", "text follows the end"},
		"cut JSON":          {"{\"a\":\n1,\n", "(from line 6): yaml: line"},
		"no kind":           {"apiVersion: v1\n", "(from line 6): not a Kubernetes object: kind is missing"},
		"scalar":            {"hello\n", "expected a mapping"},
		"bad item":          {"{apiVersion: v1, kind: List, items: [{kind: Pod}]}", "items[0]: not a Kubernetes object: apiVersion"},
		"bad items":         {"{apiVersion: v1, kind: List, items: 3}", "must be a sequence"},
	} {
		_, err := yamldoc.Objects([]byte(first + tc.second))
		if err == nil || !strings.HasPrefix(err.Error(), "document 2 ") || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want document 2 and %q", name, err, tc.want)
		}
	}
	for in, want := range map[string]string{
		"a: 1\nb: caf\xe9\n": "line 2 is not UTF-8",
		"a\x00:\x00":         "line 1 is not UTF-8",
		"\xff\xfea\x00:":     "cut short",
		"{\"apiVersion\":\"v1\",\n\"kind\":\"Pod\"}\n\n{}": "document 2 (from line 4)",
	} {
		if _, err := yamldoc.Objects([]byte(in)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", in, err, want)
		}
	}
}
