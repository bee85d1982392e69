package manifests

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gopf-dev/gopf/internal/object/names"
)

const (
	containerName = "operator"
	tempDir       = "/tmp"
	tempVolume    = "gopf-tmp"
	metricsPort   = 8080
	healthPort    = 8081
	// afterGrace is for storing outcomes, the clean-up handlers and releasing the Lease.
	afterGrace = 20 * time.Second
)

// What the kubelet asks of the health port, for an operator with webhooks.
const (
	// ProbeHeader, set to AdmissionProbe, asks /readyz only whether admission is served.
	ProbeHeader    = "Gopf-Ready-For"
	AdmissionProbe = "admission"
	// PreStopPath answers after PreStopDelay, in which a Pod that is being deleted goes on
	// serving while the Services drop it.
	PreStopPath  = "/prestop"
	PreStopDelay = 5 * time.Second
)

// DefaultReplicas has one that stands by.
const DefaultReplicas = 2

func (p Program) hasWebhooks() bool { return p.Webhooks.Port != 0 }

// disruptionBudget keeps a drain from taking every replica that serves webhooks.
func disruptionBudget(p Program, namespace string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		TypeMeta: typeOf("policy/v1", "PodDisruptionBudget"), ObjectMeta: meta(p, namespace, Name(p.Name)),
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels(p)}, MaxUnavailable: new(intstr.FromInt32(1)),
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}

// DefaultImage is the image of an operator for which none is given.
func DefaultImage(operator names.Operator) string { return Name(operator) + ":latest" }

// Image is the one that the program's Pods run, if they are given none.
func (p Program) Image() string { return operatorIn(deployment(p, "")).Image }

// Validate says why the program's edits would leave its Deployment unable to work.
func (p Program) Validate() error {
	d, name := edited(p, ""), Name(p.Name)
	switch {
	case operatorIn(d) == nil:
		return fmt.Errorf("WithDeployment removes or renames the container %q: change its fields, and append any others", containerName)
	case d.Name != name || d.Namespace != p.Home || d.Spec.Template.Spec.ServiceAccountName != name:
		return errors.New("WithDeployment changes the name, namespace or ServiceAccount, which the other objects refer to: leave them, and choose the namespace with --namespace")
	}
	for key, value := range labels(p) {
		if d.Spec.Template.Labels[key] != value {
			return fmt.Errorf("WithDeployment takes the label %s from the Pods, which are selected by it: add to the labels in place of replacing them", key)
		}
	}
	return nil
}

// deployment lets flags win over the edits of a valid program.
func deployment(p Program, image string) *appsv1.Deployment {
	d := edited(p, image)
	c := operatorIn(d)
	c.Image = cmp.Or(image, c.Image)
	if p.Replicas != 0 {
		d.Spec.Replicas = new(p.Replicas)
	}
	// This follows the edits, which may mount a directory of their own there.
	if !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == tempDir }) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: tempVolume, MountPath: tempDir})
		pod := &d.Spec.Template.Spec
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: tempVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	return d
}

func edited(p Program, image string) *appsv1.Deployment {
	d := standardDeployment(p, cmp.Or(image, DefaultImage(p.Name)))
	for _, edit := range p.Edits {
		edit(d)
	}
	return d.DeepCopy() // an edit may have put the program's own slices in it
}

// operatorIn returns the operator's container, or nil.
func operatorIn(d *appsv1.Deployment) *corev1.Container {
	containers := d.Spec.Template.Spec.Containers
	if at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == containerName }); at >= 0 {
		return &containers[at]
	}
	return nil
}

func standardDeployment(p Program, image string) *appsv1.Deployment {
	selector, podLabels := &metav1.LabelSelector{MatchLabels: labels(p)}, labels(p)
	maps.Copy(podLabels, p.Webhooks.PodLabels)
	grace := p.Grace + afterGrace
	if p.hasWebhooks() {
		grace += PreStopDelay
	}
	return &appsv1.Deployment{
		TypeMeta: typeOf("apps/v1", "Deployment"), ObjectMeta: meta(p, p.Home, Name(p.Name)),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(cmp.Or(p.Replicas, DefaultReplicas)), Selector: selector,
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels},
				Spec: corev1.PodSpec{
					ServiceAccountName:            Name(p.Name),
					TerminationGracePeriodSeconds: new(int64(grace.Seconds())),
					// No user id, which some clusters assign: the image has to name a numeric one.
					SecurityContext: &corev1.PodSecurityContext{
						RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
					TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{
						MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: selector,
					}},
					Containers: []corev1.Container{container(p, image)},
				},
			},
		},
	}
}

func container(p Program, image string) corev1.Container {
	election := "--leader-elect"
	if p.RunFlags.Shard {
		election = "--shard"
	}
	c := corev1.Container{
		Name: containerName, Image: image,
		Args:           []string{"run", election, fmt.Sprintf("--health-address=:%d", healthPort), fmt.Sprintf("--metrics-address=:%d", metricsPort)},
		Ports:          []corev1.ContainerPort{{Name: "health", ContainerPort: healthPort}, {Name: "metrics", ContainerPort: metricsPort}},
		LivenessProbe:  probe("/healthz"),
		ReadinessProbe: probe("/readyz"),
		// No limits, as memory grows with the number of objects.
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	for _, pattern := range p.RunFlags.Namespaces { // validated, so none has a $ for the kubelet to expand
		c.Args = append(c.Args, "--namespace="+pattern)
	}
	if p.RunFlags.NamespaceSelector != "" || p.Defaults.NamespaceSelector != "" { // likewise
		c.Args = append(c.Args, "--namespace-selector="+p.RunFlags.NamespaceSelector)
	}
	if p.Defaults.Shard && !p.RunFlags.Shard {
		c.Args = append(c.Args, "--shard=false")
	}
	if len(p.Webhooks.Admission) > 0 {
		c.ReadinessProbe.HTTPGet.HTTPHeaders = admissionHeaders()
	}
	if p.hasWebhooks() {
		c.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{HTTPGet: probe(PreStopPath).HTTPGet}}
		c.Args = append(c.Args, p.Webhooks.Args...)
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: "webhooks", ContainerPort: p.Webhooks.Port})
	}
	return c
}

func admissionHeaders() []corev1.HTTPHeader {
	return []corev1.HTTPHeader{{Name: ProbeHeader, Value: AdmissionProbe}}
}

func probe(path string) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("health")}},
		TimeoutSeconds: 5,
	}
}
