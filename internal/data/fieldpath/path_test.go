package fieldpath_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

type (
	path = fieldpath.Path
	doc  = map[string]any
)

func TestParse(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]path{
		`spec.size`: {"spec", "size"},
		`metadata.labels["app.kubernetes.io/name"]`: {"metadata", "labels", "app.kubernetes.io/name"},
		`data['tls.crt'].x`:                         {"data", "tls.crt", "x"},
		`["a"]['b"]']["c\"'"]['\'']`:                {"a", `b"]`, `c"'`, "'"},
		`ports.80.größe`:                            {"ports", "80", "größe"},
		`a[""]["*"]["0"]`:                           {"a", "", "*", "0"},
	} {
		if got, err := fieldpath.Parse(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("Parse(%#q) = %#v, %v; want %#v", text, got, err, want)
		}
	}
}

func TestParseNamesTheFix(t *testing.T) {
	t.Parallel()
	const wholeList = "name the whole list or map, spec.items"
	for text, want := range map[string]string{
		``: "empty", `.spec`: "stray dot", `spec.`: "stray dot", `a..b`: "stray dot", `a.["b"]`: "stray dot",
		`spec.items[0].name`: wholeList, `spec.items[*]`: wholeList, `spec.items[]`: wholeList,
		`spec.items.*`: wholeList, `spec.items[?(@.a=="b")]`: wholeList, `spec.items[-1]`: wholeList,
		`a[b]`: `write ["b"]`, `a[`: "add the ]", `a["b`: `add "]`, `a["b"`: "] is missing",
		`a["b"]c`: "dot is missing", `a["\q"]`: "bad escape", `spec.size `: `spec["size "]`,
	} {
		if _, err := fieldpath.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%#q) = %v; want an error with %q", text, err, want)
		}
	}
}

func TestString(t *testing.T) {
	t.Parallel()
	for want, p := range map[string]path{"": nil, "spec.size": {"spec", "size"}, `data["tls.crt"].x`: {"data", "tls.crt", "x"}} {
		if got := p.String(); got != want {
			t.Errorf("got %#q, want %#q", got, want)
		}
	}
}

func TestRelations(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		p, other         path
		within, overlaps bool
	}{
		{path{"a", "b"}, path{"a"}, true, true},
		{path{"a"}, path{"a"}, true, true},
		{path{"a"}, path{"a", "b"}, false, true},
		{path{"ab"}, path{"a"}, false, false},
		{path{"a"}, nil, true, true},
	} {
		if c.p.Within(c.other) != c.within || c.p.Overlaps(c.other) != c.overlaps {
			t.Errorf("%s and %s: want within %t, overlaps %t", c.p, c.other, c.within, c.overlaps)
		}
	}
}

func TestChildSharesNothing(t *testing.T) {
	t.Parallel()
	parent := append(make(path, 0, 8), "a")
	first, second := parent.Child("b"), parent.Child("c")
	second[0] = "z"
	if first.String() != "a.b" || parent.String() != "a" {
		t.Errorf("first is %s and parent is %s", first, parent)
	}
}

func TestGetSetDelete(t *testing.T) {
	t.Parallel()
	d := doc{"scalar": 1, "nilMap": doc(nil), "null": nil, "map": doc{"keep": 1, "drop": 2}}
	if _, found := (path{"null"}).Get(d); !found {
		t.Error("a null was not found")
	}
	if _, found := (path{"scalar", "x"}).Get(d); found {
		t.Error("a field was found in a scalar")
	}
	for _, parent := range []string{"scalar", "nilMap", "new", "map"} {
		path{parent, "x"}.Set(d, 3)
	}
	path{}.Set(d, 3)
	for _, p := range []path{{"map", "drop"}, {"map", "keep", "x"}, {"absent", "x"}, {"null"}, {}} {
		p.Delete(d)
	}
	want := doc{"scalar": doc{"x": 3}, "nilMap": doc{"x": 3}, "new": doc{"x": 3}, "map": doc{"keep": 1, "x": 3}}
	if !reflect.DeepEqual(d, want) {
		t.Errorf("got %v, want %v", d, want)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("spec.size", "tls.crt")
	f.Add(`a['b\'']["\xff"]`, "\xff\n\"\\")
	f.Add("*", "")
	f.Fuzz(func(t *testing.T, a, b string) {
		paths := []path{{a}, {a, b}}
		if parsed, err := fieldpath.Parse(a); err == nil {
			paths = append(paths, parsed)
		}
		for _, p := range paths {
			if back, err := fieldpath.Parse(p.String()); err != nil || !slices.Equal(back, p) {
				t.Errorf("%#v prints as %#q, which reads as %#v, %v", p, p.String(), back, err)
			}
		}
	})
}
