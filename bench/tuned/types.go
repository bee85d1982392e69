package main

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Load is the benchmark's kind.
type Load struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size     string            `json:"size"`
		Settings map[string]string `json:"settings"`
	} `json:"spec"`
	Status Status `json:"status"`
}

// Status is a Load's status.
type Status struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	Result             Result `json:"result"`
}

// Result is what the operator reports.
type Result struct {
	Size string `json:"size"`
}

// LoadList is a list of Loads.
type LoadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Load `json:"items"`
}

func (l *Load) copyTo(other *Load) {
	*other = *l
	l.DeepCopyInto(&other.ObjectMeta)
	other.Spec.Settings = maps.Clone(l.Spec.Settings)
}

// DeepCopyObject is part of runtime.Object.
func (l *Load) DeepCopyObject() runtime.Object {
	other := &Load{}
	l.copyTo(other)
	return other
}

// DeepCopyObject is part of runtime.Object.
func (l *LoadList) DeepCopyObject() runtime.Object {
	other := &LoadList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: make([]Load, len(l.Items))}
	for i := range l.Items {
		l.Items[i].copyTo(&other.Items[i])
	}
	return other
}

func addToScheme(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Load{}, &LoadList{})
	metav1.AddToGroupVersion(scheme, version)
}
