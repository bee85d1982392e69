// Webapp is an operator that keeps a Deployment, a Service and a ConfigMap for each
// WebApp, and rolls the Pods when the settings or the named Secret change.
// Run it with: go run . --install-crds
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
)

// WebApp is a container that is configured through its environment.
type WebApp struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image      string            `json:"image" required:"true"`
		SecretName string            `json:"secretName" required:"true"`
		Settings   map[string]string `json:"settings,omitempty"`
		// Replicas is left out where an autoscaler is in charge.
		Replicas *int32 `json:"replicas,omitempty"`
	} `json:"spec"`
}

func main() { newOperator().Main() }

func newOperator() *runtime.Operator {
	op := runtime.New("webapps.example.com")
	apps := handler.For[WebApp](op, "example.com/v1", "WebApp", handler.DefineCRD())
	apps.OnSync("deploy", deploy,
		handler.Owns("apps/v1", "Deployment", handler.AwaitReady()),
		handler.Owns("v1", "Service"),
		handler.Owns("v1", "ConfigMap"),
		handler.Watches("v1", "Secret"))
	return op
}

func deploy(ctx context.Context, r *handler.Request[WebApp]) (any, error) {
	app := r.Object
	secret, err := handler.Related[corev1.Secret](r, "v1", "Secret").Get(app.Namespace, app.Spec.SecretName)
	if apierrors.IsNotFound(err) { // its creation ends the wait
		return nil, handler.Wait(time.Hour, "Secret %s does not exist", app.Spec.SecretName)
	} else if err != nil {
		return nil, err
	}
	r.Declare(configMap(app), deployment(app, secret), service(app))

	deployments, err := handler.Children[appsv1.Deployment](ctx, r, "apps/v1", "Deployment")
	var ready int32
	for _, d := range deployments {
		ready += d.Status.ReadyReplicas
	}
	return map[string]int32{"readyReplicas": ready}, err
}

func podLabels(app *WebApp) map[string]string {
	return map[string]string{"webapps.example.com/name": app.Name}
}

func configMap(app *WebApp) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Data: app.Spec.Settings}
}

func service(app *WebApp) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Spec:       corev1.ServiceSpec{Selector: podLabels(app), Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func deployment(app *WebApp, secret *corev1.Secret) *appsv1.Deployment {
	// A new digest in the template rolls the Pods. The Secret's UID salts it.
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", secret.UID, secret.Data, app.Spec.Settings))
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}
	d.Spec.Replicas = app.Spec.Replicas
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: podLabels(app)}
	d.Spec.Template.Labels = podLabels(app)
	d.Spec.Template.Annotations = map[string]string{"webapps.example.com/config": fmt.Sprintf("%x", digest[:8])}
	d.Spec.Template.Spec.Containers = []corev1.Container{{
		Name: "app", Image: app.Spec.Image,
		EnvFrom: []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: app.Name}}},
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}},
		},
	}}
	return d
}
