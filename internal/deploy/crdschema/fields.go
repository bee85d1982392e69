package crdschema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// Scale has the paths of the scale subresource, in the syntax of package fieldpath.
// Selector may be empty.
type Scale struct{ Spec, Status, Selector string }

const maxSelectable = 8

func (s *Scale) subresource(schema *props) (*apiextensionsv1.CustomResourceSubresourceScale, error) {
	if s == nil {
		return nil, nil
	}
	var problems []error
	jsonPath := func(text, wantType string, roots ...string) string {
		path, err := dottedPath(text)
		switch field := schemaAt(schema, path); {
		case err != nil:
		case len(path) < 2 || !slices.Contains(roots, path[0]):
			err = fmt.Errorf("%s is not inside %s: name a field there", path, strings.Join(roots, " or "))
		case !Keeps(schema, path):
			err = fmt.Errorf("the kind has no field %s: use the JSON names of its fields", path)
		case field != nil && !isUntyped(*field) && field.Type != wantType:
			err = fmt.Errorf("%s is not of the type %s: name a field that is", path, wantType)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("the option Scale: %w", err))
		}
		return "." + strings.Join(path, ".")
	}
	scale := &apiextensionsv1.CustomResourceSubresourceScale{
		SpecReplicasPath: jsonPath(s.Spec, "integer", "spec"), StatusReplicasPath: jsonPath(s.Status, "integer", "status"),
	}
	if s.Selector != "" {
		scale.LabelSelectorPath = new(jsonPath(s.Selector, "string", "spec", "status"))
	}
	return scale, errors.Join(problems...)
}

func selectableFields(schema *props, paths []string) (fields []apiextensionsv1.SelectableField, _ error) {
	var problems []error
	for _, text := range paths {
		path, err := dottedPath(text)
		selectable := apiextensionsv1.SelectableField{JSONPath: "." + strings.Join(path, ".")}
		switch field := schemaAt(schema, path); {
		case err != nil:
		case path[0] == "metadata":
			err = fmt.Errorf("%s is in the metadata, of which the name and namespace are always selectable and the rest never: remove it", path)
		case field == nil:
			err = fmt.Errorf("the kind's Go type declares no field %s: use the JSON names of its fields", path)
		case !slices.Contains([]string{"string", "integer", "boolean"}, field.Type):
			err = fmt.Errorf("%s is not a string, an integer or a boolean: name a field that is", path)
		case !slices.Contains(fields, selectable):
			fields = append(fields, selectable)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("the option Selectable: %w", err))
		}
	}
	if len(fields) > maxSelectable {
		problems = append(problems, fmt.Errorf("%d fields are selectable: keep at most %d", len(fields), maxSelectable))
	}
	return fields, errors.Join(problems...)
}

// dottedPath reads a path that the server will split at each dot. It may start with
// one, as it does in a CRD.
func dottedPath(text string) (fieldpath.Path, error) {
	path, err := fieldpath.Parse(strings.TrimPrefix(text, "."))
	if err == nil && path.String() != strings.Join(path, ".") {
		err = fmt.Errorf("the server cannot follow %s: use keys of letters, digits, - and _", path)
	}
	return path, err
}
