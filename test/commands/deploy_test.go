package commands

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gopf-dev/gopf/internal/data/jsondoc"
	"github.com/gopf-dev/gopf/internal/data/yamldoc"
	"github.com/gopf-dev/gopf/test/internal/bed"
)

// printed is the output of the manifests command.
type printed struct {
	bed     *bed.Bed
	objects []*unstructured.Unstructured
	// webhookURL is a reserved port on loopback.
	webhookURL string
}

func parse(b *bed.Bed, text string) printed {
	b.T.Helper()
	objects, err := yamldoc.Objects([]byte(text))
	b.Must(err)
	return printed{b, objects, fmt.Sprint("https://127.0.0.1:", b.ReservePort())}
}

// all decodes the objects of some kinds.
func all[T any](p printed, kinds ...string) (found []*T) {
	p.bed.T.Helper()
	for _, object := range p.objects {
		if slices.Contains(kinds, object.GetKind()) {
			found = append(found, new(T))
			p.bed.Must(k8sruntime.DefaultUnstructuredConverter.FromUnstructured(object.Object, found[len(found)-1]))
		}
	}
	return found
}

func (p printed) deployment() *appsv1.Deployment { return all[appsv1.Deployment](p, "Deployment")[0] }

// roles returns the ClusterRole too, as a Role in no namespace.
func (p printed) roles() []*rbacv1.Role { return all[rbacv1.Role](p, "Role", "ClusterRole") }

// reroute replaces each webhook's Service by a URL, and reports whether there was one.
func reroute(value any, url string) (changed bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			changed = reroute(item, url) || changed
		}
	case jsondoc.Doc:
		if service := jsondoc.Child(jsondoc.Child(value, "clientConfig"), "service"); service != nil {
			value["clientConfig"] = jsondoc.Doc{"url": fmt.Sprint(url, service["path"])}
			return true
		}
		return reroute(slices.Collect(maps.Values(value)), url)
	}
	return changed
}

// apply creates the objects. The sandbox cannot route to a Service, so an object
// that names one is tried as it is, and stored with webhookURL.
func (p printed) apply() {
	b := p.bed
	b.T.Helper()
	for _, object := range p.objects {
		options := []client.ApplyOption{client.FieldOwner("test"), client.ForceOwnership}
		if routed := object.DeepCopy(); reroute(routed.Object, p.webhookURL) {
			b.Must(b.Client.Apply(b.Ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), append(options, client.DryRunAll)...))
			object = routed
		}
		b.Must(b.Client.Apply(b.Ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), options...))
	}
	for _, crd := range all[apiextensionsv1.CustomResourceDefinition](p, "CustomResourceDefinition") {
		b.Eventually(crd.Name+" to be served", func() bool {
			list := &unstructured.UnstructuredList{}
			list.SetAPIVersion(crd.Spec.Group + "/" + crd.Spec.Versions[0].Name)
			list.SetKind(crd.Spec.Names.ListKind)
			return b.Client.List(b.Ctx, list) == nil
		})
	}
}

// account returns the credentials that the Deployment's Pods would have.
func (p printed) account() *rest.Config {
	d, request := p.deployment(), &authenticationv1.TokenRequest{}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Spec.Template.Spec.ServiceAccountName}}
	p.bed.Must(p.bed.Client.SubResource("token").Create(p.bed.Ctx, account, request))
	config := rest.AnonymousClientConfig(bed.Sandbox.Config)
	config.BearerToken = request.Status.Token
	return config
}

func (p printed) setRules(role *rbacv1.Role, rules []rbacv1.PolicyRule) {
	var target client.Object = &rbacv1.Role{ObjectMeta: role.ObjectMeta}
	if role.Namespace == "" {
		target = &rbacv1.ClusterRole{ObjectMeta: role.ObjectMeta}
	}
	p.bed.Must(p.bed.Client.Patch(p.bed.Ctx, target, client.RawPatch(types.MergePatchType, []byte(jsondoc.Text(jsondoc.Doc{"rules": rules})))))
}

// awaitVerdict waits until the authorizer's cache has caught up with a rule.
func (p printed) awaitVerdict(namespace string, rule rbacv1.PolicyRule, allowed bool) {
	d := p.deployment()
	spec := authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + d.Namespace + ":" + d.Spec.Template.Spec.ServiceAccountName}
	if len(rule.NonResourceURLs) > 0 {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Path: rule.NonResourceURLs[0], Verb: rule.Verbs[0]}
	} else {
		resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: strings.Join(rule.ResourceNames, ""),
		}
	}
	p.bed.Eventually(fmt.Sprintf("%s to be allowed: %v", jsondoc.Text(rule), allowed), func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: spec}
		p.bed.Must(p.bed.Client.Create(p.bed.Ctx, review))
		return review.Status.Allowed == allowed
	})
}

// missEachRule takes the rules away one at a time. check must name that one alone.
func (p printed) missEachRule(operator program, args ...string) {
	b := p.bed
	b.T.Helper()
	for _, role := range p.roles() {
		for i, rule := range role.Rules {
			p.setRules(role, slices.Delete(slices.Clone(role.Rules), i, i+1))
			p.awaitVerdict(role.Namespace, rule, false)
			output := operator.fails(b.T, 1, args...)
			b.Contains(output, "no permission to "+strings.Join(rule.Verbs, ", "), jsondoc.Text(rule), role.Namespace, "problems found: 1\n")
		}
		p.setRules(role, role.Rules)
		p.awaitVerdict(role.Namespace, role.Rules[len(role.Rules)-1], true)
	}
}

// missAllRules is missEachRule in one check, for a program that is costly to start.
func (p printed) missAllRules(operator program, args ...string) {
	p.bed.T.Helper()
	var rules []string
	for _, role := range p.roles() {
		p.setRules(role, nil)
		for _, rule := range role.Rules {
			p.awaitVerdict(role.Namespace, rule, false)
			rules = append(rules, jsondoc.Text(rule))
		}
	}
	p.bed.Contains(operator.fails(p.bed.T, 1, args...), append(rules, fmt.Sprintf("problems found: %d\n", len(rules)))...)
}
