package crdschema

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/gopf-dev/gopf/internal/data/fieldpath"
)

// Column is a column of kubectl get.
type Column struct {
	// Name is the heading. Ready, Reason or Age replaces that standard column.
	Name string
	// Path is the field to show, in the syntax of package fieldpath.
	Path string
}

type printerColumn = apiextensionsv1.CustomResourceColumnDefinition

var specialInJSONPath = regexp.MustCompile(`[^\pL\pN_/-]`)

// printerColumns returns the user's columns, then the standard ones.
func printerColumns(schema *props, columns []Column) ([]printerColumn, error) {
	var all []printerColumn
	taken := map[string]bool{}
	var problems []error
	for _, column := range columns {
		printer, err := column.printer(schema)
		if taken[strings.ToLower(column.Name)] {
			err = errors.Join(err, errors.New("the name is used twice: rename one"))
		}
		taken[strings.ToLower(column.Name)] = true
		if err != nil {
			problems = append(problems, fmt.Errorf("column %q: %w", column.Name, err))
		}
		all = append(all, printer)
	}
	for _, standard := range []printerColumn{
		{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].status`},
		{Name: "Reason", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].reason`},
		{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
	} {
		if !taken[strings.ToLower(standard.Name)] {
			all = append(all, standard)
		}
	}
	return all, errors.Join(problems...)
}

func (c Column) printer(schema *props) (printerColumn, error) {
	if strings.TrimSpace(c.Name) == "" {
		return printerColumn{}, errors.New("the name is empty: give it a heading")
	}
	path, err := fieldpath.Parse(c.Path)
	if err != nil {
		return printerColumn{}, err
	}
	if !Keeps(schema, path) {
		return printerColumn{}, fmt.Errorf("the kind has no field %s: use the JSON names of its fields", path)
	}
	var jsonPath strings.Builder
	for _, key := range path {
		if key == "" || strings.Contains(key, `\`) {
			return printerColumn{}, fmt.Errorf("the server's JSONPath cannot name the key %q: show another field", key)
		}
		jsonPath.WriteString("." + specialInJSONPath.ReplaceAllString(key, `\$0`))
	}
	return printerColumn{Name: c.Name, Type: columnType(schema, path), JSONPath: jsonPath.String()}, nil
}

func columnType(schema *props, path fieldpath.Path) string {
	switch path.String() {
	case "metadata.creationTimestamp", "metadata.deletionTimestamp":
		return "date"
	case "metadata.generation":
		return "integer"
	}
	switch schema = schemaAt(schema, path); {
	case schema == nil:
		return "string"
	case schema.Format == "date-time":
		return "date"
	case schema.Type == "integer", schema.Type == "number", schema.Type == "boolean":
		return schema.Type
	default:
		return "string"
	}
}
