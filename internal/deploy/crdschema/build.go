package crdschema

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gopf-dev/gopf/internal/deploy/comments"
)

// Kind describes a custom kind.
type Kind struct {
	Group, Kind string
	// Plural names the resource. The default is [Plural] of Kind.
	Plural                 string
	ClusterScoped          bool
	ShortNames, Categories []string
	Versions               []Version
}

// Version describes one served version of a kind.
type Version struct {
	Name string
	// Type is the Go struct that [Schema] reads.
	Type    reflect.Type
	Results []Result
	// Storage marks the one version that is stored. An only version needs no mark.
	Storage bool
	Columns []Column
	// Scale is nil for no scale subresource.
	Scale *Scale
	// Selectable has the paths that field selectors may name.
	Selectable []string
	// Comments gives the descriptions that no tag does. It may be nil.
	Comments comments.Lookup
}

// Build returns the CRD of k. Each version has the status subresource and the
// columns Ready, Reason and Age. The error lists every mistake in k and its types.
func Build(k Kind) (*apiextensionsv1.CustomResourceDefinition, error) {
	k.Plural = cmp.Or(k.Plural, Plural(k.Kind))
	crd := &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: k.Plural + "." + k.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.Group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Kind: k.Kind, ListKind: k.Kind + "List",
				Plural: k.Plural, Singular: strings.ToLower(k.Kind),
				ShortNames: slices.Clone(k.ShortNames), Categories: slices.Clone(k.Categories),
			},
		},
	}
	if k.ClusterScoped {
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	problems := append(k.nameProblems(), k.versionProblems()...)
	for _, v := range k.Versions {
		version, err := v.build()
		if err != nil {
			problems = append(problems, fmt.Errorf("version %s: %w", v.Name, err))
		}
		version.Storage = v.Storage || len(k.Versions) == 1
		crd.Spec.Versions = append(crd.Spec.Versions, version)
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("CRD of %s: %w", k.Kind, errors.Join(problems...))
	}
	return described(crd, k.Versions), nil
}

func (v Version) build() (apiextensionsv1.CustomResourceDefinitionVersion, error) {
	schema, err := Schema(v.Type, v.Results...)
	if err != nil {
		return apiextensionsv1.CustomResourceDefinitionVersion{}, err
	}
	columns, columnsErr := printerColumns(schema, v.Columns)
	scale, scaleErr := v.Scale.subresource(schema)
	selectable, selectableErr := selectableFields(schema, v.Selectable)
	return apiextensionsv1.CustomResourceDefinitionVersion{
		Name:                     v.Name,
		Served:                   true,
		Schema:                   &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema},
		Subresources:             &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}, Scale: scale},
		AdditionalPrinterColumns: columns,
		SelectableFields:         selectable,
	}, errors.Join(columnsErr, scaleErr, selectableErr)
}

func (k Kind) nameProblems() []error {
	var problems []error
	switch {
	case len(validation.IsDNS1123Subdomain(k.Group)) > 0 || !strings.Contains(k.Group, "."):
		problems = append(problems, fmt.Errorf("group %q is not valid: use a domain in lower case with a dot, such as example.com", k.Group))
	case endsIn("."+k.Group, ".k8s.io", ".kubernetes.io"):
		problems = append(problems, fmt.Errorf("group %q is reserved for Kubernetes: use a domain of your own", k.Group))
	case len(k.Plural+"."+k.Group) > validation.DNS1123SubdomainMaxLength:
		problems = append(problems, errors.New("the plural and the group together exceed 253 characters: shorten one"))
	}
	if len(validation.IsDNS1035Label(strings.ToLower(k.Kind))) > 0 || len(k.Kind+"List") > validation.DNS1035LabelMaxLength {
		problems = append(problems, fmt.Errorf("kind %q is not valid: use a CamelCase name of at most 59 letters and digits", k.Kind))
	}
	label := func(what string, names ...string) {
		for _, name := range names {
			if len(validation.IsDNS1035Label(name)) > 0 {
				problems = append(problems, fmt.Errorf("%s %q is not valid: use up to 63 lower-case letters, digits and inner dashes, with a letter first", what, name))
			}
		}
	}
	label("plural", k.Plural)
	label("short name", k.ShortNames...)
	label("category", k.Categories...)
	for _, v := range k.Versions {
		label("version", v.Name)
	}
	return problems
}

func (k Kind) versionProblems() []error {
	if len(k.Versions) == 0 {
		return []error{errors.New("there is no version: add one, such as v1")}
	}
	var problems []error
	stored := 0
	for i, v := range k.Versions {
		if v.Storage {
			stored++
		}
		if slices.ContainsFunc(k.Versions[:i], func(other Version) bool { return other.Name == v.Name }) {
			problems = append(problems, fmt.Errorf("version %s is declared twice: keep one", v.Name))
		}
	}
	if len(k.Versions) > 1 && stored != 1 {
		problems = append(problems, fmt.Errorf("%d versions are marked as the storage version: mark exactly one", stored))
	}
	return problems
}
