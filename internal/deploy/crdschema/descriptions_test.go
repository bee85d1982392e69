package crdschema_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/deploy/comments"
	"github.com/gopf-dev/gopf/internal/deploy/crdschema"
)

func buildDescribed(t *testing.T, table comments.Table) *apiextensionsv1.CustomResourceDefinition {
	crd, err := crdschema.Build(crdschema.Kind{Group: "example.com", Kind: "Tagged", Versions: []crdschema.Version{{
		Name: "v1", Type: reflect.TypeFor[Tagged](), Comments: func(reflect.Type) comments.Table { return table },
	}}})
	must(t, err)
	return crd
}

func TestCommentsNeverMakeACRDTooLargeToApply(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", 256<<10)
	near := comments.Table{"Tagged.Spec.Name": "near"}
	for name, row := range map[string]struct{ has, gets comments.Table }{
		"deep":    {comments.Table{"Tagged.Spec.Name": "near", "Tagged.Spec.Ports.Port": long}, near},
		"shallow": {comments.Table{"Tagged.Spec": long}, nil},
	} {
		if diff := cmp.Diff(buildDescribed(t, row.gets), buildDescribed(t, row.has)); diff != "" {
			t.Errorf("%s: %.999s", name, diff)
		}
	}
}

func TestKeepDescriptions(t *testing.T) {
	t.Parallel()
	installed, bare := buildDescribed(t, comments.Table{"Tagged.Spec": "a", "Tagged.Spec.Ports.Port": "b"}), build[Tagged](t)
	if cmp.Equal(installed, bare) {
		t.Fatal("the comments had no effect")
	}
	crdschema.KeepDescriptions(bare, installed)
	if diff := cmp.Diff(installed, bare); diff != "" {
		t.Error(diff)
	}
}
