package adapt

import (
	"errors"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type named struct {
	Kind string `json:"kind"`
}

type watch struct {
	named
	Inner *struct {
		Size  int             `json:"size"`
		Every metav1.Duration `json:"every"`
	} `json:"inner"`
	Parts  []named           `json:"parts"`
	Labels map[string]string `json:"labels"`
}

func readAll(text string, decode func(any) (watch, error)) (all []watch, _ error) {
	documents, err := Documents("w.yaml", []byte(text))
	for _, document := range documents {
		w, problem := decode(document.Value)
		all, err = append(all, w), errors.Join(err, document.Locate(problem))
	}
	return all, err
}

func TestFilesAreReadAsSaved(t *testing.T) {
	got, err := readAll("\ufeff# note\r\n---\r\n---\r\nkind: A\r\n---\r\n# nothing\r\n---\r\n{\"kind\": \"B\"}\r\n", Decode[watch])
	if want := []watch{{named: named{"A"}}, {named: named{"B"}}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestMistakesNameTheFileTheLineAndTheKey(t *testing.T) {
	const unknown = ": it is misspelled or not supported, so correct or remove it"
	for text, want := range map[string]string{
		"# note\r\ninner:\r\n  colour: red":      "w.yaml: line 3: inner.colour" + unknown,
		"Kind: A":                                "w.yaml: line 1: Kind" + unknown,
		"kind: A\n---\n\nother: 1":               "w.yaml: line 4: other" + unknown,
		"inner: {size: big}\nparts: 1":           "w.yaml: line 1: inner.size: it must be a whole number, and in range\nw.yaml: line 2: parts: it must be a list",
		"inner:\n  every: 1y":                    `w.yaml: line 2: inner.every: time: unknown unit "y" in duration "1y"`,
		"parts:\n- kind: A\n- kind: [B]":         "w.yaml: line 3: parts[1].kind: it must be text, in quotes if it looks like anything else",
		"{}\n{\n\"labels\": {\n\"a.b\": 1}}":     "w.yaml: line 4: labels.a.b: it must be text, in quotes if it looks like anything else",
		"- kind: A":                              "w.yaml: line 1: it must be a map of keys and values",
		"parts: [&p {size: 1}]\ninner: *p\nx: 1": "w.yaml: line 1: parts[0].size" + unknown + "\nw.yaml: line 3: x" + unknown,
	} {
		if _, err := readAll(text, Decode[watch]); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestLooseDecodingTakesScalarsForText(t *testing.T) {
	got, err := readAll("{Kind: 7, labels: {a: true, b: 1200000, c: 1.50, d: }}", DecodeLoosely[watch])
	want := []watch{{named: named{"7"}, Labels: map[string]string{"a": "true", "b": "1200000", "c": "1.5", "d": ""}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}
