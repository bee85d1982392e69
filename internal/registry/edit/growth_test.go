package edit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/registry"
	"github.com/gopf-dev/gopf/internal/testenv/growth"
)

func mustChange[T any](t *testing.T, spec string, change func(*T)) func() {
	stored := jsondoc.Parse(`{"kind":"A","spec":` + spec + "}")
	return func() {
		if got, err := edited(stored, registry.CodecFor[T](), change); err != nil || jsondoc.Equal(got, stored) {
			t.Errorf("nothing was changed: %.200v", err)
		}
	}
}

func TestEditingGrowsWithTheObject(t *testing.T) {
	for name, shape := range growth.Shapes {
		growth.Linear(t, name, 500, func(size int) func() {
			changed := jsondoc.Parse(shape(size, "2"))
			return mustChange(t, shape(size, "1"), func(o *unstructured.Unstructured) { o.Object["spec"] = changed })
		})
	}
	growth.Linear(t, "a long list", 200, func(size int) func() {
		return mustChange(t, `{"steps":[`+strings.Repeat(`{"name":"a","x":1},`, size)+"{}]}", func(o *withSpec[spec]) {
			slices.Reverse(o.Spec.Steps)
			for i := range o.Spec.Steps {
				o.Spec.Steps[i].Name = fmt.Sprint(i)
			}
		})
	})
	type tree struct {
		Size     int    `json:"size,omitempty"`
		Branches []tree `json:"branches,omitempty"`
	}
	growth.Linear(t, "a deep copy", 200, func(size int) func() {
		return mustChange(t, growth.Nested(size, `{"branches":[`, "{}", "]}"), func(o *withSpec[tree]) {
			o.Spec = tree{Size: 1}
			for range size {
				o.Spec = tree{Branches: []tree{o.Spec}}
			}
		})
	})
}

func TestNamingAMisfitGrowsWithTheObject(t *testing.T) {
	type tree map[string]tree
	for name, shape := range growth.Shapes {
		growth.Linear(t, name, 500, func(size int) func() {
			return func() {
				_, err := registry.CodecFor[withSpec[tree]]().Decode(`{"spec":` + shape(size, "1") + "}")
				if err == nil || !strings.HasPrefix(err.Error(), "field spec.") {
					t.Errorf("%s: got %.100v", name, err)
				}
			}
		})
	}
}
