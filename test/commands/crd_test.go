package commands

import (
	"fmt"
	"strings"
	"testing"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// Flock is a group of birds.
// +kubebuilder:object:root=true
type Flock struct {
	// The server would refuse a description here.
	metav1.ObjectMeta `json:"metadata"`
	// Spec is what is wanted.
	Spec struct {
		*Perch `json:",inline"`
		// Replicas is how many birds there are.
		//
		// TODO: count the eggs.
		// It may be 0.
		// ---
		// This is for those who read the code.
		Replicas int32 `json:"replicas"`
		Breed    Breed `json:"breed"`
		// Rival is another breed.
		Rival Breed `json:"rival,omitempty"`
		// The tag wins.
		Tame  bool `json:"tame" description:"From the tag."`
		Nests []struct {
			Eggs int `json:"eggs"` // Eggs are counted daily.
		} `json:"nests,omitempty"`
		Roosts map[string]Perch            `json:"roosts,omitempty"`
		Food   corev1.LocalObjectReference `json:"food"`
	} `json:"spec"`
	Status struct {
		Selector string `json:"selector,omitempty"`
	} `json:"status"`
}

type (
	// Breed is a sort of bird.
	Breed string
	// Perch is where birds sit.
	Perch struct {
		// Height is in metres.
		Height float64 `json:"height,omitempty"`
	}
)

func flocks(t *testing.T, opts ...handler.CRDOption) program {
	return inProcess(t, bed.Name, func(op *runtime.Operator) {
		handler.For[Flock](op, "birds.example.com/v1", "Flock", handler.DefineCRD(opts...))
	})
}

func descriptions(into map[string]string, path string, s *apiextensionsv1.JSONSchemaProps) {
	if s.Description != "" {
		into[path] = s.Description
	}
	for key, field := range s.Properties {
		descriptions(into, path+"."+key, &field)
	}
	if s.Items != nil {
		descriptions(into, path+"[]", s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		descriptions(into, path+".*", s.AdditionalProperties.Schema)
	}
}

func TestDescriptionsScaleAndFieldSelectors(t *testing.T) {
	b := bed.New(t)
	deployed := parse(b, flocks(t, handler.Scale("spec.replicas", ".status.count.birds", "status.selector"), handler.Selectable("spec.breed", "spec.tame")).ok(t, "manifests", "--only-crds"))
	found := map[string]string{}
	descriptions(found, "", all[apiextensionsv1.CustomResourceDefinition](deployed, "CustomResourceDefinition")[0].Spec.Versions[0].Schema.OpenAPIV3Schema)
	delete(found, ".status.gopf")
	b.Equal("descriptions", found, map[string]string{
		"": "Flock is a group of birds.", ".spec": "Spec is what is wanted.", ".spec.height": "Height is in metres.",
		".spec.replicas": "Replicas is how many birds there are.\n\nIt may be 0.",
		".spec.breed":    "Breed is a sort of bird.", ".spec.rival": "Rival is another breed.", ".spec.tame": "From the tag.",
		".spec.nests[].eggs": "Eggs are counted daily.", ".spec.roosts.*": "Perch is where birds sit.", ".spec.roosts.*.height": "Height is in metres.",
	})

	deployed.apply()
	objects := b.Objects("birds.example.com/v1", "Flock")
	objects.Create("wild", "spec: {breed: goose, replicas: 1}")
	objects.Create("yard", "spec: {breed: hen, replicas: 2}")
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(objects.Get("yard").GroupVersionKind())
	b.Must(b.Client.List(b.Ctx, list, client.InNamespace(b.Namespace), client.MatchingFields{"spec.breed": "hen"}))
	b.Equal("hens", []any{len(list.Items), list.Items[0].GetName()}, []any{1, "yard"})

	yard, scale := &list.Items[0], &unstructured.Unstructured{}
	scale.SetGroupVersionKind(autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
	b.Must(b.Client.Status().Patch(b.Ctx, yard, client.RawPatch(types.MergePatchType, []byte(`{"status":{"count":{"birds":2},"selector":"a=b"}}`))))
	b.Must(b.Client.SubResource("scale").Patch(b.Ctx, yard, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"replicas":5}}`)), client.WithSubResourceBody(scale)))
	b.Equal("the scale's status", fmt.Sprint(scale.Object["status"]), "map[replicas:2 selector:a=b]")
	b.Equal("replicas", objects.Field("yard", "spec.replicas"), "5")
}

func TestMistakesInScaleAndSelectable(t *testing.T) {
	b := bed.New(t)
	b.Contains(flocks(t, handler.Scale("spec.replica", "spec.replicas", "spec.tame"), handler.Selectable("metadata.name", "spec.height", "status.result", `spec["a.b"]`, "")).fails(t, 1, "manifests"),
		"no field spec.replica:", "spec.replicas is not inside status", "spec.tame is not of the type string",
		"metadata.name is in the metadata", "spec.height is not a string", "declares no field status.result", "cannot follow", "is empty")
	type Wide struct {
		metav1.ObjectMeta         `json:"metadata"`
		A, B, C, D, E, F, G, H, I string
	}
	b.Contains(inProcess(t, bed.Name, func(op *runtime.Operator) {
		handler.For[Wide](op, "example.com/v1", "Wide", handler.DefineCRD(handler.Selectable(strings.Split("ABCDEFGHI", "")...)))
	}).fails(t, 1, "manifests"), "keep at most 8")
}
