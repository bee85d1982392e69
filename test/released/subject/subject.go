// Package subject is an operator that stores one of everything that a later release
// must read. The upgrade test builds it on the released code too, so it may use only
// the released API.
package subject

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/handler"
	"github.com/gopf-dev/gopf/runtime"
	"github.com/gopf-dev/gopf/timer"
)

// Name is the operator's name.
const Name = "released.example.com"

// Widget is the parent. The color "red" fails its update handler after one step.
type Widget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size  string `json:"size,omitempty"`
		Color string `json:"color,omitempty"`
	} `json:"spec"`
}

// Gadget is a typed child with zeros that its schema neither defaults nor requires.
type Gadget struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Size   string `json:"size"`
		Count  int    `json:"count"`
		Paused bool   `json:"paused"`
	} `json:"spec"`
}

type request = handler.Request[Widget]

// Call is one call of a handler or a step.
type Call struct{ Object, Handler, IdempotencyKey string }

// Register adds the handlers, which tell note of each call. A Widget's distant
// child goes in the namespace whose name is its own with "-edge" added.
func Register(op *runtime.Operator, note func(Call)) {
	noting := func(id string, result any) handler.Func[Widget] {
		return func(_ context.Context, r *request) (any, error) {
			note(Call{r.Object.Name, id, r.IdempotencyKey()})
			return result, nil
		}
	}
	widgets, gadgets := handler.For[Widget](op, "example.com/v1", "Widget"), handler.For[Gadget](op, "example.com/v1", "Gadget")
	widgets.OnCreate("create", func(ctx context.Context, r *request) (any, error) {
		note(Call{r.Object.Name, "create", r.IdempotencyKey()})
		return "done", errors.Join(
			r.Apply(ctx, &corev1.ConfigMap{ObjectMeta: named(r, "applied"), Data: map[string]string{"text": "<é> & \u0085"}}),
			r.Ensure(ctx, &corev1.Secret{ObjectMeta: named(r, "ensured"), StringData: map[string]string{"password": "plum-anchor"}}))
	}, handler.Owns("v1", "ConfigMap"), handler.Owns("v1", "Secret"))
	widgets.OnCreate("renamed", noting("renamed", nil), handler.Formerly("first", "second"))
	widgets.OnField("field", "spec.size", noting("field", nil))
	widgets.OnUpdate("update", func(ctx context.Context, r *request) (any, error) {
		note(Call{r.Object.Name, "update", r.IdempotencyKey()})
		color, err := handler.Step(ctx, r, "mix", func(context.Context) (string, error) {
			note(Call{r.Object.Name, "step", ""})
			return r.Object.Spec.Color, nil
		})
		if color == "red" {
			err = handler.Permanent(errors.New("red is sold out"))
		}
		return color, err
	})
	widgets.OnSync("sync", func(_ context.Context, r *request) (any, error) {
		note(Call{r.Object.Name, "sync", r.IdempotencyKey()})
		gadget := &Gadget{ObjectMeta: named(r, "gadget")}
		gadget.Spec.Size = r.Object.Spec.Size
		r.Declare(append(builtIn(r), gadgets.Object(gadget))...)
		return r.Object.Spec.Size, nil
	},
		handler.Owns("apps/v1", "Deployment"), handler.Owns("apps/v1", "StatefulSet", handler.Recreate()),
		handler.Owns("batch/v1", "Job", handler.Recreate()), handler.Owns("v1", "Service"), handler.Owns("v1", "ConfigMap"),
		handler.Owns("v1", "Secret"), handler.Owns("rbac.authorization.k8s.io/v1", "RoleBinding"),
		handler.Owns("networking.k8s.io/v1", "NetworkPolicy"), handler.Owns("example.com/v1", "Gadget", handler.Recreate()))
	widgets.OnTimer("timer", timer.Every(time.Hour), noting("timer", nil))
	widgets.OnResume("resume", noting("resume", nil))
	widgets.Daemon("daemon", noting("daemon", nil))
	widgets.OnDelete("delete", noting("delete", nil))

	// A Secret's ledger is an annotation, and holds digests in place of values.
	secrets := handler.For[corev1.Secret](op, "v1", "Secret", handler.Labels("handled"))
	secrets.OnUpdate("rotate", func(_ context.Context, r *handler.Request[corev1.Secret]) (any, error) {
		note(Call{r.Object.Name, "rotate", r.IdempotencyKey()})
		return nil, nil
	})
}

func named(r *request, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: r.Object.Name + "-" + suffix}
}

// builtIn has many zeros in fields that their types do not mark omitempty.
func builtIn(r *request) []client.Object {
	labels := map[string]string{"app": r.Object.Name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	pod := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
		ServiceAccountName: "web",
		Containers: []corev1.Container{{
			Name: "web", Image: "web", Ports: []corev1.ContainerPort{{ContainerPort: 80}},
			Env:            []corev1.EnvVar{{Name: "SIZE", Value: r.Object.Spec.Size}, {Name: "EMPTY"}},
			Resources:      corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("0.5")}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 80}}},
		}},
		Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}}
	once := *pod.DeepCopy()
	once.Spec.RestartPolicy = corev1.RestartPolicyNever
	distant := &corev1.Secret{ObjectMeta: named(r, "distant"), StringData: map[string]string{"size": r.Object.Spec.Size}}
	distant.Namespace = r.Object.Namespace + "-edge"
	parsed, err := handler.ParseYAML([]byte(`{apiVersion: v1, kind: ConfigMap, metadata: {annotations: {team: north}}, data: {empty: ""}}`))
	if err != nil {
		panic(err)
	}
	parsed[0].SetName(r.Object.Name + "-parsed")
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: named(r, "web"), Spec: appsv1.DeploymentSpec{Replicas: new(int32), Selector: selector, Template: pod}},
		&appsv1.StatefulSet{ObjectMeta: named(r, "db"), Spec: appsv1.StatefulSetSpec{Selector: selector, Template: pod}},
		&batchv1.Job{ObjectMeta: named(r, "job"), Spec: batchv1.JobSpec{Template: once}},
		&corev1.Service{ObjectMeta: named(r, "web"), Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}}},
		&rbacv1.RoleBinding{ObjectMeta: named(r, "binding"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "web"}},
		&networkingv1.NetworkPolicy{ObjectMeta: named(r, "policy")},
		distant, parsed[0],
	}
}

// Children gives the apiVersion, kind and name suffix of each child in its parent's namespace.
var Children = [][3]string{
	{"v1", "ConfigMap", "applied"}, {"v1", "Secret", "ensured"}, {"apps/v1", "Deployment", "web"}, {"apps/v1", "StatefulSet", "db"},
	{"batch/v1", "Job", "job"}, {"v1", "Service", "web"}, {"rbac.authorization.k8s.io/v1", "RoleBinding", "binding"},
	{"networking.k8s.io/v1", "NetworkPolicy", "policy"}, {"v1", "ConfigMap", "parsed"}, {"example.com/v1", "Gadget", "gadget"},
}
