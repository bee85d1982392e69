package webhook

import (
	"net/url"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Deployment is what webhooks add to an operator's manifests.
type Deployment struct {
	// Objects are the Services, the Secret that the replicas fill with their
	// certificates, and the webhook configurations. Each has its kind and namespace.
	Objects []client.Object
	// PodLabels are what the Services select. The operator's Pods must have them.
	PodLabels map[string]string
	// Port and Args are for the operator's container.
	Port int32
	Args []string
	// ClusterRules hold across the cluster, and OwnRules in the operator's namespace.
	ClusterRules, OwnRules []rbacv1.PolicyRule
	// Admission describes the webhooks in the configurations.
	Admission []Admission
	// Conversions holds spec.conversion for each CRD that needs one.
	Conversions map[schema.GroupKind]*apiextensionsv1.CustomResourceConversion
}

func (c Catalog) admissionService() string  { return label(string(c.Operator), 52) + "-admission" }
func (c Catalog) conversionService() string { return label(string(c.Operator), 52) + "-conversion" }

// SecretName names the Secret that holds self-made certificates.
func (c Catalog) SecretName() string { return string(c.Operator) + "-webhooks" }

// Hosts are the names that a certificate must be valid for.
func (c Catalog) Hosts(at Place) []string {
	if parsed, err := url.Parse(at.URL); err == nil && at.URL != "" {
		return []string{parsed.Hostname()}
	}
	suffix := "." + at.Namespace + ".svc"
	return []string{c.admissionService() + suffix, c.conversionService() + suffix}
}

// Deployment describes the webhooks of an operator that listens on port. It has no Args.
func (c Catalog) Deployment(at Place, port int32, selfMadeCertificates bool) Deployment {
	d := Deployment{Port: port, Admission: c.Admission(at), PodLabels: map[string]string{"app.kubernetes.io/name": string(c.Operator)}}
	keeps := func(group, resource string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: []string{"get", "update"}}
	}
	if selfMadeCertificates {
		// It is shipped empty because the right to create cannot be limited to a name.
		d.Objects = append(d.Objects, &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: at.Namespace, Name: c.SecretName()},
		})
		d.OwnRules = append(d.OwnRules, keeps("", "secrets", c.SecretName()))
	}
	if crds := c.crdNames(); len(crds) > 0 {
		service := d.service(at.Namespace, c.conversionService())
		// A replica is not ready until it has listed its kinds, which takes conversion.
		service.Spec.PublishNotReadyAddresses = true
		d.Objects = append(d.Objects, service)
		d.ClusterRules = append(d.ClusterRules, keeps(apiextensionsv1.GroupName, "customresourcedefinitions", crds...))
		d.Conversions = map[schema.GroupKind]*apiextensionsv1.CustomResourceConversion{}
		for _, kind := range c.Registry.Converted() {
			d.Conversions[kind] = c.conversion(at, nil)
		}
	}
	if c.admits() {
		d.Objects = append(d.Objects, d.service(at.Namespace, c.admissionService()))
	}
	for _, configuration := range c.configurations(at, nil) {
		d.Objects = append(d.Objects, configuration)
		resource := strings.ToLower(configuration.GetObjectKind().GroupVersionKind().Kind) + "s"
		d.ClusterRules = append(d.ClusterRules, keeps(registrationv1.GroupName, resource, configuration.GetName()))
	}
	return d
}

func (d Deployment) service(namespace, name string) *corev1.Service {
	return &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.ServiceSpec{
			Selector: d.PodLabels,
			Ports:    []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(d.Port)}},
		},
	}
}
