// Podservice is an operator that gives each Pod of a StatefulSet a Service of its
// own, on the port that the Pod's annotation podservices.example.com/port names.
// Run it with: go run .
package main

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

const portAnnotation = "podservices.example.com/port"

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("podservices.example.com")
	pods := handler.For[corev1.Pod](op, "v1", "Pod", handler.Selector(appsv1.StatefulSetPodNameLabel))
	// The annotation is no filter, so that the handler is called when it is removed.
	pods.OnSync("expose", expose, handler.Owns("v1", "Service"))
	return op
}

func expose(_ context.Context, r *handler.Request[corev1.Pod]) (any, error) {
	pod := r.Object
	text, wanted := pod.Annotations[portAnnotation]
	if !wanted {
		r.Declare()
		return nil, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return nil, handler.Permanent(fmt.Errorf("annotation %s is %q: give a port number", portAnnotation, text))
	}
	r.Declare(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: corev1.ServiceSpec{
			Selector: map[string]string{appsv1.StatefulSetPodNameLabel: pod.Labels[appsv1.StatefulSetPodNameLabel]},
			Ports:    []corev1.ServicePort{{Port: int32(port)}},
		},
	})
	return nil, nil
}
