package main

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gopf-dev/gopf/bench/family"
)

var version = schema.GroupVersion{Group: "example.com", Version: "v1"}

// Load is the parent.
type Load struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              family.Spec `json:"spec"`
	Status            struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status"`
}

// DeepCopyObject is part of runtime.Object.
func (l *Load) DeepCopyObject() runtime.Object {
	other := *l
	other.ObjectMeta, other.Spec.Settings = *l.DeepCopy(), maps.Clone(l.Spec.Settings)
	return &other
}

// LoadList is a list of Loads.
type LoadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Load `json:"items"`
}

// DeepCopyObject is part of runtime.Object.
func (l *LoadList) DeepCopyObject() runtime.Object {
	other := &LoadList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		other.Items = append(other.Items, *l.Items[i].DeepCopyObject().(*Load))
	}
	return other
}
