package managed_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gopf-dev/gopf/internal/children/managed"
	"github.com/gopf-dev/gopf/internal/children/manifest"
	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/testenv/growth"
)

// setOf is the set of one who wrote all of a value. Lists have the keys name and zone.
func setOf(value any) jsondoc.Doc {
	set := jsondoc.Doc{}
	switch value := value.(type) {
	case jsondoc.Doc:
		for key, field := range value {
			set["f:"+key] = setOf(field)
		}
	case []any:
		for _, item := range value {
			if fields, isObject := item.(jsondoc.Doc); !isObject {
				set["v:"+jsondoc.Text(item)] = jsondoc.Doc{}
			} else if fields["name"] != nil {
				set["k:"+jsondoc.Text(jsondoc.Doc{"name": fields["name"], "zone": "any"})] = setOf(item)
			}
		}
	}
	return set
}

func list(size int, format string) string {
	items := make([]string, size)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return `{"a":[` + strings.Join(items, ",") + "]}"
}

// The server has filled in the zones of the stored object, whose value is 2.
func shapes() map[string]func(size int, value string) string {
	zone := map[string]string{"2": `,"zone":"any"`}
	all := map[string]func(int, string) string{
		"keyed items":   func(size int, v string) string { return list(size, `{"name":"n%d","v":`+v+zone[v]+"}") },
		"renamed items": func(size int, v string) string { return list(size, `{"name":"`+v+`-%d","v":`+v+zone[v]+"}") },
		"values":        func(size int, v string) string { return list(size, `"`+v+`-%d"`) },
		"deep keyed lists": func(size int, v string) string {
			return `{"a":` + growth.Nested(size/2, `[{"name":"n"`+zone[v]+`,"a":`, v, "}]") + "}"
		},
	}
	for name, shape := range growth.Shapes {
		all[name] = shape
	}
	return all
}

func TestLookingForDriftGrowsWithTheChild(t *testing.T) {
	for name, shape := range shapes() {
		growth.Linear(t, name, 150, func(size int) func() {
			declared, stored := jsondoc.Parse(`{"spec":`+shape(size, "1")+"}"), jsondoc.Parse(`{"spec":`+shape(size, "2")+"}")
			ours := managed.Set(jsondoc.Text(setOf(declared)))
			text := jsondoc.Text(jsondoc.Merge(stored, jsondoc.Doc{"metadata": jsondoc.Doc{"managedFields": []any{
				jsondoc.Doc{"manager": "person", "operation": "Update", "fieldsV1": setOf(stored)},
			}}}))
			return func() {
				if ours.Lost(declared, stored).Count > 0 && name != "deep lists" {
					t.Errorf("%s: a field in our set is lost", name)
				}
				if managed.Set("").Lost(declared, nil).Count == 0 || manifest.Differences(declared, stored).Count == 0 {
					t.Errorf("%s: no drift is found", name)
				}
				live := managed.Parse("operator", text)
				live.Misordered(declared)
				live.Contradictions(declared)
				live.Derived(declared)
				live.Filled(declared)
				live.Renamed(declared, declared)
				live.MergePatch(declared, false)
				manifest.DropKeys(declared, func(string, any) bool { return false })
				if found, err := live.Conflicts(declared, func(jsondoc.Doc) ([]string, error) { return []string{"spec.a"}, nil }); len(found) > 0 || err != nil {
					t.Errorf("%s: a hopeless search gives %v, %v", name, managed.Paths(found), err)
				}
			}
		})
	}
}

type branch struct {
	Replicas int     `json:"replicas"`
	Next     *branch `json:"next,omitempty"`
}

type tree struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              *branch `json:"spec"`
}

func (*tree) DeepCopyObject() runtime.Object { return nil }

func TestZerosGrowWithTheChild(t *testing.T) {
	growth.Linear(t, "a zero at every level", 300, func(size int) func() {
		child := &tree{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Tree"}, ObjectMeta: metav1.ObjectMeta{Name: "t"}}
		for range size {
			child.Spec = &branch{Next: child.Spec}
		}
		return func() {
			m, err := manifest.Read(child, nil)
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Count(jsondoc.Text(manifest.NeededByBuiltIns(m.Zeros).AddTo(m.Object)), `"replicas":0`); got != size {
				t.Errorf("%d of %d zeros are put back", got, size)
			}
		}
	})
}

// Read as quantities, the two values would take hours to compare.
func TestTextThatLooksLikeAHugeNumberIsComparedAsText(t *testing.T) {
	stored := jsondoc.Parse(`{"env":[{"name":"B","zone":"any","value":"1e-2000000000"}]}`)
	stored["metadata"] = jsondoc.Doc{"managedFields": []any{jsondoc.Doc{"manager": "person", "operation": "Update", "fieldsV1": setOf(stored)}}}
	declared := jsondoc.Parse(`{"env":[{"name":"A","value":"12e999999999"}]}`)
	if renamed := managed.Parse("operator", jsondoc.Text(stored)).Renamed(declared, nil); len(renamed) > 0 {
		t.Errorf("%v is taken for ours", managed.Paths(renamed))
	}
}
