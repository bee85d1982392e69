package bed

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// Widget is a plain struct that fits all the standard kinds, whose schemas take anything.
type Widget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size  string `json:"size,omitempty"`
		Color string `json:"color,omitempty"`
		Count int    `json:"count,omitempty"`
	} `json:"spec"`
	Status map[string]any `json:"status,omitempty"`
}

// Request is a call for a Widget.
type Request = handler.Request[Widget]

// Widgets opens the standard kind.
func Widgets(op *runtime.Operator, opts ...handler.Option) *handler.Kind[Widget] {
	return handler.For[Widget](op, "example.com/v1", "Widget", opts...)
}

// Anything is the schema of an object that keeps all its fields.
const Anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`

// CRD is a namespaced kind in example.com/v1 with the status subresource, any spec,
// and a status whose schema is given as YAML.
func CRD(kind, statusSchema string) *apiextensionsv1.CustomResourceDefinition {
	var schema apiextensionsv1.JSONSchemaProps
	if err := yaml.UnmarshalStrict([]byte(`{type: object, properties: {spec: `+Anything+`, status: `+statusSchema+`}}`), &schema); err != nil {
		panic(err)
	}
	plural := strings.ToLower(kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &schema},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// standardCRDs are Widget, the cluster-scoped Planet, and Gadget, which has no
// status subresource.
func standardCRDs() []*apiextensionsv1.CustomResourceDefinition {
	planet, gadget := CRD("Planet", Anything), CRD("Gadget", Anything)
	planet.Spec.Scope = apiextensionsv1.ClusterScoped
	gadget.Spec.Versions[0].Subresources = nil
	return []*apiextensionsv1.CustomResourceDefinition{CRD("Widget", Anything), planet, gadget}
}
