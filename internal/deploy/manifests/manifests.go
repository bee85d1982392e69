// Package manifests derives, without a cluster, the objects that deploy an operator.
package manifests

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/deploy/permission"
	"github.com/gopf-dev/gopf/internal/object/names"
	"github.com/gopf-dev/gopf/internal/webhook"
)

// Program describes a valid operator, as it is deployed in one namespace.
type Program struct {
	Name names.Operator
	// Home is the namespace that it is deployed in.
	Home string
	// RunFlags are what its Pods are to do, and Defaults what the program does without flags.
	RunFlags, Defaults RunFlags
	// Replicas is 0 to leave the number to Edits, or else to the default.
	Replicas int32
	// Edits are the program's own changes to its Deployment.
	Edits []func(*appsv1.Deployment)
	// MetricsTLS is set if the metrics are served over TLS.
	MetricsTLS bool

	Grace time.Duration
	// CRDs name no conversion webhook.
	CRDs     []*apiextensionsv1.CustomResourceDefinition
	Webhooks webhook.Deployment
	// Needs are its permissions, and CertificateNeeds those that it adds to keep its
	// webhooks' certificates.
	Needs, CertificateNeeds []permission.Need
}

// RunFlags are the flags of run that change what an operator needs.
type RunFlags struct {
	// Namespaces are the patterns of those that it serves.
	Namespaces        []string
	NamespaceSelector string
	// Shard has all the replicas work.
	Shard bool
}

// ValidateImage says why the API server would refuse an image.
func ValidateImage(image string) error {
	if image == "" || strings.ContainsFunc(image, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return fmt.Errorf("%q is not an image: write it like registry.example.com/operator:v1", image)
	}
	return nil
}

// ValidateNamespace says why an operator cannot be deployed in a namespace.
func ValidateNamespace(namespace string) error {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf("%q is not a namespace name: use up to 63 lower-case letters, digits and inner dashes", namespace)
	}
	return nil
}

// Name names an operator's Deployment and ServiceAccount. It has no dots, since
// Pods take their host names from it.
func Name(operator names.Operator) string { return strings.ReplaceAll(string(operator), ".", "-") }

// User is the name under which the API server knows an operator's ServiceAccount.
func User(operator names.Operator, home string) string {
	return "system:serviceaccount:" + home + ":" + Name(operator)
}

// OwnNamespace is where an operator is deployed by default.
func OwnNamespace(operator names.Operator) string {
	const suffix = "-system"
	name := Name(operator)
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))], "-") + suffix
}

// Objects returns all that deploys a program, in an order fit for applying. An
// empty image leaves it to the program's edits, or else to [DefaultImage].
func Objects(p Program, image string) (objects []client.Object) {
	if p.Home == OwnNamespace(p.Name) {
		objects = append(objects, &corev1.Namespace{TypeMeta: typeOf("v1", "Namespace"), ObjectMeta: meta(p, "", p.Home)})
	}
	account := serviceAccount(p)
	// Webhooks come last, or one on Deployments would refuse the one that is to serve it.
	return slices.Concat(objects, CRDs(p), []client.Object{account}, roles(p, account), []client.Object{deployment(p, image)}, webhookObjects(p))
}

func serviceAccount(p Program) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: typeOf("v1", "ServiceAccount"), ObjectMeta: meta(p, p.Home, Name(p.Name))}
}

func webhookObjects(p Program) []client.Object {
	if !p.hasWebhooks() {
		return nil
	}
	return append([]client.Object{disruptionBudget(p, p.Home)}, p.Webhooks.Objects...)
}

// allNeeds are those of a program that keeps its webhooks' certificates itself.
func (p Program) allNeeds() []permission.Need {
	return permission.Minimal(slices.Concat(p.Needs, p.CertificateNeeds))
}

// CRDs returns a program's CRDs, with their conversion webhooks.
func CRDs(p Program) (objects []client.Object) {
	for _, crd := range p.CRDs {
		crd = crd.DeepCopy()
		crd.Spec.Conversion = p.Webhooks.Conversions[groupKindOf(crd)]
		objects = append(objects, crd)
	}
	return objects
}

func groupKindOf(crd *apiextensionsv1.CustomResourceDefinition) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
}

func typeOf(apiVersion, kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}
}

func labels(p Program) map[string]string {
	return map[string]string{"app.kubernetes.io/name": string(p.Name)}
}

func meta(p Program, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: labels(p)}
}

func roles(p Program, account *corev1.ServiceAccount) (objects []client.Object) {
	rules := permission.Rules(p.allNeeds())
	// The namespace is in the name, so that a second installation takes nothing from the first.
	name, version := account.Name+":"+account.Namespace, rbacv1.SchemeGroupVersion.String()
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}}
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		named, ref := meta(p, namespace, name), rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}
		if namespace != metav1.NamespaceAll {
			objects = append(objects,
				&rbacv1.Role{TypeMeta: typeOf(version, ref.Kind), ObjectMeta: named, Rules: rules[namespace]},
				&rbacv1.RoleBinding{TypeMeta: typeOf(version, "RoleBinding"), ObjectMeta: named, RoleRef: ref, Subjects: subjects})
			continue
		}
		ref.Kind = "ClusterRole"
		objects = append(objects,
			&rbacv1.ClusterRole{TypeMeta: typeOf(version, ref.Kind), ObjectMeta: named, Rules: rules[namespace]},
			&rbacv1.ClusterRoleBinding{TypeMeta: typeOf(version, "ClusterRoleBinding"), ObjectMeta: named, RoleRef: ref, Subjects: subjects})
	}
	return objects
}

// YAML writes objects as a stream of documents, less the status that is the server's to fill.
func YAML[T any](objects ...T) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, object := range objects {
		doc, err := withoutStatus(object)
		if err != nil {
			return nil, err
		}
		if documents[i], err = yaml.Marshal(doc); err != nil {
			return nil, err
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

func withoutStatus[T any](object T) (jsondoc.Doc, error) {
	doc, err := jsondoc.From(object)
	delete(doc, "status")
	return doc, err
}
