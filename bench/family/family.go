// Package family is the job that both contenders with children do.
package family

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Label is on every child, with its parent's name.
const Label = "bench.example.com/load"

// Spec is a parent's.
type Spec struct {
	Size     string            `json:"size"`
	Settings map[string]string `json:"settings"`
}

// Children are what a parent should have.
func Children(parent *metav1.ObjectMeta, spec Spec) (*corev1.ConfigMap, *appsv1.Deployment, *corev1.Service) {
	labels := func() map[string]string { return map[string]string{Label: parent.Name} }
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: parent.Namespace, Name: parent.Name, Labels: labels()}
	}
	d := &appsv1.Deployment{ObjectMeta: meta()}
	d.Spec.Replicas, d.Spec.Selector, d.Spec.Template.Labels = new(int32(2)), &metav1.LabelSelector{MatchLabels: labels()}, labels()
	d.Spec.Template.Spec.Containers = []corev1.Container{{
		Name: "app", Image: "example.com/app:1", Env: []corev1.EnvVar{{Name: "SIZE", Value: spec.Size}},
		EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: parent.Name}}}},
	}}
	// Headless, so that the sandbox runs out of no addresses.
	service := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: labels(), Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}}
	return &corev1.ConfigMap{ObjectMeta: meta(), Data: spec.Settings}, d, &corev1.Service{ObjectMeta: meta(), Spec: service}
}
