package crdschema

import (
	"cmp"
	"math"
	"reflect"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/jsonfield"
	"github.com/gopf-dev/gopf/internal/deploy/comments"
)

// maxDescribed is under the 256 KiB of annotations, where kubectl apply keeps a copy of the CRD.
const maxDescribed = 250 << 10

// described adds doc comments to a CRD, less those of deep fields if all would be too many.
func described(plain *apiextensionsv1.CustomResourceDefinition, versions []Version) *apiextensionsv1.CustomResourceDefinition {
	for _, depth := range []int{math.MaxInt, 4, 2} {
		crd := plain.DeepCopy()
		for i, v := range versions {
			if v.Comments == nil {
				continue
			}
			root := crd.Spec.Versions[i].Schema.OpenAPIV3Schema
			describer{v.Comments}.describe(root, v.Type, commented{}, depth)
			root.Properties["metadata"] = props{Type: "object"} // the server refuses a description of it
			for _, result := range v.Results {
				editAt(root, append([]string{"status"}, result.Path...), func(s *props) {
					describer{v.Comments}.describe(s, result.Type, commented{}, depth-1-len(result.Path))
				})
			}
		}
		if len(jsondoc.Text(crd)) <= maxDescribed {
			return crd
		}
	}
	return plain
}

// editAt changes the schema of a field, if that is declared.
func editAt(s *props, path []string, edit func(*props)) {
	if len(path) == 0 {
		edit(s)
	} else if field, declared := s.Properties[path[0]]; declared {
		editAt(&field, path[1:], edit)
		s.Properties[path[0]] = field
	}
}

// commented is a type or a field in the source.
type commented struct {
	table comments.Table
	path  string
}

func (c commented) field(name string) commented { return commented{c.table, c.path + "." + name} }

func (c commented) text() string { return c.table[c.path] }

type describer struct{ lookup comments.Lookup }

// declaration is where a type's fields are written: under its name, or else where it is used.
func (d describer) declaration(t reflect.Type, use commented) commented {
	if t.PkgPath() == "" {
		return use
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return commented{d.lookup(t), name}
}

// describe fills the descriptions that are empty. A field's comment goes before its type's.
func (d describer) describe(s *props, t reflect.Type, use commented, depth int) {
	if depth < 0 {
		return
	}
	t = indirect(t)
	at := d.declaration(t, use)
	if t.PkgPath() != "" {
		s.Description = cmp.Or(s.Description, at.text())
	}
	switch kind := t.Kind(); {
	case s.Items != nil && (kind == reflect.Slice || kind == reflect.Array):
		d.describe(s.Items.Schema, t.Elem(), at, depth)
	case s.AdditionalProperties != nil && kind == reflect.Map:
		d.describe(s.AdditionalProperties.Schema, t.Elem(), at, depth)
	case kind == reflect.Struct && depth > 0:
		for _, f := range jsonfield.Of(t).Fields {
			owner := at
			if embedded := f.Index[:len(f.Index)-1]; len(embedded) > 0 {
				owner = d.declaration(indirect(t.FieldByIndex(embedded).Type), at)
			}
			editAt(s, []string{f.Key}, func(field *props) {
				field.Description = cmp.Or(field.Description, owner.field(f.Name).text())
				d.describe(field, f.Type, owner.field(f.Name), depth-1)
			})
		}
	}
}

// KeepDescriptions gives the fields of a CRD that have no description those of another.
func KeepDescriptions(to, from *apiextensionsv1.CustomResourceDefinition) {
	for _, version := range to.Spec.Versions {
		for _, other := range from.Spec.Versions {
			if other.Name == version.Name && other.Schema != nil {
				keepDescriptions(version.Schema.OpenAPIV3Schema, other.Schema.OpenAPIV3Schema)
			}
		}
	}
}

func keepDescriptions(to, from *props) {
	if to == nil || from == nil {
		return
	}
	to.Description = cmp.Or(to.Description, from.Description)
	if to.Items != nil && from.Items != nil {
		keepDescriptions(to.Items.Schema, from.Items.Schema)
	}
	if to.AdditionalProperties != nil && from.AdditionalProperties != nil {
		keepDescriptions(to.AdditionalProperties.Schema, from.AdditionalProperties.Schema)
	}
	for key, other := range from.Properties {
		editAt(to, []string{key}, func(field *props) { keepDescriptions(field, &other) })
	}
}
